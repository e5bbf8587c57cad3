import { plainDigits } from '../frames/frame.ts';

/** A bigint only for a whole number that a double would round, so that 64-bit ids compare exactly. */
export type Numeric = number | bigint;

const DECIMAL = /^ *[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)? *$/i;
const WHOLE = /^ *(?:[+-]?\d+|0x[\da-f]+|0o[0-7]+) *$/i;
const OCTAL = /^0([0-7]+)l?$/i;
const LONGEST_NUMBER = 100;

/** NaN for text that is no number, which is then neither equal to, above nor below anything. */
export function numberInHeader(text: string): Numeric {
  return plainDigits(text) ?? (text.length <= LONGEST_NUMBER && DECIMAL.test(text) ? exactly(text) : Number.NaN);
}

/** Reads a literal as Java writes it: 57, 57L, 0x39, 071, 5.7e1 or 57f. */
export function numberInSelector(literal: string): Numeric {
  const suffix = /^0x/i.test(literal) ? /l$/i : /[lfd]$/i;
  return exactly(literal.replace(OCTAL, '0o$1').replace(suffix, ''));
}

function exactly(text: string): Numeric {
  const number = Number(text);
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && WHOLE.test(text) ? BigInt(text) : number;
}
