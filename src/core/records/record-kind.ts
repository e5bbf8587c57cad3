import { decodeNumber, PREFIX_BYTES } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import type { Definition } from '../queues/definition.ts';
import { QueueCounts } from '../queues/queue-counts.ts';

/**
 * What `hoofbeat verify` and its salvage know of one kind of record. Each kind is described beside the code that
 * writes it, and is listed in record-kinds.ts.
 */
export interface RecordKind {
  /** What the key of each such record starts with. */
  readonly prefix: string;
  /** Completes "3 of the ... cannot be read". */
  readonly plural: string;
  /** Called once for each store that is checked. */
  startCheck(inventory: Inventory): RecordCheck;
}

/** Gives the entries that a salvaged store has in place of the records of one kind. Their values have no checksum. */
export interface RecordCheck {
  /** Takes each sound record. The whole store is read in key order, so kinds with lower prefixes have been read. */
  read(key: string, value: Buffer): Entry[];
  /** Takes each record that fails its checksum. Without this method, they are counted under `plural`. */
  readDamaged?(key: string): void;
  /** Runs once the whole store has been read, and gives further entries a page at a time. */
  finish?(): Iterable<Entry[]>;
}

export const DERIVED_PLURAL = 'counts and timers';

/** A kind that follows from other records. A salvage drops those it finds, and the other kinds' checks make them anew. */
export function derivedKind(prefix: string): RecordKind {
  return { prefix, plural: DERIVED_PLURAL, startCheck: () => ({ read: () => [] }) };
}

/** What a check has found of one queue. */
export class FoundQueue {
  definition: Definition | undefined;
  readonly counts = new QueueCounts();
  readonly priorities: number[] = [];
  /** How many messages its stored counts say that it has. */
  recordedMessages: number | undefined;
  damagedMessages = 0;
  newestNumber = 0;
}

export interface FoundUsage {
  schedules: number;
  deadLetterBytes: number;
}

/** What the checks of one store have found so far. It holds only what more than one kind needs. */
export class Inventory {
  readonly totals = { queues: 0, messages: 0, scheduled: 0, prepared: 0, inHistory: 0 };
  /** Sentences without their full stops. */
  readonly damage: string[] = [];
  highestId = 0;
  readonly queues = new Map<number, FoundQueue>();
  /** By the id of a queue that is a history, the name of its topic. */
  readonly histories = new Map<number, string>();
  /** By the id of each large body, whether a message refers to it. */
  readonly isBodyUsed = new Map<number, boolean>();
  /** The ids under which the messages that are kept have their failures. */
  readonly failureLogs = new Set<number>();
  /** By a queue's name, the scheduled messages that may count towards its limits. */
  readonly scheduledFor = new Map<string, { id: number; bytes: number }[]>();
  /** By `userSuffix`. */
  readonly usage = new Map<string, FoundUsage>();

  /** Reads an id from a key, and keeps the salvaged store from giving it out again. */
  claimId(key: string, start = PREFIX_BYTES): number {
    const id = decodeNumber(key, start);
    this.highestId = Math.max(this.highestId, id);
    return id;
  }

  queue(id: number): FoundQueue {
    const queue = this.queues.get(id) ?? new FoundQueue();
    this.queues.set(id, queue);
    return queue;
  }

  usageOf(userSuffix: string): FoundUsage {
    const usage = this.usage.get(userSuffix) ?? { schedules: 0, deadLetterBytes: 0 };
    this.usage.set(userSuffix, usage);
    return usage;
  }

  /** Reports damage if `name` has more or fewer messages than its stored count says. */
  compareCount(name: string, found: number, recorded: number): void {
    if (found < recorded) this.damage.push(`${name} has lost ${recorded - found} of its ${recorded} messages`);
    if (found > recorded) this.damage.push(`${name} has ${found} messages and counts ${recorded}, so some may repeat`);
  }
}
