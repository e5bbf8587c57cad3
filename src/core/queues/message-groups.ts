import { hash } from 'node:crypto';
import Denque from 'denque';
import { detachedText } from '../../frames/frame.ts';
import type { Selection } from '../../selectors/selector.ts';
import type { Message } from '../messages/message.ts';
import { readEntries } from './paging.ts';
import type { Queue, QueueEntry } from './queue.ts';

const MOST_OWNERS = 100_000;
const LONGEST_KEY = 128;
const OWNER_BYTES = 80;
const LIST_BYTES = 200;
const SUFFIX_BYTES = 48;
const LEAST_BYTES = 128 << 10;

/** The consumer that a group stays with. */
export interface GroupOwner {
  readonly selectorGroup: { readonly selection: Selection };
}

/** What all the groups of one consumer point to. It is emptied when that leaves, or they would keep its connection in memory. */
interface Ownership<Owner> {
  owner: Owner | undefined;
}

/**
 * Keeps each `JMSXGroupID` in order and with one consumer. Each group has a list of the key suffixes of its messages,
 * as far as the windows have read, and only the first in a list may be delivered.
 */
export class MessageGroups<Owner extends GroupOwner> {
  /** Without `nonBlockingRedelivery` the whole queue is one group, so a retry holds up all behind it. */
  private readonly isOneGroup: boolean;
  private lists: Map<string, Denque<string>> | undefined;
  /** Suffixes that have left from the middle of a list, and are skipped when they reach its front. */
  private left: Set<string> | undefined;
  /** How many messages of each group are in prepared transactions. No other of that group is delivered meanwhile. */
  private heldUp: Map<string, number> | undefined;
  private owners: Map<string, Ownership<Owner>> | undefined;
  private ownerships: Map<Owner, Ownership<Owner>> | undefined;
  /** By priority, the number of the newest message that has been listed. */
  private readonly listedThrough: number[] = [];
  private toFetch: string[] = [];
  private bytes = 0;
  private ownersBytes = 0;

  constructor(private readonly queue: Queue) {
    this.isOneGroup = !queue.policy.redelivery.nonBlockingRedelivery;
    for (const entry of queue.prepared?.entries ?? []) this.holdUp(entry, 1);
  }

  isGrouped(message: Message): boolean {
    return this.isOneGroup || message.isGrouped;
  }

  /** Adds a message to its group's list, once. Returns false if there is no memory for that. */
  join(entry: QueueEntry): boolean {
    if (!this.isGrouped(entry.message) || this.isListed(entry)) return true;
    if (this.bytes > this.mostBytes) return false;
    this.listedThrough[entry.message.priority] = entry.number;
    if (entry.state !== 'acknowledged') this.listToJoin(entry).push(entry.suffix);
    return true;
  }

  /** Whether a window may read on from this message, though the lists may have to grow. */
  mayReadPast(priority: number, number: number): boolean {
    return this.bytes <= this.mostBytes / 2 || number < (this.listedThrough[priority] ?? 0);
  }

  isNext(entry: QueueEntry): boolean {
    if (!this.isGrouped(entry.message)) return true;
    const group = this.groupOf(entry);
    return this.lists?.get(group)?.peekFront() === entry.suffix && !this.heldUp?.has(group);
  }

  /** Stops the entry's group, or with a `sign` of -1 lets it go on. */
  holdUp(entry: QueueEntry, sign: 1 | -1): void {
    if (!this.isGrouped(entry.message)) return;
    const group = this.groupOf(entry);
    this.heldUp ??= new Map();
    const count = (this.heldUp.get(group) ?? 0) + sign;
    if (count > 0) this.heldUp.set(group, count);
    else this.heldUp.delete(group);
    const next = this.lists?.get(group)?.peekFront();
    if (count === 0 && next !== undefined) this.fetchSoon(next);
  }

  leave(entry: QueueEntry): void {
    if (!this.isGrouped(entry.message) || !this.isListed(entry)) return;
    const group = this.groupOf(entry);
    const list = this.lists?.get(group) as Denque<string>;
    this.left ??= new Set();
    this.left.add(entry.suffix);
    if (list.peekFront() !== entry.suffix) return;
    while (this.left.delete(list.peekFront() as string)) {
      list.shift();
      this.charge(-SUFFIX_BYTES);
    }
    const next = list.peekFront();
    if (next === undefined) {
      this.lists?.delete(group);
      this.charge(-LIST_BYTES - group.length);
    } else {
      this.fetchSoon(next);
    }
    this.queue.dispatcher?.wake();
  }

  /** For an entry whose acknowledgement was aborted. */
  rejoin(entry: QueueEntry): void {
    if (!this.isGrouped(entry.message) || !this.isListed(entry) || this.left?.delete(entry.suffix)) return;
    const list = this.listToJoin(entry);
    let at = 0;
    while (at < list.length && isOlder(list.peekAt(at) as string, entry.suffix)) at++;
    list.splice(at, 0, entry.suffix);
  }

  /** The consumer that the entry's group stays with, which is `next` if it has none that can take it. */
  ownerOf(entry: QueueEntry, next: Owner): Owner {
    if (!this.isGrouped(entry.message)) return next;
    const group = this.groupOf(entry);
    const before = this.owners?.get(group);
    if (before?.owner?.selectorGroup.selection.selects(entry.message)) return before.owner;
    this.owners ??= new Map();
    this.ownerships ??= new Map();
    if (!before) this.makeRoomForOwner(this.owners, group);
    const ownership = this.ownerships.get(next) ?? { owner: next };
    this.ownerships.set(next, ownership);
    this.owners.set(detachedText(group), ownership);
    return next;
  }

  /** Frees all the groups of a consumer that has left. */
  ownerLeft(owner: Owner): void {
    const ownership = this.ownerships?.get(owner);
    if (ownership) ownership.owner = undefined;
    this.ownerships?.delete(owner);
  }

  /** For an entry that a consumer has taken. As in ActiveMQ, a negative `JMSXGroupSeq` frees its group from that consumer. */
  taken(entry: QueueEntry): void {
    if (!entry.message.isGrouped || !(Number(entry.message.header('JMSXGroupSeq')) < 0)) return;
    const group = this.groupOf(entry);
    if (this.owners?.delete(group)) this.chargeOwners(-OWNER_BYTES - group.length);
  }

  close(): void {
    this.charge(-this.bytes);
    this.chargeOwners(-this.ownersBytes);
  }

  // A group whose owner is forgotten stays in order, and may go to another consumer.
  private makeRoomForOwner(owners: Map<string, Ownership<Owner>>, group: string): void {
    const isFull = this.ownersBytes > Math.max(LEAST_BYTES, 4 * this.queue.context.core.memory.cacheShareBytes);
    if (isFull || owners.size >= MOST_OWNERS) {
      for (const older of [...owners.keys()].slice(0, owners.size / 2)) {
        owners.delete(older);
        this.chargeOwners(-OWNER_BYTES - older.length);
      }
    }
    this.chargeOwners(OWNER_BYTES + group.length);
  }

  private chargeOwners(bytes: number): void {
    this.ownersBytes += bytes;
    this.queue.context.core.memory.caches.charge(bytes);
  }

  // With one group there is nothing to find by looking further ahead.
  private get mostBytes(): number {
    return this.isOneGroup ? LEAST_BYTES : Math.max(LEAST_BYTES, 2 * this.queue.context.core.memory.cacheShareBytes);
  }

  private isListed({ message, number }: QueueEntry): boolean {
    return number <= (this.listedThrough[message.priority] ?? 0);
  }

  private groupOf({ message }: QueueEntry): string {
    const group = this.isOneGroup ? '' : (message.header('JMSXGroupID') as string);
    return group.length > LONGEST_KEY ? hash('sha256', group) : group;
  }

  private listToJoin(entry: QueueEntry): Denque<string> {
    const group = this.groupOf(entry);
    this.lists ??= new Map();
    let list = this.lists.get(group);
    if (!list) {
      list = new Denque();
      this.lists.set(detachedText(group), list);
      this.charge(LIST_BYTES + group.length);
    }
    this.charge(SUFFIX_BYTES);
    return list;
  }

  private fetchSoon(suffix: string): void {
    if (this.toFetch.push(suffix) === 1) this.queue.context.core.journal.background(this.fetch());
  }

  /** Reads the messages that have come to the front of their lists, all in one go. */
  private async fetch(): Promise<void> {
    // Lets the rest of the present commit add to `toFetch` first.
    await undefined;
    const { queue } = this;
    const { dispatcher } = queue;
    const take = await readEntries(queue, this.toFetch.splice(0));
    if (queue.dispatcher === dispatcher) for (const entry of take()) dispatcher?.offer(entry);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.queue.context.core.memory.caches.charge(bytes);
  }
}

function isOlder(suffix: string, other: string): boolean {
  return suffix.slice(1) < other.slice(1);
}
