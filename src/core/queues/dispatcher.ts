import { coalesce } from '../../runtime/coalesce.ts';
import { EVERYTHING } from '../../selectors/selection.ts';
import { SelectorIndex } from '../../selectors/selector-index.ts';
import type { CoreContext } from '../context.ts';
import type { Message } from '../messages/message.ts';
import { HandOver } from './hand-over.ts';
import { MessageGroups } from './message-groups.ts';
import type { PriorityLevel, Queue } from './queue.ts';
import { type Consumer, Seat } from './queue-consumer.ts';
import type { QueueEntry } from './queue-entry.ts';
import { Cursor } from './selector-group.ts';
import { Window } from './window.ts';

const BYTES_PER = { dispatcher: 1100, cursor: 350, seat: 200 };

/** Hands a queue's messages to its consumers. A queue has one only while it has consumers. */
export class Dispatcher {
  readonly seats = new Set<Seat>();
  groups: MessageGroups;
  /** Dispatches once the present run of changes is over, so that what returns together goes out in order. */
  readonly wake = coalesce(queueMicrotask, () => this.dispatch());
  /** By selector, the one served longest ago first. */
  private readonly cursors = new Map<string, Cursor>();
  private readonly bySelector = new SelectorIndex<Cursor>();
  private exclusive: Set<Seat> | undefined = undefined;

  constructor(
    private readonly queue: Queue,
    private readonly context: CoreContext,
  ) {
    this.groups = new MessageGroups(queue, this, context);
    this.charge(BYTES_PER.dispatcher);
  }

  get selectorCount(): number {
    return this.cursors.size;
  }

  seat(consumer: Consumer, isByWildcard: boolean): Seat {
    const { queue, context } = this;
    const { selection } = consumer;
    const cursor =
      this.cursors.get(selection.text) ??
      new Cursor(selection, queue.levels, (level) => new Window(queue, level, selection, this, context));
    const seat = new Seat(consumer, queue, cursor, isByWildcard);
    this.cursors.set(selection.text, cursor);
    this.bySelector.add(cursor, selection.needs);
    this.seats.add(seat);
    if (consumer.isExclusive) this.exclusive = (this.exclusive ?? new Set<Seat>()).add(seat);
    this.charge(BYTES_PER.seat + (++cursor.seatCount === 1 ? BYTES_PER.cursor : 0));
    cursor.enter(seat);
    this.wake();
    return seat;
  }

  /** Returns whether it was seated here. */
  unseat(seat: Seat): boolean {
    if (!this.seats.delete(seat)) return false;
    const { cursor } = seat;
    cursor.exit(seat);
    if (this.exclusive?.delete(seat) && this.exclusive.size === 0) this.exclusive = undefined;
    this.charge(-BYTES_PER.seat);
    if (--cursor.seatCount === 0) {
      this.charge(-BYTES_PER.cursor);
      cursor.rewind();
      this.bySelector.delete(cursor);
      this.cursors.delete(cursor.selection.text);
    }
    this.wake();
    return true;
  }

  close(): void {
    this.charge(-BYTES_PER.dispatcher);
    this.groups.close();
  }

  /** For when what makes a group has changed. */
  regroup(): void {
    this.groups.close();
    this.groups = new MessageGroups(this.queue, this, this.context);
    for (const cursor of this.cursors.values()) cursor.rewind();
    this.wake();
  }

  arrived(entry: QueueEntry, level: PriorityLevel): void {
    const { message, number } = entry;
    this.bySelector.forEachCandidate(message, (cursor) => {
      cursor.lastCandidate = number;
    });
    for (const cursor of this.cursors.values()) cursor.windowOn(level).arrived(entry, cursor.lastCandidate === number);
    this.wake();
  }

  /** For an entry that was passed over, and may go now. */
  offer(entry: QueueEntry): void {
    const level = this.queue.levelOf(entry.message.priority);
    for (const cursor of this.cursors.values()) cursor.windowOn(level).offer(entry);
    this.wake();
  }

  dispatch(): void {
    if (this.queue.definition.isPaused) return;
    let cursors = [...this.cursors.values()];
    while (cursors.length > 1) cursors = cursors.filter((cursor) => this.serve(cursor));
    const [last] = cursors;
    if (last) while (this.serve(last));
  }

  /** Returns whether a consumer has taken a message that is not in the queue, and that nothing is ahead of. */
  handOver(message: Message): boolean {
    const { queue, cursors } = this;
    const isPlain = cursors.size === 1 && !this.exclusive && !queue.definition.isPaused;
    if (!isPlain || queue.counts.messages > 0 || this.groups.isGrouped(message) || message.hasExpired(this.context.now))
      return false;
    const cursor = cursors.get(EVERYTHING.text);
    const seat = cursor?.nextSeat();
    // A wildcard does not keep an empty queue in being, so its unsent message might have nowhere to return to.
    if (!cursor || !seat || seat.isByWildcard) return false;
    if (!seat.consumer.takeHandOver(new HandOver(queue, this.context.journal.nextId(), message))) return false;
    cursor.endTurn();
    queue.enqueued++;
    queue.dequeued++;
    return true;
  }

  /** Deals with the cursor's next message, and returns whether it could. */
  private serve(cursor: Cursor): boolean {
    const entry = cursor.peek();
    if (!entry) return false;
    if (entry.message.hasExpired(this.context.now)) {
      this.queue.owner.expire(entry);
      return true;
    }
    const seat = this.exclusive ? this.exclusiveSeat(this.exclusive, cursor) : this.seatFor(entry, cursor);
    if (!seat) return false;
    if (this.cursors.size > 1) {
      this.cursors.delete(cursor.selection.text);
      this.cursors.set(cursor.selection.text, cursor);
    }
    this.queue.take(entry);
    seat.consumer.take(entry);
    return true;
  }

  private exclusiveSeat([seat]: Set<Seat>, cursor: Cursor): Seat | undefined {
    if (seat?.cursor !== cursor) return undefined;
    return seat.consumer.isReady ? seat : waitFor(seat);
  }

  private charge(bytes: number): void {
    this.context.memory.subscriptions.charge(bytes);
  }

  private seatFor(entry: QueueEntry, cursor: Cursor): Seat | undefined {
    const inTurn = cursor.nextSeat();
    if (!inTurn) return undefined;
    const seat = this.groups.ownerOf(entry, inTurn);
    // A busy owner takes the message for later, so that its group does not hold up the others.
    if (seat !== inTurn) return seat.consumer.hasRoom ? seat : waitFor(seat);
    cursor.endTurn();
    return seat;
  }
}

function waitFor(seat: Seat): undefined {
  seat.consumer.whenReady(seat);
}
