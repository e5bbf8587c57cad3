// STOMP 1.2, "Value Encoding": CR, LF, colon and backslash are escaped in names and values.
// The client helper uses this file too, so it must need nothing that a browser lacks.
import { quote, StompError } from '../runtime/errors.ts';

export const VERSIONS = ['1.0', '1.1', '1.2'] as const;

export type Version = (typeof VERSIONS)[number];

const [CR, COLON, BACKSLASH] = [13, 58, 92];

/** By character code, the escape of each character that has one. */
type Escapes = (string | undefined)[];

function escapesOf(special: string): Escapes {
  const all: Record<string, string> = { '\\': '\\\\', ':': '\\c', '\n': '\\n', '\r': '\\r', '\0': '\ufffd' };
  const characters = Array.from({ length: BACKSLASH + 1 }, (_, code) => String.fromCharCode(code));
  return characters.map((character) => (special.includes(character) ? all[character] : undefined));
}

// Line ends and NUL are replaced even in a version with no escape for them, or a value could inject a header.
const IN_1_0_NAME = escapesOf(':\n\r\0');
const IN_1_0_VALUE = escapesOf('\n\r\0');
const ESCAPES = escapesOf('\\:\n\r\0');
const UNESCAPED = new Map([
  ['\\', '\\'],
  ['c', ':'],
  ['n', '\n'],
  ['r', '\r'],
]);

// Most text is short, and then loops are several times as quick as `replace`.
function escaped(text: string, escapes: Escapes): string {
  let done = '';
  let from = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    const sequence = code <= CR || code === COLON || code === BACKSLASH ? escapes[code] : undefined;
    if (sequence === undefined) continue;
    done += text.slice(from, at) + sequence;
    from = at + 1;
  }
  return from === 0 ? text : done + text.slice(from);
}

export function escapedValue(value: string, version: Version): string {
  return escaped(value, version === '1.0' ? IN_1_0_VALUE : ESCAPES);
}

export function headerLine(name: string, value: string, version: Version): string {
  return `${escaped(name, version === '1.0' ? IN_1_0_NAME : ESCAPES)}:${escapedValue(value, version)}\n`;
}

export function unescaped(text: string, version: '1.1' | '1.2'): string {
  let done = '';
  let from = 0;
  for (let at = text.indexOf('\\'); at >= 0; at = text.indexOf('\\', at + 2)) {
    const letter = text.charAt(at + 1);
    const character = version === '1.1' && letter === 'r' ? undefined : UNESCAPED.get(letter);
    // Old stomp.js speaks 1.1 and never escapes, so in 1.1 an unknown escape is kept as it is.
    if (character === undefined && version === '1.1') continue;
    // STOMP 1.2, "Value Encoding": an undefined escape is a fatal protocol error.
    if (character === undefined) {
      throw new StompError(
        'bad-frame',
        `A header has the unknown escape ${quote(`\\${letter}`)}. Double each backslash.`,
      );
    }
    done += text.slice(from, at) + character;
    from = at + 2;
  }
  return from === 0 ? text : done + text.slice(from);
}
