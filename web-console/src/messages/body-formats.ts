// Ways to lay out a body for reading.

export interface Piece {
  /** Absent for punctuation and white space. */
  kind?: 'key' | 'string' | 'literal';
  text: string;
}

const ROW_BYTES = 16;
const DEEPEST_INDENT = 20;
/** A string, which may be cut short, with a colon if it is a key; punctuation; or any other run. */
const TOKEN = /("(?:[^"\\]|\\.?)*"?)(\s*:)?|(\{\s*\}|\[\s*\]|[{}[\],])|[^\s"{}[\],]+/gs;

/** The start of a body cannot be parsed, so it is judged by how it opens. */
export function looksLikeJson(text: string, truncated: boolean): boolean {
  if (truncated) return /^\s*(?:\[\s*)*(?:\{\s*"|\[\s*(?:"|-?\d+\s*,))/.test(text);
  try {
    return typeof JSON.parse(text) === 'object';
  } catch {
    return false;
  }
}

/** Indents the sender's own tokens. Parsing and printing would round a 64-bit id, and hide a repeated key. */
export function jsonPieces(json: string): Piece[] {
  let depth = 0;
  const newLine = (change: number): string => {
    depth += change;
    return `\n${'  '.repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT))}`;
  };
  return [...json.matchAll(TOKEN)].flatMap(([text, string, colon, mark]): Piece | Piece[] => {
    if (string) return colon ? [{ kind: 'key', text: string }, { text: ': ' }] : { kind: 'string', text };
    if (!mark) return { kind: 'literal', text };
    if (mark.length > 1) return { text: mark.replace(/\s/g, '') };
    if (mark === '}' || mark === ']') return { text: newLine(-1) + mark };
    return { text: mark + newLine(mark === ',' ? 0 : 1) };
  });
}

export function hexDump(data: Uint8Array): string {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0');
  return Array.from({ length: Math.ceil(data.length / ROW_BYTES) }, (_, row) => {
    const values = [...data.subarray(row * ROW_BYTES, (row + 1) * ROW_BYTES)];
    const pairs = values.map((value) => hex(value, 2)).join(' ');
    const letters = values.map((value) => (value >= 0x20 && value < 0x7f ? String.fromCharCode(value) : '.')).join('');
    return `${hex(row * ROW_BYTES, 4)}  ${pairs.padEnd(ROW_BYTES * 3)} ${letters}`;
  }).join('\n');
}
