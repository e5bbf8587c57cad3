import { CHECKSUM_BYTES, sealedInPlace } from './checksum.ts';
import { NUMBER_BYTES, SHELF_BYTES } from './keys.ts';
import type { Entry } from './store.ts';

// A record is the last id given out, then for each change: operation (1), slot length (1), value length (4), key, value.
const CHANGE_BYTES = 6;
const USUAL_BYTES = 1 << 16;
const MOST_KEPT_BYTES = 1 << 24;

export const Operation = { add: 1, put: 2, delete: 3 } as const;
export type Operation = (typeof Operation)[keyof typeof Operation];

export interface LoggedChange {
  operation: Operation;
  shelf: string;
  slot: string;
  value: Buffer;
}

/** The changes of one write, packed into one value. The buffer is used again once that write is done. */
export class LogRecord {
  length = NUMBER_BYTES;
  private buffer = Buffer.allocUnsafeSlow(USUAL_BYTES);

  get isEmpty(): boolean {
    return this.length === NUMBER_BYTES;
  }

  append(operation: Operation, shelf: string, slot: string, value: Buffer): void {
    const end = this.length + CHANGE_BYTES + SHELF_BYTES + slot.length + value.length;
    if (end + CHECKSUM_BYTES > this.buffer.length) this.grow(end + CHECKSUM_BYTES);
    const { buffer } = this;
    let at = this.length;
    buffer[at++] = operation;
    buffer[at++] = slot.length;
    at = buffer.writeUInt32LE(value.length, at);
    // For so few bytes a loop beats a call into Buffer.write.
    for (let index = 0; index < SHELF_BYTES; index++) buffer[at++] = shelf.charCodeAt(index);
    for (let index = 0; index < slot.length; index++) buffer[at++] = slot.charCodeAt(index);
    if (value.length > 0) buffer.set(value, at);
    this.length = end;
  }

  seal(key: string, lastId: number): Entry {
    this.buffer.writeUIntLE(lastId, 0, NUMBER_BYTES);
    return [key, sealedInPlace(key, this.buffer, this.length)];
  }

  clear(): void {
    this.length = NUMBER_BYTES;
    if (this.buffer.length > MOST_KEPT_BYTES) this.buffer = Buffer.allocUnsafeSlow(USUAL_BYTES);
  }

  private grow(needed: number): void {
    const larger = Buffer.allocUnsafeSlow(Math.max(needed, this.buffer.length * 2));
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
  }
}

/** Reads an unsealed record. Throws a RangeError if it is not one. */
export function readLogRecord(record: Buffer): { lastId: number; changes: LoggedChange[] } {
  const changes: LoggedChange[] = [];
  for (let at = NUMBER_BYTES; at < record.length; ) {
    const operation = record.readUInt8(at) as Operation;
    const slotAt = at + CHANGE_BYTES + SHELF_BYTES;
    const valueAt = slotAt + record.readUInt8(at + 1);
    const end = valueAt + record.readUInt32LE(at + 2);
    if (end > record.length || operation < Operation.add || operation > Operation.delete) {
      throw new RangeError(`The change at byte ${at} is not well formed.`);
    }
    const shelf = record.toString('latin1', at + CHANGE_BYTES, slotAt);
    changes.push({
      operation,
      shelf,
      slot: record.toString('latin1', slotAt, valueAt),
      value: record.subarray(valueAt, end),
    });
    at = end;
  }
  return { lastId: record.readUIntLE(0, NUMBER_BYTES), changes };
}
