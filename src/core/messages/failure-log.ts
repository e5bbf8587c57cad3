import { NUMBER_BYTES } from '../../journal/keys.ts';

export const MOST_FAILURES = 10;

const COUNT_AT = NUMBER_BYTES;
const SIZES_AT = COUNT_AT + NUMBER_BYTES;
export const FAILURE_LOG_BYTES = SIZES_AT + 2 * MOST_FAILURES;

/**
 * What a message's record says of its failures. Each of those is a record of its own, so that a retry rewrites none of
 * them and a delivery reads none. They take turns in a ring of slots.
 */
export class FailureLog {
  /** The id in their keys, how many there have ever been, and the size of the record in each slot. */
  constructor(readonly encoded: Buffer) {}

  static empty(id: number): FailureLog {
    const encoded = Buffer.alloc(FAILURE_LOG_BYTES);
    encoded.writeUIntLE(id, 0, NUMBER_BYTES);
    return new FailureLog(encoded);
  }

  get id(): number {
    return this.encoded.readUIntLE(0, NUMBER_BYTES);
  }

  get count(): number {
    return this.encoded.readUIntLE(COUNT_AT, NUMBER_BYTES);
  }

  get nextSlot(): number {
    return this.count % MOST_FAILURES;
  }

  /** Those that are in use, the oldest first. */
  get slots(): number[] {
    const { count } = this;
    const length = Math.min(count, MOST_FAILURES);
    return Array.from({ length }, (_, index) => (count - length + index) % MOST_FAILURES);
  }

  get bytes(): number {
    let bytes = 0;
    for (let slot = 0; slot < MOST_FAILURES; slot++) bytes += this.bytesIn(slot);
    return bytes;
  }

  bytesIn(slot: number): number {
    return this.encoded.readUInt16LE(SIZES_AT + 2 * slot);
  }

  /** The log once a record of this size is in its `nextSlot`. */
  withNext(bytes: number): FailureLog {
    const encoded = Buffer.from(this.encoded);
    encoded.writeUInt16LE(bytes, SIZES_AT + 2 * this.nextSlot);
    encoded.writeUIntLE(this.count + 1, COUNT_AT, NUMBER_BYTES);
    return new FailureLog(encoded);
  }
}
