import { quote, StompError } from '../runtime/errors.ts';
import type { Version } from './frame.ts';

const [CR, COLON, BACKSLASH] = [13, 58, 92];

const ESCAPED: Record<string, string> = { '\\': '\\\\', ':': '\\c', '\n': '\\n', '\r': '\\r', '\0': '\ufffd' };
const UNESCAPED: Record<string, string> = { '\\\\': '\\', '\\c': ':', '\\n': '\n', '\\r': '\r' };

// Where a version has no escape for a line end or NUL, it still gets a stand-in, or a value could add a header.
const SPECIAL_IN_1_0_NAME = /[:\n\r\0]/g;
const SPECIAL_IN_1_0_VALUE = /[\n\r\0]/g;
const SPECIAL = /[\\:\n\r\0]/g;

function escaped(text: string, special: RegExp): string {
  return isPlain(text) ? text : text.replace(special, (character) => ESCAPED[character] as string);
}

// Most text is short, and then a loop is much quicker than a regular expression.
function isPlain(text: string): boolean {
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code <= CR || code === COLON || code === BACKSLASH) return false;
  }
  return true;
}

export function escapedValue(value: string, version: Version): string {
  return escaped(value, version === '1.0' ? SPECIAL_IN_1_0_VALUE : SPECIAL);
}

export function headerLine(name: string, value: string, version: Version): string {
  return `${escaped(name, version === '1.0' ? SPECIAL_IN_1_0_NAME : SPECIAL)}:${escapedValue(value, version)}\n`;
}

export function unescaped(text: string, version: '1.1' | '1.2'): string {
  if (!text.includes('\\')) return text;
  return text.replace(/\\.?/gs, (sequence) => {
    const character = version === '1.1' && sequence === '\\r' ? undefined : UNESCAPED[sequence];
    if (character !== undefined) return character;
    // Old stomp.js speaks 1.1 and never escapes, so there a lone backslash is just that.
    if (version === '1.1') return sequence;
    throw new StompError('bad-frame', `A header has the unknown escape ${quote(sequence)}. Double each backslash.`);
  });
}
