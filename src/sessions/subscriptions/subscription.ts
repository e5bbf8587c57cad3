import type { CoreContext } from '../../core/context.ts';
import type { Message } from '../../core/messages/message.ts';
import type { HandOver } from '../../core/queues/hand-over.ts';
import type { Consumer, Seat } from '../../core/queues/queue-consumer.ts';
import type { QueueEntry } from '../../core/queues/queue-entry.ts';
import type { Version } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import type { Alarm } from '../../runtime/clock.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Selection } from '../../selectors/selection.ts';
import type { Listener, Publication } from '../../topics/topics.ts';
import type { Ending } from '../ending.ts';
import type { Login } from '../login.ts';
import type { Session } from '../session.ts';
import type { AutoAck } from './auto-ack.ts';
import { Backlog } from './backlog.ts';
import { Delivery } from './delivery.ts';
import { Heads } from './heads.ts';
import { mustGoAlone, Solitude } from './solitude.ts';
import { Sources } from './sources.ts';
import type { Terms } from './terms.ts';
import { Unsettled } from './unsettled.ts';

const MEMORY_WAIT_MS = 250;

/** Takes messages from queues and topics, and sends them as fast as its client's acknowledgements and socket allow. */
export class Subscription implements Consumer, Listener {
  hasEnded = false;
  readonly sources = new Sources(this);
  readonly unsettled = new Unsettled(this);
  /** Undefined until it has taken a queue's message under `ack:auto`. */
  autoAck: AutoAck | undefined = undefined;
  private readonly context: CoreContext;
  private readonly version: Version;
  private readonly heads: Heads;
  private waiting: Backlog | undefined = undefined;
  private solitude: Solitude | undefined = undefined;
  /** The queues that had a message when it was not ready. */
  private eager: Set<Seat> | undefined = undefined;
  private memoryAlarm: Alarm | undefined = undefined;
  private isWaking = false;
  private lastHeard = 0;

  constructor(
    readonly session: Session,
    readonly id: string,
    readonly addresses: Address[],
    readonly terms: Terms,
  ) {
    this.context = session.core.destinations.context;
    this.version = session.version as Version;
    this.heads = new Heads(id, this.version);
  }

  get selection(): Selection {
    return this.terms.selection;
  }

  get isExclusive(): boolean {
    return this.terms.isExclusive;
  }

  get backlog(): Backlog {
    this.waiting ??= new Backlog(this);
    return this.waiting;
  }

  get isReady(): boolean {
    const { waiting } = this;
    if (!waiting?.length) return this.hasPlace(0);
    return this.hasPlace(waiting.length) && waiting.suspects === 0 && waiting.bytes < waiting.loadBytes;
  }

  get hasRoom(): boolean {
    return (this.waiting?.bytes ?? 0) <= this.context.memory.cacheShareBytes;
  }

  take(entry: QueueEntry): void {
    const { message } = entry;
    if (this.waiting?.length || message.lacksBody || !this.maySend(entry)) this.backlog.addEntry(entry);
    else this.send(message, entry);
  }

  takeHandOver(handOver: HandOver): boolean {
    if (this.terms.ack !== 'auto' || this.waiting?.length) return false;
    this.context.counters.delivered++;
    this.sendWithoutAck(handOver.message, false, handOver);
    return true;
  }

  /** `isFromHistory` messages go at the client's pace, and live ones wait behind them. */
  hear({ message, number, senderId }: Publication, isFromHistory = false): void {
    const { session, terms } = this;
    // Two parts of a composite may match one message.
    if (number === this.lastHeard) return;
    this.lastHeard = number;
    if ((terms.isNoLocal && senderId === session.id) || !terms.selection.selects(message)) return;
    const max = this.context.limits.maxPendingBytes;
    if (session.pendingBytes > max) {
      const cause = `More than limits.maxPendingBytes, ${max}, is waiting to be sent to this connection. Read faster, or use a durable subscription.`;
      session.shed(new StompError('slow-consumer', cause));
    } else if (isFromHistory || this.waiting?.length || (terms.ack !== 'auto' && !this.maySend(undefined))) {
      this.backlog.addCopy(message, isFromHistory);
    } else {
      this.send(message, undefined);
    }
  }

  whenReady(seat: Seat): void {
    this.eager ??= new Set();
    this.eager.add(seat);
    this.session.subscriptions.whenDrained(this);
  }

  queueDeleted(seat: Seat): void {
    this.eager?.delete(seat);
    this.sources.lose(seat);
  }

  isSuspect({ message }: QueueEntry): boolean {
    return mustGoAlone(message) && this.terms.ack !== 'auto';
  }

  maySend(entry: QueueEntry | undefined): boolean {
    if (!this.hasPlace(0)) return false;
    if (!entry || !this.isSuspect(entry)) return true;
    this.solitude ??= new Solitude(this);
    return this.solitude.isQuietFor(entry);
  }

  send(message: Message, entry: QueueEntry | undefined): void {
    const { session, heads } = this;
    const { counters } = this.context;
    const isRedelivery = entry ? entry.queue.isRedelivery(entry) : message.isRedelivered;
    counters.delivered++;
    if (isRedelivery && entry) counters.redelivered++;
    if (this.terms.ack === 'auto') {
      this.sendWithoutAck(message, isRedelivery, entry);
      return;
    }
    const delivery = new Delivery(session.deliveries.nextNumber(), this, entry, message);
    session.deliveries.add(delivery);
    this.unsettled.add(delivery);
    session.link.send(heads.withAck(message, isRedelivery, delivery), message.payload.in(this.version));
    if (!entry) return;
    entry.queue.markSent(entry);
    if (this.isSuspect(entry)) this.solitude?.begin(delivery);
  }

  settled(delivery: Delivery): void {
    if (delivery === this.solitude?.lone) this.solitude.end();
    this.wake();
  }

  /** Sends what it can, once the present run of frames has been obeyed. */
  wake(): void {
    if (this.isWaking || !(this.waiting?.length || this.eager?.size)) return;
    this.isWaking = true;
    queueMicrotask(() => {
      this.isWaking = false;
      this.resume();
    });
  }

  end(how: Ending): void {
    this.hasEnded = true;
    this.eager = undefined;
    this.memoryAlarm?.cancel();
    this.autoAck?.end(how);
    this.sources.leaveAll();
    this.solitude?.end();
    this.unsettled.end(how);
    this.waiting?.clear();
  }

  private sendWithoutAck(message: Message, isRedelivery: boolean, entry: QueueEntry | HandOver | undefined): void {
    const { link, deliveries } = this.session;
    if (entry) this.autoAck ??= deliveries.newAutoAck(this.wake.bind(this));
    const tracked = entry && this.autoAck?.track(entry);
    link.send(this.heads.withoutAck(message, isRedelivery), message.payload.in(this.version), tracked);
  }

  private resume(): void {
    this.waiting?.pump();
    for (const seat of this.eager ?? []) {
      if (!this.isReady) break;
      this.eager?.delete(seat);
      seat.resume();
    }
    if (this.waiting?.length || this.eager?.size) this.session.subscriptions.whenDrained(this);
  }

  /** Whether one more message could be sent after `ahead` others. */
  private hasPlace(ahead: number): boolean {
    if (!this.session.link.isDraining || this.solitude?.lone) return false;
    const { autoAck, unsettled } = this;
    const size = autoAck?.unconfirmedCount ?? unsettled.unacknowledged.size;
    const bytes = autoAck?.unconfirmedBytes ?? unsettled.unacknowledged.bytes;
    if (size + ahead >= this.terms.prefetch) return false;
    if (bytes === 0) return true;
    const { user, quota } = (this.session.login as Login).account;
    const { inFlightBytes } = user;
    if (inFlightBytes < quota.memoryBytes && bytes <= this.context.memory.prefetchShareBytes(inFlightBytes))
      return true;
    this.memoryAlarm ??= this.lookAgainLater();
    return false;
  }

  // Memory may be freed by others, and a client may be waiting for a full batch before it acknowledges any.
  private lookAgainLater(): Alarm {
    return this.context.clock.after(MEMORY_WAIT_MS, () => {
      this.memoryAlarm = undefined;
      this.wake();
    });
  }
}
