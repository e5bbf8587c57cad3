import { END } from './keys.ts';

/** Keys from `from` up to but not including `to`. A key is a string of bytes, one to a character (Latin-1). */
export interface KeyRange {
  from: string;
  to: string;
}

export interface ReadLimit {
  count: number;
  /** A read stops once its values pass this, so it returns at least one entry if there is one. */
  bytes: number;
}

export type Entry = [key: string, value: Buffer];

/** Sets a key, or deletes it if there is no value. */
export type Write = [key: string, value: Buffer | undefined];

/** For sorting entries or writes that name each key once. */
export const byKey = ([a]: Write, [b]: Write): number => (a < b ? -1 : 1);

/** Bytes of a file or a record. */
export interface Span {
  at: number;
  bytes: number;
}

/** A record of the log that has passed its checksum. It may be far too large for memory. */
export interface LoggedRecord {
  readonly number: number;
  /** Without the checksum. */
  readonly bytes: number;
  read(spans: readonly Span[]): Promise<Buffer[]>;
}

/**
 * A store's own append-only log, which is quicker than keeping log records as keys. Each record ends in the checksum
 * that it would have under its key.
 */
export interface WriteLog {
  /** Recovery saves what it has replayed each time that comes to this much, so that no log is too large for memory. */
  readonly recoveryStepBytes: number;
  /**
   * The complete records numbered above `after`, in order. It flushes them first, so they would survive a power cut.
   */
  read(after: number): Promise<LoggedRecord[]>;
  /**
   * Resolves when the record would survive a power cut. Calls never overlap, and none comes before the first
   * `dropBeforeCut`.
   */
  append(number: number, parts: readonly Buffer[]): Promise<void>;
  /** Called when a checkpoint begins. The checkpoint covers all the records so far. */
  cut(): void;
  /** Called when that checkpoint is in the store, so that the records that it covers can be deleted. */
  dropBeforeCut(): Promise<void>;
}

/** Where a leader takes links from other brokers, and a secret that lets them in for the next few seconds. */
export interface Contact {
  host: string;
  port: number;
  key: string;
}

/** Another broker's time as leader of a store that they share. */
export interface Term {
  id: string;
  /** Rejects with the reason while that broker has announced none. */
  findContact(): Promise<Contact>;
}

/** Tells the brokers that share a store how to reach this one, for as long as it leads. */
export interface Announcer {
  /** The address that this machine reaches the store from. */
  readonly localAddress: string;
  /** Replaces the key. Resolves with the one that others now find, and the one that they will find after the next call. */
  announce(host: string, port: number): Promise<string[]>;
}

/** What the journal needs of LevelDB, PostgreSQL or a simulated disk: ordered keys, and atomic durable writes. */
export interface Store {
  /** Without one, the log is kept as keys. */
  readonly log?: WriteLog | undefined;
  /** Only a store that several brokers share has one. */
  readonly announcer?: Announcer;
  /**
   * Applies all of `writes`, which name each key once, or none. Resolves when they would survive a power cut.
   * The journal has at most a checkpoint and a log record in flight, and after a rejection only closes the store.
   */
  write(writes: readonly Write[]): Promise<void>;
  /** Entries in key order. Only an empty answer means that the range is empty. */
  read(range: KeyRange, limit: ReadLimit): Promise<Entry[]>;
  get(keys: string[]): Promise<(Buffer | undefined)[]>;
  /** Every entry in key order, as they all stood at one moment, whatever is written meanwhile. */
  snapshot(): AsyncIterable<Entry[]>;
  /**
   * Gives back the disk that deleted keys take, about `deadBytes`. Resolves false if that is not yet worth the work.
   * `isUrgent` says that space is short, and that `sweep` has just run.
   */
  reclaim(range: KeyRange, deadBytes: number, isUrgent?: boolean): Promise<boolean>;
  /**
   * Gives back now the disk that deleted values take, if the store keeps values apart from their keys.
   * `ranges` hold every key that was deleted or written over, and that `reclaim` has not yet accepted.
   */
  sweep?(ranges: readonly KeyRange[]): Promise<void>;
  /** `freeBytes` leaves out the store's reserve, and is Infinity where the store cannot tell. */
  space(): Promise<{ usedBytes: number; freeBytes: number }>;
  /** Whether this process is still sure that no other has taken the store over. Asked before each round of output. */
  isHeld(): boolean;
  /** Resolves, with the reason, if the store is lost between writes. */
  readonly lost: Promise<Error>;
  close(): Promise<void>;
}

/**
 * Resolves once this process alone has the store, which for a standby may be never. `standingBy` is called with the
 * reason for each wait, and with the term of the broker that leads, if one does. Rejects with an OperatorError if waiting cannot help, and with the signal's reason if that
 * aborts.
 */
export type OpenStore = (signal: AbortSignal, standingBy: (reason: string, term?: Term) => void) => Promise<Store>;

export const PAGE = { count: 4096, bytes: 4 << 20 };

/** A range of a store, a page at a time. */
export async function* pagesOf(store: Pick<Store, 'read'>, start = '', to = END): AsyncGenerator<Entry[]> {
  for (let from = start; ; ) {
    const entries = await store.read({ from, to }, PAGE);
    const last = entries.at(-1);
    if (!last) return;
    from = `${last[0]}\0`;
    yield entries;
  }
}
