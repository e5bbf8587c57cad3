import { reconnectDelay } from './backoff.ts';
import { OBJECT, type Rules, TEXT } from './checks.ts';
import type { Connection, Resumable } from './connection.ts';
import { type ClientError, handlerFailed, isAuthorizerDown, isShortage } from './errors.ts';
import { type Frame, frameOf, type Headers, type Outgoing } from './frames.ts';
import type { Link } from './link.ts';

export interface SubscribeOptions {
  /** A JMS selector, such as `region = 'EU'`. */
  selector?: string;
  /** Further headers for SUBSCRIBE. */
  headers?: Headers;
}

export const SUBSCRIBE_RULES: Rules<SubscribeOptions> = { selector: TEXT, headers: OBJECT };

let lastId = 0;

/** A SUBSCRIBE that is repeated on every link, until it is stopped or refused. */
export abstract class Subscription implements Resumable {
  protected isStopped = false;
  /** The SUBSCRIBE that is in force. Each has a new id, so a message for an earlier one is never taken for its own. */
  private current: { link: Link; id: string } | undefined;
  private first: { resolve(): void; reject(error: ClientError): void } | undefined;
  private retry: ReturnType<typeof setTimeout> | undefined;
  private stopping: Promise<void> | undefined;

  constructor(
    protected readonly connection: Connection,
    protected readonly destination: string,
    private readonly options: SubscribeOptions,
  ) {}

  protected abstract ownHeaders(): Headers;
  /** It is also called between `stop` and the end of `finish`. */
  protected abstract receive(frame: Frame, link: Link): void;
  protected subscribed(_receipt: Frame): void {}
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
      await this.unsubscribe();
      this.connection.remove(this);
    });
    return this.stopping;
  }

  online(link: Link, failures = 0): void {
    if (this.isStopped) return;
    const id = String(++lastId);
    this.current = { link, id };
    link.receivers.set(id, (frame) => this.receive(frame, link));
    link.write(this.encode(id), {
      confirmed: (receipt) => {
        this.subscribed(receipt);
        this.first?.resolve();
        this.first = undefined;
      },
      refused: (error) => {
        link.receivers.delete(id);
        this.current = undefined;
        // After a reconnect, the room may be taken by this client's old connection, which the broker has yet to close.
        if (isAuthorizerDown(error) || (isShortage(error) && !this.first)) {
          this.connection.settings.onError(error);
          this.retryLater(link, failures + 1);
          return;
        }
        if (!link.isOpen) this.connection.reconnectAtOnce();
        if (!this.first) this.connection.settings.onError(error);
        this.closed(error);
        void this.stop();
      },
    });
  }

  offline(_error: ClientError): void {
    clearTimeout(this.retry);
    this.current = undefined;
  }

  closed(error: ClientError): void {
    this.isStopped = true;
    this.first?.reject(error);
  }

  /** Ends the SUBSCRIBE that is in force, if one is. `online` makes another. */
  protected async unsubscribe(): Promise<void> {
    if (!this.current) return;
    const { link, id } = this.current;
    this.current = undefined;
    link.receivers.delete(id);
    await link.request(frameOf('UNSUBSCRIBE', { id }));
  }

  /** Runs the user's code, and reports what it throws or rejects with. */
  protected runHandler<Argument>(handler: (argument: Argument) => unknown, argument: Argument): void {
    try {
      const result = handler(argument);
      if (isThenable(result)) result.then(undefined, this.report);
    } catch (thrown) {
      this.report(thrown);
    }
  }

  private readonly report = (thrown: unknown): void => {
    this.connection.settings.onError(handlerFailed(this.destination, thrown));
  };

  private retryLater(link: Link, failures: number): void {
    if (this.isStopped) return;
    const delay = reconnectDelay(failures, 1, this.connection.settings.maxReconnectDelay);
    this.retry = setTimeout(() => this.online(link, failures), delay);
  }

  private encode(id: string): Outgoing {
    const { destination, options } = this;
    const chosen = { selector: options.selector, ...options.headers };
    const own = Object.entries(this.ownHeaders()).filter(([, value]) => value !== undefined);
    return frameOf('SUBSCRIBE', { ...chosen, ...Object.fromEntries(own), id, destination, receipt: undefined });
  }
}

/** Whether every name in `destination` is a topic's. */
export function isTopic(destination: string): boolean {
  return destination.split(',').every((part) => /^\s*\/(user\/|temp-)?topic\//.test(part));
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
