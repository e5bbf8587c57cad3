import { type Connection, type Resumable, reconnectDelay } from './connection.ts';
import { type ClientError, handlerFailed, isUndecided } from './errors.ts';
import { encodeFrame, type Frame, type Headers, uniqueId } from './frames.ts';
import type { Link } from './link.ts';

export interface SubscribeOptions {
  /** A JMS selector, such as `region = 'EU'`. */
  selector?: string;
  /** Further headers for SUBSCRIBE. */
  headers?: Headers;
}

/** A SUBSCRIBE that is repeated on every link, until it is stopped or refused. */
export abstract class Subscription implements Resumable {
  protected isStopped = false;
  private readonly id = uniqueId();
  private link: Link | undefined;
  private first: { resolve(): void; reject(error: ClientError): void } | undefined;
  private retry: ReturnType<typeof setTimeout> | undefined;
  private stopping: Promise<void> | undefined;

  constructor(
    protected readonly connection: Connection,
    protected readonly destination: string,
    private readonly options: SubscribeOptions,
  ) {}

  protected abstract ownHeaders(): Headers;
  protected abstract receive(frame: Frame, link: Link): void;
  protected subscribed(_receipt: Frame['headers']): void {}
  protected async finish(): Promise<void> {}

  /** Resolves once the broker has taken the subscription. */
  start(): Promise<void> {
    return new Promise((resolve, reject) => {
      // A header that cannot be sent is the caller's to hear of now, even while there is no link.
      this.encode('');
      this.first = { resolve, reject };
      this.connection.add(this);
    });
  }

  stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.retry);
    this.first?.resolve();
    // UNSUBSCRIBE gives back all that is unacknowledged, so it has to come after the jobs that are running.
    this.stopping ??= this.finish().then(async () => {
      await this.link?.tell('UNSUBSCRIBE', { id: this.id });
      this.link?.receivers.delete(this.id);
      this.connection.remove(this);
    });
    return this.stopping;
  }

  online(link: Link, failures = 0): void {
    if (this.isStopped) return;
    this.link = link;
    link.receivers.set(this.id, (frame) => this.isStopped || this.receive(frame, link));
    const receipt = uniqueId();
    link.write([this.encode(receipt)], receipt, {
      confirmed: (headers) => {
        this.subscribed(headers);
        this.first?.resolve();
        this.first = undefined;
      },
      refused: (error) => {
        link.receivers.delete(this.id);
        this.link = undefined;
        if (isUndecided(error)) {
          this.connection.settings.onError(error);
          this.retryLater(link, failures + 1);
          return;
        }
        if (!link.isOpen) this.connection.excuse();
        if (!this.first) this.connection.settings.onError(error);
        this.closed(error);
        void this.stop();
      },
    });
  }

  offline(_error: ClientError): void {
    clearTimeout(this.retry);
    this.link = undefined;
  }

  closed(error: ClientError): void {
    this.isStopped = true;
    this.first?.reject(error);
  }

  /** Runs the user's code, and reports what it throws. */
  protected async runHandler(callback: () => unknown): Promise<void> {
    try {
      await callback();
    } catch (thrown) {
      this.connection.settings.onError(handlerFailed(this.destination, thrown));
    }
  }

  private retryLater(link: Link, failures: number): void {
    if (this.isStopped) return;
    const delay = reconnectDelay(failures, 1, this.connection.settings.maxReconnectDelay);
    this.retry = setTimeout(() => this.online(link, failures), delay);
  }

  private encode(receipt: string): Uint8Array {
    const { id, destination, options } = this;
    const chosen = { selector: options.selector, ...options.headers };
    const own = Object.entries(this.ownHeaders()).filter(([, value]) => value !== undefined);
    return encodeFrame('SUBSCRIBE', { ...chosen, ...Object.fromEntries(own), id, destination, receipt });
  }
}
