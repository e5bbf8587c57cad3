import { reconnectDelay } from './backoff.ts';
import type { Connection, Resumable } from './connection.ts';
import { ClientError, isAuthorizerDown, transactionUnconfirmed } from './errors.ts';
import { type Frame, type Outgoing, sizeOf } from './frames.ts';
import { randomId } from './ids.ts';
import type { Link, Outcome } from './link.ts';
import { SendWindow } from './send-window.ts';

/**
 * - `send`: has a sequence number, by which the broker drops it if it is written twice.
 * - `repeatable`: does no harm if it is written twice.
 * - `transaction`: is never written twice.
 */
type Kind = 'send' | 'repeatable' | 'transaction';

/** Lets the caller give up on a send. */
export interface Withdrawable {
  withdraw?: (error: Error) => void;
}

/** Time-outs may be late by this share, so that many which fall due together take few looks at the list. */
const TIMEOUT_SLACK = 1 / 100;

interface Answers {
  confirmed(entry: Entry, receipt: Frame): void;
  refused(entry: Entry, error: ClientError): void;
  lost(entry: Entry, error: ClientError): void;
}

class Entry implements Outcome {
  previous: Entry | undefined = undefined;
  next: Entry | undefined = undefined;
  isPending = true;
  /** The link that it was last written to. */
  link: Link | undefined = undefined;
  writtenAt = 0;
  /** 0 until it is written. */
  sequence = 0;
  /** A link was lost with it unanswered, so the broker may have it. */
  isInDoubt = false;
  /** How often it has been refused with `authorization-unavailable`. */
  authorizerFailures = 0;

  constructor(
    readonly kind: Kind,
    readonly frames: readonly Outgoing[],
    readonly size: number,
    readonly addedAt: number,
    readonly resolve: (receipt?: Frame) => void,
    readonly reject: (error: Error) => void,
    private readonly answers: Answers,
  ) {}

  get retriesItself(): boolean {
    return this.kind === 'transaction';
  }

  confirmed(receipt: Frame): void {
    this.answers.confirmed(this, receipt);
  }

  refused(error: ClientError): void {
    this.answers.refused(this, error);
  }

  lost(error: ClientError): void {
    this.answers.lost(this, error);
  }
}

/** Frames that await a receipt. They are written in order, and again on each new link until it comes. */
export class Outbox implements Resumable, Answers {
  // A linked list, since entries come and go by the million and may leave from the middle.
  private first: Entry | undefined;
  private last: Entry | undefined;
  /** The first entry that has not been written to this link. */
  private unwritten: Entry | undefined;
  private pendingBytes = 0;
  private readonly sequencePrefix = `producer-sequence:${randomId()}.`;
  private lastSequence = 0;
  private readonly window = new SendWindow();
  /** One timer serves all the entries. */
  private timer: ReturnType<typeof setTimeout> | undefined;
  private readonly retries = new Map<Entry, ReturnType<typeof setTimeout>>();
  private onEmpty: (() => void) | undefined;

  constructor(private readonly connection: Connection) {
    connection.add(this);
  }

  send(frame: Outgoing, caller?: Withdrawable): Promise<void> {
    return this.add('send', [frame], caller) as Promise<void>;
  }

  /** For a frame that may take effect twice. Resolves to its receipt. */
  repeat(frame: Outgoing): Promise<Frame> {
    return this.add('repeatable', [frame]) as Promise<Frame>;
  }

  /** The last frame ends the transaction. */
  transact(frames: readonly Outgoing[]): Promise<unknown> {
    return this.add('transaction', frames);
  }

  async emptied(): Promise<void> {
    if (!this.first) return;
    await new Promise<void>((resolve) => {
      this.onEmpty = resolve;
    });
  }

  online(): void {
    this.unwritten = this.first;
    this.window.reset();
    this.pump();
  }

  offline(): void {
    for (const entry of this.retries.keys()) this.moveToEnd(entry);
  }

  closed(error: ClientError): void {
    clearTimeout(this.timer);
    while (this.first) this.fail(this.first, error);
  }

  confirmed(entry: Entry, receipt: Frame): void {
    this.window.answered(performance.now() - entry.writtenAt);
    entry.resolve(entry.kind === 'repeatable' ? receipt : undefined);
    this.forget(entry);
  }

  refused(entry: Entry, error: ClientError): void {
    // Later sends may overtake one that waits for the authorizer. This refusal shows that it was never stored.
    const wasOvertaken = entry.authorizerFailures > 0 && error.code === 'out-of-sequence';
    if (wasOvertaken) entry.isInDoubt = false;
    if (wasOvertaken || (isAuthorizerDown(error) && !entry.retriesItself)) {
      this.retryLater(entry, error);
      return;
    }
    if (entry.link?.isOpen) {
      this.window.answered(performance.now() - entry.writtenAt);
    } else {
      // Its neighbours may well be refused too, and each ERROR would have them all written again.
      this.window.narrowToOne();
      this.connection.reconnectAtOnce();
    }
    this.fail(entry, error);
  }

  lost(entry: Entry, cause: ClientError): void {
    entry.isInDoubt = true;
    if (entry.kind === 'transaction') this.fail(entry, transactionUnconfirmed(cause));
  }

  private add(kind: Kind, frames: readonly Outgoing[], caller?: Withdrawable): Promise<unknown> {
    const { ending, settings } = this.connection;
    let size = 0;
    for (const frame of frames) size += sizeOf(frame);
    if (ending) throw ending;
    if (this.first && this.pendingBytes + size > settings.maxPendingBytes) {
      const message = `Unconfirmed sends would pass maxPendingBytes, ${settings.maxPendingBytes}. Await some first.`;
      throw new ClientError('outbox-full', message);
    }
    return new Promise((resolve, reject) => {
      const entry = new Entry(kind, frames, size, performance.now(), resolve, reject, this);
      if (caller) caller.withdraw = (error) => this.fail(entry, error);
      if (this.timer === undefined) this.expireLater(entry.addedAt, settings.sendTimeout);
      this.pendingBytes += size;
      this.append(entry);
      this.pump(entry.addedAt);
    });
  }

  /** In `ms`, fails the entries that were added no later than `addedAt`, and any others whose time is up by then. */
  private expireLater(addedAt: number, ms: number): void {
    this.timer = setTimeout(() => {
      const { sendTimeout } = this.connection.settings;
      const now = performance.now();
      const expired: Entry[] = [];
      let oldest = Infinity;
      for (let entry = this.first; entry; entry = entry.next) {
        if (entry.addedAt <= Math.max(addedAt, now - sendTimeout)) expired.push(entry);
        else oldest = Math.min(oldest, entry.addedAt);
      }
      this.timer = undefined;
      if (oldest < Infinity)
        this.expireLater(oldest, Math.max(oldest + sendTimeout - now, sendTimeout * TIMEOUT_SLACK));
      // The newest first, or the room that one leaves in the window would have the next one written.
      for (const entry of expired.reverse()) {
        const fate = entry.link || entry.isInDoubt ? 'may or may not have arrived' : 'was not sent';
        this.fail(entry, new ClientError('timeout', `No receipt came within ${sendTimeout} ms. The message ${fate}.`));
      }
    }, ms);
  }

  /** The entry keeps its place in the window meanwhile, so that sends do not pile up on an authorizer that is down. */
  private retryLater(entry: Entry, error: ClientError): void {
    const { settings } = this.connection;
    if (!entry.isPending) return;
    if (entry.authorizerFailures++ === 0) settings.onError(error);
    const delay = reconnectDelay(entry.authorizerFailures, 1, settings.maxReconnectDelay);
    const timer = setTimeout(() => this.moveToEnd(entry), delay);
    this.retries.set(entry, timer);
  }

  private moveToEnd(entry: Entry): void {
    this.cancelRetry(entry);
    this.window.remove(entry.size);
    this.unlink(entry);
    entry.link = undefined;
    // The broker refuses a number that later ones have overtaken. Only one that it cannot have stored may be replaced.
    if (!entry.isInDoubt) entry.sequence = 0;
    this.append(entry);
    this.pump();
  }

  private cancelRetry(entry: Entry): void {
    clearTimeout(this.retries.get(entry));
    this.retries.delete(entry);
  }

  private fail(entry: Entry, error: Error): void {
    entry.reject(error);
    this.forget(entry);
  }

  private forget(entry: Entry): void {
    if (!entry.isPending) return;
    entry.isPending = false;
    if (entry.authorizerFailures > 0) this.cancelRetry(entry);
    this.unlink(entry);
    this.pendingBytes -= entry.size;
    if (entry.link && entry.link === this.connection.link) this.window.remove(entry.size);
    if (!this.first) this.onEmpty?.();
    if (this.unwritten) this.pump();
  }

  private pump(now = performance.now()): void {
    const { link } = this.connection;
    while (link?.isOpen && this.unwritten && this.window.hasRoom) {
      const entry = this.unwritten;
      this.unwritten = entry.next;
      entry.link = link;
      entry.writtenAt = now;
      this.window.add(entry.size);
      if (entry.kind === 'send') entry.sequence ||= ++this.lastSequence;
      if (entry.kind === 'transaction') link.writeTransaction(entry.frames, entry);
      else
        link.write(
          entry.frames[0] as Outgoing,
          entry,
          entry.sequence ? `${this.sequencePrefix}${entry.sequence}\n` : '',
        );
    }
  }

  private append(entry: Entry): void {
    entry.previous = this.last;
    if (this.last) this.last.next = entry;
    else this.first = entry;
    this.last = entry;
    this.unwritten ??= entry;
  }

  private unlink(entry: Entry): void {
    const { previous, next } = entry;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    if (this.unwritten === entry) this.unwritten = next;
    entry.previous = undefined;
    entry.next = undefined;
  }
}
