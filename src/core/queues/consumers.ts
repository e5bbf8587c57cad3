import Denque from 'denque';
import type { Selection } from '../../selectors/selector.ts';
import type { SubscriberView } from '../../topics/topics.ts';
import type { Message } from '../messages/message.ts';
import type { PriorityLevel, Queue, QueueEntry } from './queue.ts';
import type { Window } from './window.ts';

/** A message that has skipped its queue. Its `number` keeps its place there, in case it cannot be sent after all. */
export class HandOver {
  constructor(
    readonly queue: Queue,
    readonly number: number,
    readonly message: Message,
  ) {}

  /** Puts it in its place, as taken by a consumer. Gives nothing if the queue has been deleted. */
  enqueue(): QueueEntry | undefined {
    return this.queue.definition.isDeleted ? undefined : this.queue.addHandedOver(this.message, this.number);
  }
}

/** A subscription, as a queue sees it. */
export interface QueueSubscriber extends SubscriberView {
  readonly isExclusive: boolean;
  /** It can be sent a message now. */
  readonly isReady: boolean;
  /** It has memory to buffer a message of a message group that it owns, until it is ready. */
  readonly hasRoom: boolean;
  take(entry: QueueEntry): void;
  /** Returns false, and does nothing, if it would have to keep the message or wait for an ACK. */
  takeHandOver(handOver: HandOver): boolean;
  /** Asks it to call `consumer.resume` once it is ready. */
  whenReady(consumer: QueueConsumer): void;
}

/** How a subscription came to a queue. */
export interface ConsumerOptions {
  readonly isByWildcard: boolean;
  queueDeleted(consumer: QueueConsumer): void;
}

/** One subscription at one queue. */
export class QueueConsumer {
  /** It is in its selector group's rotation. */
  isInRotation = false;
  hasLeft = false;

  constructor(
    readonly subscriber: QueueSubscriber,
    readonly queue: Queue,
    readonly options: ConsumerOptions,
    readonly selectorGroup: SelectorGroup,
    private readonly dispatcher: { dispatch(): void },
  ) {}

  resume(): void {
    if (this.hasLeft) return;
    this.selectorGroup.add(this);
    this.dispatcher.dispatch();
  }
}

/**
 * The consumers of one queue that have the same selector. They read the queue once between them, and are served in
 * rotation.
 */
export class SelectorGroup {
  consumerCount = 0;
  /** The number of the last arrival that its selector might match. */
  lastCandidate = 0;
  /** Those that were ready when last asked. The others come back through `resume`. */
  private rotation = new Denque<QueueConsumer>();
  private windows: Window[] = [];

  constructor(
    readonly selection: Selection,
    private readonly levels: readonly PriorityLevel[],
    private readonly newWindow: (level: PriorityLevel) => Window,
  ) {}

  windowOn(level: PriorityLevel): Window {
    this.windows[level.priority] ??= this.newWindow(level);
    return this.windows[level.priority] as Window;
  }

  /** The message to deliver next, if that is known yet. */
  peek(): QueueEntry | undefined {
    for (const level of this.levels) {
      const window = this.windowOn(level);
      const entry = window.first();
      if (entry) return entry.state === 'waiting' ? entry : undefined;
      if (window.isSearching) return undefined;
    }
    return undefined;
  }

  /** Starts again from the oldest message. */
  rewind(): void {
    for (const window of this.windows) window?.close();
    this.windows = [];
  }

  add(consumer: QueueConsumer): void {
    if (!consumer.isInRotation) this.rotation.push(consumer);
    consumer.isInRotation = true;
  }

  remove(consumer: QueueConsumer): void {
    consumer.isInRotation = false;
    // Looking for each one that leaves would be quadratic, so they are cleared out together.
    if (this.rotation.length <= 2 * this.consumerCount) return;
    this.rotation = new Denque(this.rotation.toArray().filter(({ isInRotation }) => isInRotation));
  }

  /** The first in the rotation that is ready. */
  nextReady(): QueueConsumer | undefined {
    for (let consumer = this.rotation.peekFront(); consumer; consumer = this.rotation.peekFront()) {
      if (consumer.isInRotation && consumer.subscriber.isReady) return consumer;
      this.rotation.shift();
      if (consumer.isInRotation) consumer.subscriber.whenReady(consumer);
      consumer.isInRotation = false;
    }
    return undefined;
  }

  rotate(): void {
    if (this.rotation.length > 1) this.rotation.push(this.rotation.shift() as QueueConsumer);
  }
}
