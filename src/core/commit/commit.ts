import assert from 'node:assert/strict';
import type { Journal, Keep } from '../../journal/journal.ts';
import { append } from '../../runtime/collections.ts';
import type { Memory } from '../../runtime/memory.ts';
import type { Message } from '../messages/message.ts';

// All that one write holds becomes visible in one turn of the event loop, so this keeps that turn short.
const MOST_INVISIBLE = { effort: 2048, bytes: 16 << 20 };
// Making a message visible is an effort of 1, and each subscriber or selector that must look at it adds this.
const EFFORT_A_SUBSCRIBER = 1 / 32;
// A commit that makes more deliveries becomes visible in steps, between which the sockets are written.
export const DELIVERIES_A_STEP = 131_072;

/** The journal without its ways to change a record, which only `Commit` has. */
export type JournalView = Omit<Journal, 'add' | 'put' | 'delete' | 'makeDurable' | 'beforeWrite' | 'close'>;

/** A message that a commit brings to a queue or a topic. */
export interface Arrival {
  readonly message: Message;
  /** How many subscribers or selectors will have to look at it. */
  countSubscribers(): number;
  /** `next` is made visible straight afterwards, so this one may wait and go out with it. */
  makeVisible(next?: Arrival): void;
}

/** A sender, whose messages become visible after the journal's `round`. */
interface InRound {
  round: number;
}

class OpenCommit {
  arrivals: Arrival[] | undefined = undefined;
  /** The memory that they take. */
  bytes = 0;
  needsFlush = false;
  hasChanges = false;

  /** `sender` is the one whose round its messages follow, if they need not follow all others. */
  constructor(public sender: InRound | undefined) {}

  takeOver(arrivals: Arrival[], inner: OpenCommit): void {
    this.sender = this.arrivals ? undefined : inner.sender;
    if (this.arrivals) for (const arrival of arrivals) this.arrivals.push(arrival);
    else this.arrivals = arrivals;
    this.bytes += inner.bytes;
    this.needsFlush ||= inner.needsFlush;
    this.hasChanges = true;
  }
}

/**
 * The one unit of change. Every record is changed inside `run`, which is synchronous, and the journal starts a write
 * only between turns of the event loop. So all that one `run` changes is in one write, and survives a crash whole or
 * not at all. Its changes take effect in memory at once, and subscribers see its messages only after that write.
 */
export class Commit {
  private open: OpenCommit | undefined = undefined;
  private invisibleEffort = 0;
  private invisibleBytes = 0;

  constructor(
    private readonly journal: Journal,
    private readonly memory: Memory,
  ) {}

  /** Above 1, more messages wait for the disk than should become visible in one turn. */
  get load(): number {
    const mostBytes = Math.min(MOST_INVISIBLE.bytes, this.memory.limitBytes / 8);
    return Math.max(this.invisibleEffort / MOST_INVISIBLE.effort, this.invisibleBytes / mostBytes);
  }

  /**
   * `change` may refuse by throwing, but only before it has changed a record or added a message. A run inside another
   * is in the same write, and its messages become visible with the outer one's. Its other changes do not stop the
   * outer one from refusing, since merely looking up a packed queue changes records.
   * With a `sender`, its messages may overtake those that came after that one's round, unless they wait for the flush.
   */
  run<Result>(change: () => Result, sender?: InRound): Result {
    const outer = this.open;
    const open = new OpenCommit(sender);
    let result: Result;
    this.open = open;
    try {
      result = change();
    } catch (error) {
      if (open.hasChanges) throw new Error('A commit failed after it had changed a record.', { cause: error });
      throw error;
    } finally {
      this.open = outer;
    }
    if (!open.arrivals) return result;
    // Making a message visible can end a slow connection, which must not happen in the middle of its own commit.
    if (outer) outer.takeOver(open.arrivals, open);
    else this.makeVisibleInOrder(open.arrivals, open);
    return result;
  }

  /** Has `save` add what is worked out once for each write, such as counts. */
  beforeEachWrite(save: () => void): void {
    this.journal.beforeWrite = () => {
      assert(!this.open, 'The journal began a write in the middle of a commit.');
      this.run(save);
    };
  }

  /** Sets a key that does not exist. */
  add(prefix: string, suffix: string, value: Buffer, keep: Keep): void {
    this.current.hasChanges = true;
    this.journal.add(prefix, suffix, value, keep);
  }

  /** Sets a key that may exist. */
  put(prefix: string, suffix: string, value: Buffer): void {
    this.current.hasChanges = true;
    this.journal.put(prefix, suffix, value);
  }

  /** `bytes` is about the size of the value. */
  delete(prefix: string, suffix: string, bytes = 0): void {
    this.current.hasChanges = true;
    this.journal.delete(prefix, suffix, bytes);
  }

  /** Makes a key that was added to memory alone survive a crash after all. */
  makeDurable(prefix: string, suffix: string): void {
    this.current.hasChanges = true;
    this.journal.makeDurable(prefix, suffix);
  }

  addArrival(arrival: Arrival): void {
    const open = this.current;
    const { message } = arrival;
    // Copies of one message share its body.
    const isCopy = message.largeBody !== undefined && message.largeBody === open.arrivals?.at(-1)?.message.largeBody;
    open.bytes += isCopy ? message.record.length : message.memoryBytes;
    open.arrivals = append(open.arrivals, arrival);
  }

  /** Keeps this commit's messages from subscribers until it is on disk, since a crash must not undo what they saw. */
  waitForFlush(): void {
    this.current.needsFlush = true;
  }

  private get current(): OpenCommit {
    const { open } = this;
    if (open) return open;
    throw new Error('A record was changed outside a commit, perhaps after an await.');
  }

  private makeVisibleInOrder(arrivals: Arrival[], { bytes, needsFlush, sender }: OpenCommit): void {
    if (arrivals.length === 1 && !needsFlush && sender && !this.journal.isWaiting(sender.round)) {
      arrivals[0]?.makeVisible();
      return;
    }
    let deliveries = 0;
    for (const arrival of arrivals) deliveries += arrival.countSubscribers();
    const effort = arrivals.length + EFFORT_A_SUBSCRIBER * deliveries;
    this.countInvisible(effort, bytes);
    if (deliveries > DELIVERIES_A_STEP && arrivals.length > 1) {
      this.makeVisibleInSteps(arrivals, effort, bytes);
      if (sender) sender.round = this.journal.lastRound;
      return;
    }
    const makeVisible = (): void => {
      this.countInvisible(-effort, -bytes);
      for (let at = 0; at < arrivals.length; at++) arrivals[at]?.makeVisible(arrivals.at(at + 1));
    };
    if (needsFlush) this.journal.afterFlush(makeVisible);
    else if (sender === undefined) this.journal.inOrder(makeVisible);
    else this.journal.afterRound(sender.round, makeVisible);
  }

  private makeVisibleInSteps(arrivals: Arrival[], effort: number, bytes: number): void {
    let next = 0;
    this.journal.afterFlushInSteps(() => {
      for (let deliveries = 0; deliveries < DELIVERIES_A_STEP && next < arrivals.length; next++) {
        const arrival = arrivals[next] as Arrival;
        deliveries += arrival.countSubscribers();
        arrival.makeVisible(deliveries < DELIVERIES_A_STEP ? arrivals[next + 1] : undefined);
      }
      if (next < arrivals.length) return false;
      this.countInvisible(-effort, -bytes);
      return true;
    });
  }

  private countInvisible(effort: number, bytes: number): void {
    this.invisibleEffort += effort;
    this.invisibleBytes += bytes;
    this.memory.charge(bytes);
  }
}
