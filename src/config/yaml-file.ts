import { dirname, resolve } from 'node:path';
import { type Document, type ErrorCode, isAlias, isMap, isNode, isScalar, isSeq, parseDocument, visit } from 'yaml';
import { OperatorError } from '../runtime/errors.ts';
import type { KeyPath, Source } from './mistakes.ts';
import { lineAt, readText } from './text-file.ts';

const QUOTE_IT = `Put a value in 'single quotes' if it starts with a symbol or holds ": ", or holds \${…} or a {claim} inside { } or [ ]`;

// The library's own messages quote the file, which may hold passwords.
const CURES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'Indent with spaces, not tabs',
  BAD_INDENT: 'Line up the items of one list or section, and close each [ and {',
  DUPLICATE_KEY: 'This key is given twice in one section. Keep one',
  MULTIPLE_DOCS: 'A second document starts here. Remove the ---',
  BAD_DQ_ESCAPE: "Put a value that holds a backslash in 'single quotes'",
  TAG_RESOLVE_FAILED: QUOTE_IT,
  BAD_SCALAR_START: QUOTE_IT,
};

/** Characters left by pasting from a web page, or by a Chinese or Japanese keyboard. The parser's own error would mislead. */
const LOOK_ALIKES: [RegExp, string][] = [
  [/^ *(?:(?:- )?[a-z]+:)?[\u00A0\u3000]/im, 'This line has a no-break or full-width space. Type a plain one'],
  [/^ *[a-z]+\uFF1A/im, 'This line has a full-width colon. Type a plain one, and a space after it'],
  [/^```/m, "Remove Markdown's ``` lines"],
];

export async function readYaml(file: string): Promise<Source> {
  const text = await readText(file);
  const place = (offset: number): string => `${file}:${lineAt(text, offset)}`;
  const invalid = (offset: number, cure: string): Error =>
    new OperatorError(`${place(offset)}: this is not valid YAML. ${cure}.`);

  for (const [lookAlike, cure] of LOOK_ALIKES) {
    const offset = text.search(lookAlike);
    if (offset >= 0) throw invalid(offset, cure);
  }
  const document = parseDocument(text, { merge: true, prettyErrors: false, stringKeys: true });
  const [error] = [...document.errors, ...document.warnings];
  if (error) throw invalid(error.pos[0], CURES[error.code] ?? `Check the indentation, colons and quotes. ${QUOTE_IT}`);
  visit(document, {
    Alias(_, alias, ancestors): void {
      const target = alias.resolve(document);
      if (target && !ancestors.includes(target)) return;
      throw invalid(alias.range?.[0] ?? 0, `No finished &anchor has this name. ${QUOTE_IT}`);
    },
  });
  return {
    value: valueIn(document, file) ?? {},
    folder: dirname(resolve(file)),
    locate: (path: KeyPath): string => place(offsetOf(document, path)),
  };
}

function valueIn(document: Document, file: string): unknown {
  try {
    return document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    throw new OperatorError(`${file}: its *aliases cannot be expanded. ${(error as Error).message}.`);
  }
}

/** Where the key was written or, if it was left out, the nearest section around it. */
function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const written = pair?.key ?? node;
    if (isNode(written)) offset = written.range?.[0] ?? offset;
  }
  return offset;
}
