import { type Connection, type Resumable, reconnectDelay } from './connection.ts';
import { ClientError, isUndecided } from './errors.ts';
import type { Link, Outcome } from './link.ts';
import { SendWindow } from './send-window.ts';

interface Entry extends Outcome {
  frame: Uint8Array;
  receipt: string;
  /** The link that it was last written to. */
  link?: Link;
  writtenAt: number;
  /** How often the broker could not tell whether it is allowed. */
  undecided: number;
  retry?: ReturnType<typeof setTimeout>;
  settle(error?: ClientError): void;
}

/** Frames that await a receipt. They are written in order, and again on each new link until it comes. */
export class Outbox implements Resumable {
  private readonly pending = new Set<Entry>();
  private pendingBytes = 0;
  /** Runs over `pending`, and is just past what has been written to this link. */
  private cursor = this.pending.values();
  private readonly window = new SendWindow();
  private onEmpty: (() => void) | undefined;

  constructor(private readonly connection: Connection) {
    connection.add(this);
  }

  put(frame: Uint8Array, receipt: string, timeout = this.connection.settings.sendTimeout): Promise<void> {
    const { ending, settings } = this.connection;
    if (ending) throw ending;
    if (this.pending.size > 0 && this.pendingBytes + frame.length > settings.maxPendingBytes) {
      const message = `Unconfirmed sends would pass maxPendingBytes, ${settings.maxPendingBytes}. Await some first.`;
      throw new ClientError('outbox-full', message);
    }
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        const fate = entry.link ? 'may or may not have arrived' : 'was not sent';
        entry.settle(new ClientError('timeout', `No receipt came within ${timeout} ms. The message ${fate}.`));
      }, timeout);
      const entry: Entry = {
        frame,
        receipt,
        writtenAt: 0,
        undecided: 0,
        settle: (error) => {
          clearTimeout(timer);
          clearTimeout(entry.retry);
          if (error) reject(error);
          else resolve();
          this.forget(entry);
        },
        confirmed: () => {
          this.window.answered(performance.now() - entry.writtenAt);
          entry.settle();
        },
        refused: (error) => {
          if (isUndecided(error)) {
            this.retryLater(entry, error);
            return;
          }
          if (entry.link?.isOpen) {
            this.window.answered(performance.now() - entry.writtenAt);
          } else {
            // Its neighbours may well be refused too, and each ERROR would have them all written again.
            this.window.narrowToOne();
            this.connection.excuse();
          }
          entry.settle(error);
        },
      };
      this.pending.add(entry);
      this.pendingBytes += frame.length;
      this.pump();
    });
  }

  async emptied(): Promise<void> {
    if (this.pending.size === 0) return;
    await new Promise<void>((resolve) => {
      this.onEmpty = resolve;
    });
  }

  online(): void {
    this.cursor = this.pending.values();
    this.window.reset();
    this.pump();
  }

  offline(): void {}

  closed(error: ClientError): void {
    for (const entry of this.pending) entry.settle(error);
  }

  /** The entry keeps its place in the window, so that sends do not pile up on an application that is down. */
  private retryLater(entry: Entry, error: ClientError): void {
    const { link } = entry;
    const { settings } = this.connection;
    if (!this.pending.has(entry)) return;
    if (entry.undecided++ === 0) settings.onError(error);
    const write = (): void => {
      entry.writtenAt = performance.now();
      // A link that has ended takes nothing, and the next one is given all that is pending.
      link?.write([entry.frame], entry.receipt, entry);
    };
    clearTimeout(entry.retry);
    entry.retry = setTimeout(write, reconnectDelay(entry.undecided, 1, settings.maxReconnectDelay));
  }

  private forget(entry: Entry): void {
    if (!this.pending.delete(entry)) return;
    this.pendingBytes -= entry.frame.length;
    if (entry.link && entry.link === this.connection.link) this.window.remove(entry.frame.length);
    if (this.pending.size === 0) this.onEmpty?.();
    this.pump();
  }

  private pump(): void {
    const { link } = this.connection;
    // The cursor must never be run to its end: a finished iterator does not see what is added later.
    while (link && this.window.hasRoom && this.window.frames < this.pending.size) {
      const entry = this.cursor.next().value as Entry;
      entry.link = link;
      entry.writtenAt = performance.now();
      this.window.add(entry.frame.length);
      link.write([entry.frame], entry.receipt, entry);
    }
  }
}
