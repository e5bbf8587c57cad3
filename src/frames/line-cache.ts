const SLOT_BITS = 11;
const WORD_BYTES = 4;
const MOST_LINE_BYTES = 128;

interface Known<Meaning> {
  readonly bytes: number;
  readonly words: number[];
  readonly meaning: Meaning;
}

/**
 * Remembers what the lines that keep coming mean, by their bytes. Most of a frame's lines have come before, and finding
 * one here takes a fraction of the time that decoding it does. It holds at most 2,048 short lines.
 */
export class LineCache<Meaning> {
  private readonly known = new Array<Known<Meaning> | undefined>(1 << SLOT_BITS).fill(undefined);
  /** The hash of the last line that missed each slot. A line is kept when it comes again, so a unique one evicts none. */
  private readonly missed = new Int32Array(1 << SLOT_BITS);

  constructor(private readonly read: (line: string) => Meaning) {}

  /** `view` is of `bytes`, and the line is from `from` up to `to`. */
  meaningOf(bytes: Buffer, view: DataView, from: number, to: number): Meaning {
    if (to - from < WORD_BYTES || to - from > MOST_LINE_BYTES) return this.read(bytes.toString(undefined, from, to));
    const hash = hashOf(view, from, to);
    const slot = hash >>> (32 - SLOT_BITS);
    const known = this.known[slot];
    if (known?.bytes === to - from && hasWords(view, from, to, known.words)) return known.meaning;
    const meaning = this.read(bytes.toString(undefined, from, to));
    if (this.missed[slot] === hash) this.known[slot] = { bytes: to - from, words: wordsOf(view, from, to), meaning };
    this.missed[slot] = hash;
    return meaning;
  }
}

// A line is read four bytes at a time, and its last word may overlap the one before.
function wordAt(view: DataView, at: number, to: number): number {
  return view.getInt32(Math.min(at, to - WORD_BYTES), true);
}

function hashOf(view: DataView, from: number, to: number): number {
  let hash = 0;
  for (let at = from; at < to; at += WORD_BYTES)
    hash = Math.imul((hash << 5) ^ (hash >>> 27) ^ wordAt(view, at, to), 0x9e3779b1);
  return hash;
}

function wordsOf(view: DataView, from: number, to: number): number[] {
  const words: number[] = [];
  for (let at = from; at < to; at += WORD_BYTES) words.push(wordAt(view, at, to));
  return words;
}

function hasWords(view: DataView, from: number, to: number, words: number[]): boolean {
  for (let at = from, index = 0; at < to; at += WORD_BYTES) if (wordAt(view, at, to) !== words[index++]) return false;
  return true;
}
