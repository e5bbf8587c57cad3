import { type ErrorCode, quote, StompError } from '../runtime/errors.ts';

export interface Token {
  /** A `sign` is a keyword, in capitals, or an operator. */
  kind: 'sign' | 'name' | 'quoted-name' | 'text' | 'number' | 'end';
  value: string;
  at: number;
}

const KEYWORD = /^(?:AND|OR|NOT|BETWEEN|IN|LIKE|ESCAPE|IS|NULL|TRUE|FALSE)$/i;
const SPACE = /\s*/y;
const TOKEN_PATTERNS: [Token['kind'], RegExp][] = [
  ['name', /[\p{ID_Start}_$][\p{ID_Continue}$]*/uy],
  ['number', /(?:0x[\da-f]+l?|\d+l|(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?[fd]?)/iy],
  ['sign', /<>|<=|>=|[-+*/%=<>(),]/y],
  ['text', /'[^']*(?:''[^']*)*'(?!')/y],
  ['quoted-name', /"[^"]*(?:""[^"]*)*"(?!")/y],
];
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

  /** Takes the next token if it is one of these signs. */
  accept<Sign extends string>(...signs: readonly Sign[]): Sign | undefined {
    const sign = this.next.kind === 'sign' ? signs.find((one) => one === this.next.value) : undefined;
    if (sign) this.take();
    return sign;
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
    this.match(SPACE);
    const { at } = this;
    if (at === this.text.length) return { kind: 'end', value: '', at };
    for (const [kind, shape] of TOKEN_PATTERNS) {
      const value = this.match(shape);
      if (value === undefined) continue;
      if (kind === 'text' || kind === 'quoted-name') return { kind, value: unquote(value), at };
      return KEYWORD.test(value) ? { kind: 'sign', value: value.toUpperCase(), at } : { kind, value, at };
    }
    const cure = CURES[this.text.charAt(at)];
    throw this.syntaxError(
      at,
      cure ?? 'Put text in single quotes, and a header name with this character in double quotes',
    );
  }

  private match(shape: RegExp): string | undefined {
    shape.lastIndex = this.at;
    const found = shape.exec(this.text)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }
}

function unquote(quoted: string): string {
  const mark = quoted.charAt(0);
  return quoted.slice(1, -1).replaceAll(mark + mark, mark);
}
