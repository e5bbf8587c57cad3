import { CHECKSUM_BYTES, checksumOfKey, updateChecksum } from './checksum.ts';
import { NUMBER_BYTES, PREFIX_BYTES } from './keys.ts';
import type { LoggedRecord } from './store.ts';

// A record is the last id given out, then for each change: operation (1), suffix length (1), value length (4), key, value.
const CHANGE_BYTES = 6;
const BUFFER_BYTES = 1 << 20;
// A value is copied while it fits in the first buffer. After that only a small one is, so that a large commit is not
// held twice.
const MOST_COPIED_BYTES = 512;
const PIECE_BYTES = 1 << 20;

export const Operation = { add: 1, put: 2, delete: 3 } as const;
export type Operation = (typeof Operation)[keyof typeof Operation];

export interface LoggedChange {
  operation: Operation;
  prefix: string;
  suffix: string;
  value: Buffer;
  /** Where the value lies in its record. */
  valueAt: number;
}

/** Some of a record's changes, in order. */
export interface Piece {
  lastId: number;
  changes: LoggedChange[];
  /** The offset in the record at which the next piece begins. */
  end: number;
}

/** The changes of one write, as parts to be written end to end. The first buffer is used again once that is done. */
export class LogRecord {
  length = NUMBER_BYTES;
  private readonly first = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  private parts: Buffer[] = [];
  private buffer = this.first;
  /** The bytes of `buffer` from `start` up to `at` are the next part. */
  private start = 0;
  private at = NUMBER_BYTES;

  get isEmpty(): boolean {
    return this.length === NUMBER_BYTES;
  }

  append(operation: Operation, prefix: string, suffix: string, value: Buffer): void {
    const headBytes = CHANGE_BYTES + PREFIX_BYTES + suffix.length;
    this.length += headBytes + value.length;
    const isCopied = this.length + CHECKSUM_BYTES <= BUFFER_BYTES || value.length <= MOST_COPIED_BYTES;
    if (this.at + headBytes + (isCopied ? value.length : 0) + CHECKSUM_BYTES > BUFFER_BYTES) {
      this.endPart();
      this.buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
      this.start = this.at = 0;
    }
    const { buffer } = this;
    let { at } = this;
    buffer[at++] = operation;
    buffer[at++] = suffix.length;
    at = buffer.writeUInt32LE(value.length, at);
    // For so few bytes a loop beats a call into Buffer.write.
    for (let index = 0; index < PREFIX_BYTES; index++) buffer[at++] = prefix.charCodeAt(index);
    for (let index = 0; index < suffix.length; index++) buffer[at++] = suffix.charCodeAt(index);
    if (isCopied) {
      if (value.length > 0) buffer.set(value, at);
      this.at = at + value.length;
    } else {
      this.at = at;
      this.endPart();
      this.parts.push(value);
    }
  }

  /** Completes the record, and gives its parts. They end in the checksum that a value under `key` would have. */
  finish(key: string, lastId: number): Buffer[] {
    this.first.writeUIntLE(lastId, 0, NUMBER_BYTES);
    const earlier = this.parts.reduce(updateChecksum, checksumOfKey(key));
    this.at = this.buffer.writeUInt32LE(updateChecksum(earlier, this.buffer.subarray(this.start, this.at)), this.at);
    this.endPart();
    return this.parts;
  }

  clear(): void {
    this.parts = [];
    this.buffer = this.first;
    this.start = 0;
    this.length = this.at = NUMBER_BYTES;
  }

  private endPart(): void {
    if (this.at > this.start) this.parts.push(this.buffer.subarray(this.start, this.at));
    this.start = this.at;
  }
}

/** `bytes` is the record without its checksum. */
export function recordInMemory(number: number, bytes: Buffer): LoggedRecord {
  return {
    number,
    bytes: bytes.length,
    read: async (spans) => spans.map((span) => bytes.subarray(span.at, span.at + span.bytes)),
  };
}

/** Reads a record of any size, from the change that begins at `from`. Throws a RangeError if it is not well formed. */
export async function* piecesOf(
  record: LoggedRecord,
  from = NUMBER_BYTES,
  pieceBytes = PIECE_BYTES,
): AsyncGenerator<Piece> {
  const read = async (at: number, bytes: number): Promise<Buffer> => {
    const [found] = await record.read([{ at, bytes: Math.min(bytes, record.bytes - at) }]);
    return found as Buffer;
  };
  const lastId = (await read(0, NUMBER_BYTES)).readUIntLE(0, NUMBER_BYTES);
  let start = from;
  do {
    let bytes = await read(start, Math.min(pieceBytes, PIECE_BYTES));
    if (start < record.bytes && changeBytes(bytes, 0) > bytes.length) bytes = await read(start, changeBytes(bytes, 0));
    const changes: LoggedChange[] = [];
    let at = 0;
    for (; at + CHANGE_BYTES <= bytes.length && at + changeBytes(bytes, at) <= bytes.length; ) {
      changes.push(readChange(bytes, at, start));
      at += changeBytes(bytes, at);
    }
    if (at === 0 && start < record.bytes) throw malformed(start);
    start += at;
    yield { lastId, changes, end: start };
  } while (start < record.bytes);
}

const malformed = (at: number): RangeError => new RangeError(`The change at byte ${at} is not well formed.`);

function changeBytes(bytes: Buffer, at: number): number {
  return CHANGE_BYTES + PREFIX_BYTES + bytes.readUInt8(at + 1) + bytes.readUInt32LE(at + 2);
}

/** `bytes` begins at `start` in its record. */
function readChange(bytes: Buffer, at: number, start: number): LoggedChange {
  const operation = bytes.readUInt8(at) as Operation;
  if (operation < Operation.add || operation > Operation.delete) throw malformed(start + at);
  const suffixAt = at + CHANGE_BYTES + PREFIX_BYTES;
  const valueAt = suffixAt + bytes.readUInt8(at + 1);
  return {
    operation,
    prefix: bytes.toString('latin1', at + CHANGE_BYTES, suffixAt),
    suffix: bytes.toString('latin1', suffixAt, valueAt),
    value: bytes.subarray(valueAt, at + changeBytes(bytes, at)),
    valueAt: start + valueAt,
  };
}
