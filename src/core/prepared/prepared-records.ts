import { KeyPrefix } from '../../journal/keys.ts';
import type { Failure } from '../../policy/outcome.ts';
import type { RetryOverrides } from '../../policy/retry-overrides.ts';
import type { Draft } from '../messages/draft.ts';
import { DERIVED_PLURAL, type RecordKind } from '../records/record-kind.ts';

const LENGTH_BYTES = 4;

/** The key, in the state, of the name by which clients tell this store's prepared transactions from another's. */
export const STORE_NAME_SUFFIX = 'preparedStore';

/** A queue that a prepared transaction sends to or took from, and the room that it has reserved there. */
export type Reservation = [name: string, messages: number, bytes: number];

export interface SavedSend {
  draft: Omit<Draft, 'addresses' | 'body' | 'sender'>;
  /** Each destination, with the queues that are to hold its message, as indexes in `queues`. */
  to: [name: string, queues: number[]][];
  bodyBytes: number;
}

export interface SavedDelivery {
  /** An index in `queues`. */
  queue: number;
  position: string;
  /** Undefined for an ACK. */
  nack?: Failure | undefined;
  overrides?: RetryOverrides | undefined;
}

/** A prepared transaction's record is the length of this as JSON, the JSON, and then the body of each send. */
export interface SavedTransaction {
  xid: string;
  user?: string | undefined;
  preparedAt: number;
  /** For how long its decision is remembered. */
  dedupWindow: number;
  /** What its commit will write. */
  diskBytes: number;
  /** Its user's quota of schedules, if there is one. */
  mostSchedules?: number | undefined;
  queues: Reservation[];
  sends: SavedSend[];
  deliveries: SavedDelivery[];
}

export function encodeTransaction(saved: SavedTransaction, bodies: readonly Buffer[]): Buffer {
  const text = JSON.stringify(saved);
  const bytes = bodies.reduce((sum, { length }) => sum + length, LENGTH_BYTES + Buffer.byteLength(text));
  // Not from Node's pool of buffers, since the record may stay in memory for long and would keep a whole slab there.
  const record = Buffer.allocUnsafeSlow(bytes);
  let at = record.writeUInt32LE(record.write(text, LENGTH_BYTES), 0) + record.readUInt32LE(0);
  for (const body of bodies) at += body.copy(record, at);
  return record;
}

export function decodeTransaction(record: Buffer): { saved: SavedTransaction; bodies: Buffer[] } {
  let at = LENGTH_BYTES + record.readUInt32LE(0);
  const saved = JSON.parse(record.toString(undefined, LENGTH_BYTES, at)) as SavedTransaction;
  const bodies = saved.sends.map(({ bodyBytes }) => {
    at += bodyBytes;
    return record.subarray(at - bodyBytes, at);
  });
  return { saved, bodies };
}

/** Each is whole in itself. A start passes over the queues and messages that it names and that a salvage has lost. */
export const PREPARED_RECORDS: RecordKind = {
  prefix: KeyPrefix.prepared,
  plural: 'prepared transactions',
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.claimId(key);
      inventory.totals.prepared++;
      return [[key, value]];
    },
  }),
};

export const STORE_NAME_RECORD: RecordKind = {
  prefix: KeyPrefix.state + STORE_NAME_SUFFIX,
  plural: DERIVED_PLURAL,
  startCheck: () => ({ read: (key, value) => [[key, value]] }),
};
