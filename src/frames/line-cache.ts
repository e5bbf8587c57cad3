import { Line } from './line.ts';

const SLOT_BITS = 11;
const WORD_BYTES = 4;
const MOST_LINE_BYTES = 128;

interface Known {
  readonly line: Line;
  /** Its bytes, four at a time. The last word may overlap the one before. */
  readonly words: number[];
  /** The slot of the line that came after it last time. */
  nextSlot: number;
}

/**
 * Remembers the lines that keep coming, by their bytes. Most of a frame's lines have come before, and in the same order.
 * To recognise one takes a fraction of the time that finding its end and decoding it do. It holds at most 2,048 short lines.
 */
export class LineCache {
  private readonly known = new Array<Known | undefined>(1 << SLOT_BITS).fill(undefined);
  /** The hash of the last line that missed each slot. A line is kept when it comes again, so a unique one evicts none. */
  private readonly missed = new Int32Array(1 << SLOT_BITS);
  private readonly frameStart = { nextSlot: 0 };
  /** The latest line of this frame that it knows. */
  private previous = this.frameStart;

  beginFrame(): void {
    this.previous = this.frameStart;
  }

  /** The line that came next last time, if that is at `from` and ends by `limit`. */
  expected(view: DataView, from: number, limit: number): Line | undefined {
    const known = this.known[this.previous.nextSlot];
    if (!known || from + known.line.bytes > limit || !isAt(known, view, from)) return undefined;
    this.previous = known;
    return known.line;
  }

  /** `view` is of `bytes`, and the line is from `from` up to `to`. */
  read(bytes: Buffer, view: DataView, from: number, to: number): Line {
    if (to - from < WORD_BYTES || to - from > MOST_LINE_BYTES) return new Line(bytes, from, to);
    const hash = hashOf(view, from, to);
    const slot = hash >>> (32 - SLOT_BITS);
    let known = this.known[slot];
    if (known?.line.bytes !== to - from || !isAt(known, view, from)) {
      const line = new Line(bytes, from, to);
      const hasComeBefore = this.missed[slot] === hash;
      this.missed[slot] = hash;
      if (!hasComeBefore) return line;
      known = this.known[slot] = { line, words: wordsOf(view, from, to), nextSlot: 0 };
    }
    this.previous.nextSlot = slot;
    this.previous = known;
    return known.line;
  }
}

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

function isAt({ line, words }: Known, view: DataView, from: number): boolean {
  const last = words.length - 1;
  if (view.getInt32(from + line.bytes - WORD_BYTES, true) !== words[last]) return false;
  for (let index = 0; index < last; index++)
    if (view.getInt32(from + WORD_BYTES * index, true) !== words[index]) return false;
  return true;
}
