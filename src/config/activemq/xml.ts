import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { OperatorError } from '../../runtime/errors.ts';
import { lineAt, readText } from '../text-file.ts';
import { Element, type Report } from './element.ts';

/** The parser's form: the element's name holds its children, and `:@` its attributes. */
type Parsed = Record<string, unknown> & Record<symbol, { startIndex?: number } | undefined>;

const PLACE = XMLParser.getMetaDataSymbol() as symbol;

const parser = new XMLParser({
  preserveOrder: true,
  captureMetaData: true,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  removeNSPrefix: true,
  trimValues: false,
  // Without it, numeric references such as &#62; are not decoded.
  htmlEntities: true,
});

/** Every `<broker>` in a whole Spring file or a bare fragment. */
export async function readBrokers(report: Report): Promise<Element[]> {
  const { file } = report;
  const text = await readText(file);
  refuseEntities(file, text);
  const verdict = XMLValidator.validate(text);
  if (verdict !== true) {
    throw new OperatorError(
      `${file}:${verdict.err.line}: this is not valid XML. ${verdict.err.msg.replace(/\s+/g, ' ')}`,
    );
  }

  // Elements come in the file's order, so each one's line is counted on from the one before.
  let [offset, line] = [0, 1];
  function elementsOf(nodes: Parsed[]): Element[] {
    return nodes.flatMap((node) => {
      const name = Object.keys(node).find((key) => /^[^:#?]/.test(key));
      if (!name) return [];
      const start = node[PLACE]?.startIndex ?? offset;
      line += lineAt(text.slice(offset), start - offset) - 1;
      offset = start;
      const attributes = new Map(Object.entries((node[':@'] ?? {}) as Record<string, string>));
      return new Element(report, name, line, attributes, elementsOf(node[name] as Parsed[]));
    });
  }

  return elementsOf(parse(file, text)).flatMap(brokersIn);
}

/** A declared entity can include a local file, or expand to gigabytes. */
function refuseEntities(file: string, text: string): void {
  for (const { 0: found, index } of text.matchAll(/<!--.*?(?:-->|$)|<!ENTITY/gs)) {
    if (found !== '<!ENTITY') continue;
    throw new OperatorError(
      `${file}:${lineAt(text, index)}: entities are not expanded. Write their text in their place.`,
    );
  }
}

function parse(file: string, text: string): Parsed[] {
  try {
    return parser.parse(text);
  } catch (error) {
    throw new OperatorError(`${file}: this XML cannot be read. ${(error as Error).message.replace(/\s+/g, ' ')}`);
  }
}

function brokersIn(element: Element): Element[] {
  return element.name === 'broker' ? [element] : element.children.flatMap(brokersIn);
}
