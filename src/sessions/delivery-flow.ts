import type { Ending } from '../connections/link.ts';
import type { Client } from '../connections/session-port.ts';
import type { SubscribeOptions } from '../connections/subscribe-options.ts';
import type { Core, HandOver, QueueConsumer, QueueEntry, QueueSubscriber } from '../core/core.ts';
import type { Alarm } from '../runtime/clock.ts';
import type { MessageHeaders } from '../topics/message-headers.ts';
import type { FlowControl } from '../topics/topic-subscription.ts';
import type { TopicMessage } from '../topics/topics.ts';
import { AutoAck } from './auto-ack.ts';
import type { BacklogFilter } from './backlog-filter.ts';
import type { BufferOutlet } from './delivery-buffer.ts';
import { DeliveryBuffer } from './delivery-buffer.ts';
import type { Delivery, InFlight, Prefetching } from './in-flight.ts';
import { SubscriptionInFlight } from './in-flight.ts';
import { isSuspect, PoisonIsolation } from './poison-isolation.ts';

const MEMORY_WAIT_MS = 250;

/** What the subscriptions of one connection share because they have one socket. */
export class SharedSocket {
  /** The `ack:auto` subscriptions that wait for a pong, or have ended in the middle of a write. */
  autoAcks: Set<AutoAck> | undefined = undefined;
  private blocked: Set<DeliveryFlow> | undefined = undefined;

  /** Wakes a subscription when the link drains, if that is what it may be waiting for. */
  whenDrained(flow: DeliveryFlow): void {
    this.blocked ??= new Set();
    this.blocked.add(flow);
  }

  forget(flow: DeliveryFlow): void {
    this.blocked?.delete(flow);
  }

  drained(): void {
    const { blocked } = this;
    this.blocked = undefined;
    // The one that filled the link was the first to wait for it, and goes last.
    const [first, ...others] = blocked ?? [];
    for (const flow of others) flow.wake();
    first?.wake();
  }
}

export interface FlowContext {
  readonly client: Client;
  readonly core: Core;
  readonly inFlight: InFlight;
  readonly socket: SharedSocket;
}

/** Sends one subscription's messages as fast as its prefetch, its socket and the broker's memory allow. */
export class DeliveryFlow implements QueueSubscriber, FlowControl, Prefetching, BufferOutlet {
  readonly client: Client;
  /** There only if it reads a durable subscription's queue. */
  backlogFilter: BacklogFilter | undefined = undefined;
  private readonly held: SubscriptionInFlight;
  /** Each of these is made when it is first needed. */
  private autoAck: AutoAck | undefined = undefined;
  private waiting: DeliveryBuffer | undefined = undefined;
  private isolation: PoisonIsolation | undefined = undefined;
  /** Its consumers that a queue skipped because it was not ready. They are resumed when it is. */
  private skipped: Set<QueueConsumer> | undefined = undefined;
  private memoryAlarm: Alarm | undefined = undefined;
  private isWaking = false;

  constructor(
    readonly id: string,
    readonly options: SubscribeOptions,
    private readonly headers: MessageHeaders,
    private readonly context: FlowContext,
  ) {
    this.client = context.client;
    this.held = new SubscriptionInFlight(this, context.inFlight);
  }

  get isExclusive(): boolean {
    return this.options.isExclusive;
  }

  get inFlightCount(): number {
    return this.held.size + (this.autoAck?.size ?? 0);
  }

  get buffer(): DeliveryBuffer {
    this.waiting ??= new DeliveryBuffer(this.context.core, this.client, this);
    return this.waiting;
  }

  get isReady(): boolean {
    const { waiting } = this;
    if (!waiting?.length) return this.maySendAfter(0);
    return this.maySendAfter(waiting.length) && waiting.suspects === 0 && waiting.bytes < waiting.loadBytes;
  }

  get hasRoom(): boolean {
    return (this.waiting?.bytes ?? 0) <= this.context.core.memory.cacheShareBytes;
  }

  take(entry: QueueEntry): void {
    const { message } = entry;
    const mustWait = this.waiting?.length || message.lacksBody || this.backlogFilter?.passes(message) === false;
    if (mustWait || !this.maySend(entry)) this.buffer.addEntry(entry);
    else this.send(message, entry);
  }

  takeHandOver(handOver: HandOver): boolean {
    if (this.options.ack !== 'auto' || this.waiting?.length) return false;
    if (this.backlogFilter?.passes(handOver.message) === false) return false;
    this.context.core.counters.delivered++;
    this.sendWithoutAck(handOver.message, false, handOver);
    return true;
  }

  takeCopy(message: TopicMessage): boolean {
    const mustWait = Boolean(this.waiting?.length);
    if (!mustWait && this.options.ack === 'auto') return false;
    if (mustWait || !this.maySend(undefined)) this.buffer.addCopy(message, false);
    else this.send(message, undefined);
    return true;
  }

  whenReady(consumer: QueueConsumer): void {
    this.skipped ??= new Set();
    this.skipped.add(consumer);
    this.context.socket.whenDrained(this);
  }

  /** For a consumer that has left its queue. */
  forget(consumer: QueueConsumer): void {
    this.skipped?.delete(consumer);
  }

  mustIsolate(entry: QueueEntry): boolean {
    return isSuspect(entry) && this.options.ack !== 'auto';
  }

  mayRead(message: TopicMessage, entry: QueueEntry | undefined): boolean | undefined {
    return this.backlogFilter ? this.backlogFilter.mayRead(message, entry) : true;
  }

  maySend(entry: QueueEntry | undefined): boolean {
    if (!this.maySendAfter(0)) return false;
    if (!entry || !this.mustIsolate(entry)) return true;
    this.isolation ??= new PoisonIsolation(this.context.core.clock, this);
    return this.isolation.maySend(entry);
  }

  send(message: TopicMessage, entry: QueueEntry | undefined): void {
    const { headers } = this;
    const { core, inFlight, client } = this.context;
    const isRedelivery = entry ? entry.queue.isRedelivery(entry) : message.isRedelivered;
    core.counters.delivered++;
    if (isRedelivery && entry) core.counters.redelivered++;
    if (this.options.ack === 'auto') {
      this.sendWithoutAck(message, isRedelivery, entry);
      return;
    }
    const delivery = inFlight.add(this.held, message, entry);
    client.link.send(
      headers.withAck(message, isRedelivery, inFlight.ackPrefix, delivery.number),
      message.payload.in(headers.version),
    );
    if (!entry) return;
    entry.queue.markSent(entry);
    if (this.mustIsolate(entry)) this.isolation?.begin(delivery);
  }

  /** The notice has no `ack`, which no producer can take from a message. */
  timedOut({ number, messageId }: Delivery): void {
    if (!this.options.wantsTimeoutNotices) return;
    this.client.send('MESSAGE', {
      subscription: this.id,
      'message-id': messageId,
      'timed-out': this.context.inFlight.ackPrefix + number,
    });
  }

  settled(delivery: Delivery): void {
    if (delivery === this.isolation?.isolated) this.isolation.end();
    this.wake();
  }

  /** Sends what it can in a microtask, so after all the frames that are being handled now. */
  wake(): void {
    if (this.isWaking || !(this.waiting?.length || this.skipped?.size)) return;
    this.isWaking = true;
    queueMicrotask(() => {
      this.isWaking = false;
      this.resume();
    });
  }

  /** Gives back all that it holds. `leaveSources` takes the subscription from its queues and topics. */
  end(how: Ending, leaveSources: () => void): void {
    this.context.socket.forget(this);
    this.skipped = undefined;
    this.memoryAlarm?.cancel();
    // This comes first, or an empty queue might be deleted before a hand-over returns to it.
    this.autoAck?.end(how);
    leaveSources();
    this.isolation?.end();
    this.held.end(how);
    this.waiting?.clear();
  }

  private sendWithoutAck(message: TopicMessage, isRedelivery: boolean, entry: QueueEntry | HandOver | undefined): void {
    const { context, headers } = this;
    if (entry && !this.autoAck) {
      context.socket.autoAcks ??= new Set();
      this.autoAck = new AutoAck(context, context.socket.autoAcks, this);
    }
    const tracked = entry && this.autoAck?.track(entry);
    this.client.link.send(headers.withoutAck(message, isRedelivery), message.payload.in(headers.version), tracked);
  }

  private resume(): void {
    this.waiting?.flush();
    for (const consumer of this.skipped ?? []) {
      if (!this.isReady) break;
      this.skipped?.delete(consumer);
      consumer.resume();
    }
    if (this.waiting?.length || this.skipped?.size) this.context.socket.whenDrained(this);
  }

  /** Whether one more message could be sent after `ahead` others. */
  private maySendAfter(ahead: number): boolean {
    const { client, autoAck, held } = this;
    if (!client.link.isDraining || this.isolation?.isolated) return false;
    const count = autoAck?.unconfirmedCount ?? held.unacknowledged.size;
    const bytes = autoAck?.unconfirmedBytes ?? held.unacknowledged.bytes;
    if (count + ahead >= this.options.prefetch) return false;
    if (bytes === 0) return true;
    const { user, quota } = client.account;
    const { inFlightBytes } = user;
    if (inFlightBytes < quota.memoryBytes && bytes <= this.context.core.memory.prefetchShareBytes(inFlightBytes))
      return true;
    this.memoryAlarm ??= this.wakeLater();
    return false;
  }

  // Memory may be freed by others, and a client may be waiting for a full batch before it acknowledges any.
  private wakeLater(): Alarm {
    return this.context.core.clock.after(MEMORY_WAIT_MS, () => {
      this.memoryAlarm = undefined;
      this.wake();
    });
  }
}
