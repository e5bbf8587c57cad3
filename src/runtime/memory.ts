import type { Slab } from './slabs.ts';

// The shares of limits.memoryBytes that the broker's own records may take.
const QUEUES_SHARE = 0.5;
const HISTORY_SHARE = 0.5;
const QUEUES_AND_HISTORY_SHARE = 0.75;
// For the messages in history that are not stored.
const UNSTORED_HISTORY_SHARE = 0.25;
// The shares of what queues and history leave. They do not depend on what clients hold, so one client cannot shrink another's prefetch.
const CACHES_SHARE = 0.25;
const IN_FLIGHT_SHARE = 0.5;
/** What all visitors together may take of a limit, so that there is always some left for the others. */
export const VISITORS_SHARE = 0.9;
// Each connection's first few subscriptions are not charged. They are part of the fixed cost of a connection.
export const FREE_BYTES_A_CONNECTION = 4096;

/** A buffer that many connections may hold, such as a broadcast's payload. It is charged once, however many do. */
export interface Shared {
  holders: number;
  /** What it takes besides its slab. */
  readonly ownBytes: number;
  readonly slab: Slab;
}

/** The bytes charged for one purpose, such as caches. */
export class Pool {
  bytes = 0;

  /** `index` is its place in a slab's `holders`. */
  constructor(
    private readonly onGrowth: () => void,
    private readonly index = -1,
  ) {}

  /** A negative amount gives memory back. */
  charge(bytes: number): void {
    this.bytes += bytes;
    if (bytes > 0) this.onGrowth();
  }

  /** Charges (1) or gives back (-1) `ownBytes`. The slab is charged with its first holder, and given back with its last. */
  hold(slab: Slab, ownBytes: number, sign: 1 | -1): void {
    const holders = (slab.holders[this.index] as number) + sign;
    slab.holders[this.index] = holders;
    this.charge(sign * (holders === (sign > 0 ? 1 : 0) ? ownBytes + slab.size : ownBytes));
  }
}

/** The account behind `limits.memoryBytes`. */
export class Memory {
  /** Open transactions, partial frames and unsent frames. */
  readonly clients: Pool;
  /** Subscriptions, with their selectors and the queues that they keep open. */
  readonly subscriptions: Pool;
  /** Deliveries that wait for an acknowledgement. */
  readonly inFlight: Pool;
  /** Copies of what is on disk. */
  readonly caches: Pool;
  /** Durable subscriptions, and the queues that no one subscribes to. */
  readonly queues: Pool;
  /** A line for each topic that has a history, and the messages in those that are not stored. */
  readonly history: Pool;
  connections = 0;
  /** How many caches there are. */
  cacheCount = 0;

  constructor(
    public limitBytes: number,
    onFull: () => void,
  ) {
    const check = (): void => {
      // The plain sum is never less than what counts, and is much cheaper to work out for every message.
      const { clients, inFlight, caches, subscriptions, queues, history } = this;
      const sum = clients.bytes + inFlight.bytes + caches.bytes + subscriptions.bytes + queues.bytes + history.bytes;
      if (sum > this.limitBytes && this.freeBytes < 0) onFull();
    };
    this.clients = new Pool(check, 0);
    this.inFlight = new Pool(check, 1);
    this.caches = new Pool(check, 2);
    this.subscriptions = new Pool(check);
    this.queues = new Pool(check);
    this.history = new Pool(check);
  }

  get usedBytes(): number {
    return this.queues.bytes + this.history.bytes + this.workingBytes;
  }

  /** Below 0, some connection must give back what it holds. */
  get freeBytes(): number {
    return this.workingLimitBytes - this.workingBytes;
  }

  get mostQueuesBytes(): number {
    return Math.min(this.limitBytes * QUEUES_SHARE, this.limitBytes * QUEUES_AND_HISTORY_SHARE - this.historyBytes);
  }

  get mostHistoryBytes(): number {
    const queuesBytes = Math.min(this.queues.bytes, this.limitBytes * QUEUES_SHARE);
    return Math.min(this.limitBytes * HISTORY_SHARE, this.limitBytes * QUEUES_AND_HISTORY_SHARE - queuesBytes);
  }

  get mostUnstoredHistoryBytes(): number {
    return this.limitBytes * UNSTORED_HISTORY_SHARE;
  }

  get mostVisitorsBytes(): number {
    return this.workingLimitBytes - this.limitBytes * (1 - VISITORS_SHARE);
  }

  /** What the sockets' buffers may still take: the free memory, less a quarter of the limit that is kept for other uses. */
  get spareBytes(): number {
    return Math.max(0, this.freeBytes - this.workingLimitBytes / 4);
  }

  /** What one cache may hold: an eighth of the caches' unused memory, but at least about a quarter of an even split. */
  get cacheShareBytes(): number {
    const allBytes = this.workingLimitBytes * CACHES_SHARE;
    return Math.max((allBytes - this.caches.bytes) / 8, allBytes / (16 + 4 * this.cacheCount));
  }

  /** What one subscription may have in flight. The more its user has in flight, the less that is. */
  prefetchShareBytes(usersBytes: number): number {
    return Math.max(0, this.workingLimitBytes * IN_FLIGHT_SHARE - this.inFlight.bytes - usersBytes / 8) / 2;
  }

  /** Charges what a client holds. A negative amount gives memory back. */
  charge(bytes: number): void {
    this.clients.charge(bytes);
  }

  /** Counts one client more or fewer that holds something shared. */
  share(shared: Shared, sign: 1 | -1): void {
    shared.holders += sign;
    if (shared.holders === (sign > 0 ? 1 : 0)) this.clients.hold(shared.slab, shared.ownBytes, sign);
  }

  // A store that was filled under a higher limit may have more queues than their share, and must still serve.
  private get workingLimitBytes(): number {
    return this.limitBytes - Math.min(this.queues.bytes, this.mostQueuesBytes) - this.historyBytes;
  }

  private get historyBytes(): number {
    return Math.min(this.history.bytes, this.limitBytes * HISTORY_SHARE);
  }

  private get workingBytes(): number {
    const subscriptionBytes = Math.max(0, this.subscriptions.bytes - FREE_BYTES_A_CONNECTION * this.connections);
    return this.clients.bytes + this.inFlight.bytes + this.caches.bytes + subscriptionBytes;
  }
}
