import { coalesce } from '../../runtime/concurrency.ts';
import { EVERYTHING } from '../../selectors/selector.ts';
import { SelectorIndex } from '../../selectors/selector-index.ts';
import type { Message } from '../messages/message.ts';
import { type ConsumerOptions, HandOver, QueueConsumer, type QueueSubscriber, SelectorGroup } from './consumers.ts';
import { MessageGroups } from './message-groups.ts';
import type { Dispatch, PriorityLevel, Queue, QueueEntry } from './queue.ts';
import { Window } from './window.ts';
import { WindowReader } from './window-reader.ts';

const BYTES_PER = { dispatcher: 1100, selectorGroup: 350, consumer: 200 };

/**
 * Hands a queue's messages to its consumers. A queue has one only while it has consumers. A message leaves by
 * `dispatch` or by `handOver`, so a rule on when the queue may deliver, such as `isPaused`, must be checked in both.
 */
export class Dispatcher implements Dispatch {
  readonly consumers = new Set<QueueConsumer>();
  messageGroups: MessageGroups<QueueConsumer>;
  /** Dispatches in a microtask, so that messages which return together are all back in order before any goes out. */
  readonly wake = coalesce(queueMicrotask, () => this.dispatch());

  /** By selector, the one served longest ago first. */
  private readonly selectorGroups = new Map<string, SelectorGroup>();
  private readonly bySelector = new SelectorIndex<SelectorGroup>();
  private exclusive: Set<QueueConsumer> | undefined = undefined;
  private windowReader: WindowReader | undefined = undefined;

  constructor(private readonly queue: Queue) {
    this.messageGroups = new MessageGroups(queue);
    this.charge(BYTES_PER.dispatcher);
  }

  /** Made when first needed, since most queues never have a backlog. */
  get reader(): WindowReader {
    this.windowReader ??= new WindowReader(this.queue, this.bySelector, this);
    return this.windowReader;
  }

  get selectorCount(): number {
    return this.selectorGroups.size;
  }

  add(subscriber: QueueSubscriber, options: ConsumerOptions): QueueConsumer {
    const { queue } = this;
    const { selection } = subscriber.options;
    const group =
      this.selectorGroups.get(selection.text) ??
      new SelectorGroup(selection, queue.levels, (level) => new Window(queue, level, selection, this));
    const consumer = new QueueConsumer(subscriber, queue, options, group, this);
    this.selectorGroups.set(selection.text, group);
    this.bySelector.add(group, selection.equalities);
    this.consumers.add(consumer);
    if (subscriber.isExclusive) this.exclusive = (this.exclusive ?? new Set<QueueConsumer>()).add(consumer);
    this.charge(BYTES_PER.consumer + (++group.consumerCount === 1 ? BYTES_PER.selectorGroup : 0));
    group.add(consumer);
    this.wake();
    return consumer;
  }

  remove(consumer: QueueConsumer): void {
    const group = consumer.selectorGroup;
    consumer.hasLeft = true;
    this.consumers.delete(consumer);
    group.remove(consumer);
    this.messageGroups.ownerLeft(consumer);
    if (this.exclusive?.delete(consumer) && this.exclusive.size === 0) this.exclusive = undefined;
    this.charge(-BYTES_PER.consumer);
    if (--group.consumerCount === 0) {
      this.charge(-BYTES_PER.selectorGroup);
      group.rewind();
      this.bySelector.delete(group);
      this.selectorGroups.delete(group.selection.text);
    }
    this.wake();
  }

  close(): void {
    this.charge(-BYTES_PER.dispatcher);
    this.queue.context.core.rateLimits.stopWaiting(this.queue, this.wake);
    this.messageGroups.close();
  }

  /** For when a reload has made the whole queue one message group, or undone that. */
  regroup(): void {
    this.messageGroups.close();
    this.messageGroups = new MessageGroups(this.queue);
    for (const group of this.selectorGroups.values()) group.rewind();
    this.wake();
  }

  arrived(entry: QueueEntry, level: PriorityLevel): void {
    const { message, number } = entry;
    this.bySelector.forEachCandidate(message, (group) => {
      group.lastCandidate = number;
    });
    for (const group of this.selectorGroups.values())
      group.windowOn(level).arrived(entry, group.lastCandidate === number);
    this.wake();
  }

  offer(entry: QueueEntry): void {
    const level = this.queue.levelOf(entry.message.priority);
    for (const group of this.selectorGroups.values()) group.windowOn(level).offer(entry);
    this.wake();
  }

  /** For each selector and priority, the message that is to go next. */
  nextInLine(): QueueEntry[] {
    return [...this.selectorGroups.values()].flatMap((group) =>
      this.queue.levels.flatMap((level) => group.windowOn(level).first() ?? []),
    );
  }

  /** Delivers until no consumer is ready or no message is at hand, one message to each selector in turn. */
  dispatch(): void {
    if (this.queue.definition.isPaused) return;
    let groups = [...this.selectorGroups.values()];
    while (groups.length > 1) groups = groups.filter((group) => this.dispatchNext(group));
    const [last] = groups;
    if (last) while (this.dispatchNext(last));
  }

  /**
   * Gives a message that need not be stored straight to a consumer, if it would go there at once. Returns whether it
   * did.
   */
  handOver(message: Message): boolean {
    const { queue, selectorGroups } = this;
    const { journal, taps, now } = queue.context.core;
    if (queue.isDurable(message) || taps.size > 0) return false;
    const isPlain = selectorGroups.size === 1 && !this.exclusive && !queue.definition.isPaused && !queue.isLimited;
    if (!isPlain || queue.counts.messages > 0 || this.messageGroups.isGrouped(message) || message.hasExpired(now))
      return false;
    const consumer = selectorGroups.get(EVERYTHING.text)?.nextReady();
    // A wildcard does not keep an empty queue from being deleted, so its unsent message might have
    // nowhere to return to.
    if (!consumer || consumer.options.isByWildcard) return false;
    if (!consumer.subscriber.takeHandOver(new HandOver(queue, journal.nextId(), message))) return false;
    consumer.selectorGroup.rotate();
    queue.enqueued++;
    queue.dequeued++;
    return true;
  }

  /** Delivers or expires the group's next message, and returns whether it could. */
  private dispatchNext(group: SelectorGroup): boolean {
    const { queue } = this;
    const entry = group.peek();
    if (!entry) return false;
    if (entry.message.hasExpired(queue.context.core.now)) {
      queue.context.expire(entry);
      return true;
    }
    if (queue.isLimited && this.waitsForLimit()) return false;
    const consumer = this.exclusive ? exclusiveConsumer(this.exclusive, group) : this.consumerFor(entry, group);
    if (!consumer) return false;
    if (this.selectorGroups.size > 1) {
      this.selectorGroups.delete(group.selection.text);
      this.selectorGroups.set(group.selection.text, group);
    }
    queue.take(entry);
    this.messageGroups.taken(entry);
    consumer.subscriber.take(entry);
    return true;
  }

  /** The queue wakes it when a message leaves flight, and the rate limit when its period moves on. */
  private waitsForLimit(): boolean {
    const { queue } = this;
    const limit = queue.limitReached;
    if (limit === 'rateLimit') queue.context.core.rateLimits.whenRoom(queue, this.wake);
    return limit !== undefined;
  }

  private consumerFor(entry: QueueEntry, group: SelectorGroup): QueueConsumer | undefined {
    const next = group.nextReady();
    if (!next) return undefined;
    const consumer = this.messageGroups.ownerOf(entry, next);
    // A busy owner takes the message for later, so that its message group does not hold up the others.
    if (consumer !== next) return consumer.subscriber.hasRoom ? consumer : waitFor(consumer);
    group.rotate();
    return consumer;
  }

  private charge(bytes: number): void {
    this.queue.context.core.memory.subscriptions.charge(bytes);
  }
}

/** Only this class is ever a queue's dispatcher. */
export function dispatcherOf(queue: Queue): Dispatcher | undefined {
  return queue.dispatcher as Dispatcher | undefined;
}

/** The oldest exclusive consumer gets everything. */
function exclusiveConsumer([oldest]: Set<QueueConsumer>, group: SelectorGroup): QueueConsumer | undefined {
  if (oldest?.selectorGroup !== group) return undefined;
  return oldest.subscriber.isReady ? oldest : waitFor(oldest);
}

function waitFor(consumer: QueueConsumer): undefined {
  consumer.subscriber.whenReady(consumer);
}
