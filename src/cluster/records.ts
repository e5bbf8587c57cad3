import { NO_BYTES } from '../frames/frame.ts';
import { type Head, headBytes, writeHead } from '../frames/head.ts';

// A record is the length of the rest in four bytes, its kind in one, its channel in four, and then its fields.
const LENGTH_BYTES = 4;
const HEADER_BYTES = 9;
const BUFFER_BYTES = 64 * 1024;
/** Longer bytes are passed to the socket as they are. */
export const MOST_COPIED_BYTES = 16 * 1024;
const MOST_CONTINUED_BYTES = 64 * 1024;

/** What the other end sent is not what this version of the stream allows. */
export class BadRecord extends Error {}

/** Gathers records until they are taken. A record ends where the next begins. */
export class RecordWriter {
  /** Of all that has not been taken. */
  size = 0;
  private pieces: Buffer[] = [];
  private buffer = NO_BYTES;
  /** The part of `buffer` that is written, and not yet among the `pieces`. */
  private from = 0;
  private to = 0;
  /** The record that is being written: the buffer that has its header, where that is, and `size` before it. */
  private header: Buffer | undefined = undefined;
  private headerAt = 0;
  private sizeBefore = 0;

  begin(kind: number, channel: number): this {
    this.finishRecord();
    this.sizeBefore = this.size;
    const at = this.reserve(HEADER_BYTES);
    this.header = this.buffer;
    this.headerAt = at;
    this.buffer[at + LENGTH_BYTES] = kind;
    this.buffer.writeUInt32LE(channel, at + LENGTH_BYTES + 1);
    return this;
  }

  /** Whether the last record is of this kind and channel, and is short enough to take more. */
  mayContinue(kind: number, channel: number): boolean {
    const { header } = this;
    const at = this.headerAt + LENGTH_BYTES;
    const isSame = header?.[at] === kind && header.readUInt32LE(at + 1) === channel;
    return isSame && this.size - this.sizeBefore < MOST_CONTINUED_BYTES;
  }

  byte(value: number): this {
    const at = this.reserve(1);
    this.buffer[at] = value;
    return this;
  }

  flag(value: boolean): this {
    return this.byte(value ? 1 : 0);
  }

  /** A whole number from 0 to 2 ** 32 - 1. */
  count(value: number): this {
    const at = this.reserve(4);
    this.buffer.writeUInt32LE(value, at);
    return this;
  }

  number(value: number): this {
    const at = this.reserve(8);
    this.buffer.writeDoubleLE(value, at);
    return this;
  }

  text(value: string): this {
    const bytes = Buffer.byteLength(value);
    const at = this.count(bytes).reserve(bytes);
    this.buffer.write(value, at);
    return this;
  }

  json(value: unknown): this {
    return this.text(JSON.stringify(value ?? null));
  }

  /** With no length before it. */
  head(value: Head): this {
    const at = this.reserve(headBytes(value));
    writeHead(value, this.buffer, at);
    return this;
  }

  /** With no length before them. They must not change afterwards. */
  bytes(value: Buffer): this {
    if (value.length > MOST_COPIED_BYTES) {
      this.finishPiece();
      this.pieces.push(value);
      this.size += value.length;
    } else if (value.length > 0) {
      const at = this.reserve(value.length);
      this.buffer.set(value, at);
    }
    return this;
  }

  take(): Buffer[] {
    this.finishRecord();
    this.finishPiece();
    const { pieces } = this;
    this.pieces = [];
    this.size = 0;
    return pieces;
  }

  /** Gives the place for them in `buffer`, which may be a new one. */
  private reserve(bytes: number): number {
    if (this.to + bytes > this.buffer.length) {
      this.finishPiece();
      this.buffer = Buffer.allocUnsafeSlow(Math.max(bytes, BUFFER_BYTES));
      this.from = this.to = 0;
    }
    this.size += bytes;
    this.to += bytes;
    return this.to - bytes;
  }

  private finishPiece(): void {
    if (this.to > this.from) this.pieces.push(this.buffer.subarray(this.from, this.to));
    this.from = this.to;
  }

  private finishRecord(): void {
    this.header?.writeUInt32LE(this.size - this.sizeBefore - LENGTH_BYTES, this.headerAt);
    this.header = undefined;
  }
}

/** One record, whose fields are read in the order in which they were written. Reading past its end throws. */
export class StreamRecord {
  readonly kind: number;
  readonly channel: number;

  constructor(
    private readonly buffer: Buffer,
    private at: number,
    private readonly end: number,
  ) {
    this.kind = this.byte();
    this.channel = this.count();
  }

  get unreadBytes(): number {
    return this.end - this.at;
  }

  byte(): number {
    return this.buffer[this.skip(1)] as number;
  }

  flag(): boolean {
    return this.byte() !== 0;
  }

  oneOf<Value>(values: readonly Value[]): Value {
    const value = values[this.byte()];
    if (value === undefined) throw new BadRecord('A field has an unknown value.');
    return value;
  }

  count(): number {
    return this.buffer.readUInt32LE(this.skip(4));
  }

  /** It is finite, and not negative. */
  number(): number {
    const value = this.buffer.readDoubleLE(this.skip(8));
    if (value >= 0 && value < Infinity) return value;
    throw new BadRecord('A number is out of range.');
  }

  text(): string {
    return this.buffer.toString(undefined, this.skip(this.count()), this.at);
  }

  json(): unknown {
    const text = this.text();
    return wellFormed(() => JSON.parse(text));
  }

  /** A view that may keep a much larger buffer alive. */
  bytes(length = this.unreadBytes): Buffer {
    return this.buffer.subarray(this.skip(length), this.at);
  }

  private skip(bytes: number): number {
    if (bytes > this.unreadBytes) throw new BadRecord('A record is shorter than its fields.');
    this.at += bytes;
    return this.at - bytes;
  }
}

/** Runs a parser that changes nothing, and takes any error for a fault of the other end. */
export function wellFormed<Value>(parse: () => Value): Value {
  try {
    return parse();
  } catch (cause) {
    throw new BadRecord('A field cannot be read.', { cause });
  }
}

/** Turns a byte stream into records. It keeps only what has come, whatever length a record states. */
export class RecordReader {
  private chunks: Buffer[] = [];
  /** How far the first chunk has been read. */
  private at = 0;
  private unreadBytes = 0;

  constructor(public mostRecordBytes: number) {}

  push(chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.chunks.push(chunk);
    this.unreadBytes += chunk.length;
  }

  /** The next whole record, if there is one. */
  next(): StreamRecord | undefined {
    if (this.unreadBytes < LENGTH_BYTES) return undefined;
    const length = this.joined(LENGTH_BYTES).readUInt32LE(this.at);
    if (length > this.mostRecordBytes) throw new BadRecord(`A record has ${length} bytes, which is too many.`);
    const bytes = LENGTH_BYTES + length;
    if (this.unreadBytes < bytes) return undefined;
    const buffer = this.joined(bytes);
    const record = new StreamRecord(buffer, this.at + LENGTH_BYTES, this.at + bytes);
    this.unreadBytes -= bytes;
    this.at += bytes;
    if (this.at === buffer.length) {
      this.chunks.shift();
      this.at = 0;
    }
    return record;
  }

  /** Makes the first chunk have the next `bytes`, and gives it. */
  private joined(bytes: number): Buffer {
    const { chunks } = this;
    const first = chunks[0] as Buffer;
    if (first.length - this.at >= bytes) return first;
    const whole = Buffer.allocUnsafeSlow(bytes);
    let filled = first.copy(whole, 0, this.at);
    let used = 1;
    while (filled < bytes) {
      const chunk = chunks[used] as Buffer;
      const copied = chunk.copy(whole, filled);
      filled += copied;
      if (copied === chunk.length) used++;
      else chunks[used] = chunk.subarray(copied);
    }
    chunks.splice(0, used, whole);
    this.at = 0;
    return whole;
  }
}
