import { type ErrorCode, quote, StompError } from '../runtime/errors.ts';

export interface Token {
  /** A `sign` is a keyword, in capitals, or an operator. */
  kind: 'sign' | 'name' | 'quoted-name' | 'text' | 'number' | 'end';
  value: string;
  at: number;
}

const KEYWORD = /^(?:AND|OR|NOT|BETWEEN|IN|LIKE|ESCAPE|IS|NULL|TRUE|FALSE)$/i;
const SPACE = /\s*/y;
const SHAPES = {
  name: /[\p{ID_Start}_$][\p{ID_Continue}$]*/uy,
  number: /(?:0x[\da-f]+l?|\d+l|(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?[fd]?)/iy,
  sign: /<>|<=|>=|[-+*/%=<>(),]/y,
  text: /'[^']*(?:''[^']*)*'(?!')/y,
  'quoted-name': /"[^"]*(?:""[^"]*)*"(?!")/y,
};
/** A token's first character tells its kind. Any other can only begin a name. */
const KIND_BY_START = new Map<string, keyof typeof SHAPES>([
  ...Array.from('0123456789.', (start) => [start, 'number'] as const),
  ...Array.from('-+*/%=<>(),', (start) => [start, 'sign'] as const),
  ["'", 'text'],
  ['"', 'quoted-name'],
]);
const CURES: Record<string, string> = {
  "'": "Close this text with ', and write a ' inside it as ''",
  '"': 'Close this header name with "',
  '!': 'Write <> for "not equal", and NOT for "not"',
  '&': 'Write AND',
  '|': 'Write OR',
};
const EXCERPT_LENGTH = 20;
// Roughly how many bytes each takes in a compiled selector. Each % of a LIKE pattern starts a piece of its own.
const BYTES_PER = {
  name: 350,
  'quoted-name': 350,
  sign: 70,
  number: 60,
  text: 60,
  end: 0,
  character: 10,
  percent: 250,
};

/** A selector's text, read one token at a time. */
export class Tokens {
  next: Token;
  /** About the memory that those taken so far need once compiled. */
  compiledBytes = 0;
  private at = 0;

  constructor(private readonly text: string) {
    this.next = this.scan();
  }

  take(): Token {
    const token = this.next;
    const pieces = token.kind === 'text' ? token.value.split('%').length - 1 : 0;
    this.compiledBytes += BYTES_PER[token.kind] + BYTES_PER.character * token.value.length + BYTES_PER.percent * pieces;
    this.next = this.scan();
    return token;
  }

  /** Takes the next token if it is this sign. */
  accept(sign: string): boolean {
    const isNext = this.next.value === sign && this.next.kind === 'sign';
    if (isNext) this.take();
    return isNext;
  }

  /** Takes and gives the next token if it is one of these signs. */
  acceptAny<Sign extends string>(signs: readonly Sign[]): Sign | undefined {
    const { kind, value } = this.next;
    return kind === 'sign' && signs.includes(value as Sign) ? (this.take().value as Sign) : undefined;
  }

  expect(sign: string): void {
    if (!this.accept(sign)) throw this.syntaxError(this.next.at, `Expected ${sign}`);
  }

  syntaxError(at: number, cure: string, code: ErrorCode = 'bad-selector'): StompError {
    const place =
      at < this.text.length
        ? `is wrong at character ${at + 1}, near ${quote(this.text.slice(at, at + EXCERPT_LENGTH))}`
        : `ends too soon at character ${at + 1}, after ${quote(this.text.slice(-EXCERPT_LENGTH))}`;
    return new StompError(code, `The selector ${place}. ${cure}.`);
  }

  private scan(): Token {
    const { text } = this;
    this.skip(SPACE);
    const { at } = this;
    if (at === text.length) return { kind: 'end', value: '', at };
    const kind = KIND_BY_START.get(text.charAt(at)) ?? 'name';
    if (!this.skip(SHAPES[kind])) {
      const cure = 'Put text in single quotes, and a header name with this character in double quotes';
      throw this.syntaxError(at, CURES[text.charAt(at)] ?? cure);
    }
    const value = text.slice(at, this.at);
    if (kind === 'text' || kind === 'quoted-name') return { kind, value: unquote(value), at };
    return kind === 'name' && KEYWORD.test(value)
      ? { kind: 'sign', value: value.toUpperCase(), at }
      : { kind, value, at };
  }

  /** Moves past the text of this shape, and returns whether there was any. */
  private skip(shape: RegExp): boolean {
    shape.lastIndex = this.at;
    if (!shape.test(this.text)) return false;
    this.at = shape.lastIndex;
    return true;
  }
}

function unquote(quoted: string): string {
  const mark = quoted.charAt(0);
  return quoted.slice(1, -1).replaceAll(mark + mark, mark);
}
