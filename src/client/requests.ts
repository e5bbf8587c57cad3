import type { Connection } from './connection.ts';
import { ClientError, handlerFailed, JobError, reasonOf } from './errors.ts';
import { type Body, type Frame, type Headers, uniqueId } from './frames.ts';
import type { Delivery, Job } from './job.ts';
import { Message } from './message.ts';
import { Subscription } from './subscription.ts';
import type { WorkOptions } from './worker.ts';

export interface RequestOptions {
  /** How long to wait for the reply, in milliseconds. Default 30,000. */
  timeout?: number;
  headers?: Headers;
}

export interface RespondOptions extends WorkOptions {
  /** Which `reply-to` addresses to answer. By default only temporary ones, or a caller could borrow this client's rights. */
  mayReplyTo?: (destination: string) => boolean;
}

/** What it returns, or resolves to, is the body of the reply. */
export type Responder = (request: Job) => unknown;

interface Call {
  /** Once the broker has the request, its reply can only come to the link of that moment. */
  isConfirmed: boolean;
  settle(result: Message | Error): void;
}

const FAILURE_HEADER = 'request-failed';

/** The temporary queue that this client's replies come to, and the requests that wait for one. */
export class Replies extends Subscription {
  private readonly calls = new Map<string, Call>();

  constructor(connection: Connection) {
    super(connection, '/temp-queue/replies', {});
    // A refusal reaches the requests through `closed`.
    this.start().catch(() => {});
  }

  get isUsable(): boolean {
    return !this.isStopped;
  }

  /** `send` is to send the request with these headers. */
  call(timeout: number, send: (headers: Headers) => Promise<void>): Promise<Message> {
    const id = uniqueId();
    return new Promise((resolve, reject) => {
      const late = (): void => call.settle(new ClientError('timeout', `No reply came within ${timeout} ms.`));
      const timer = setTimeout(late, timeout);
      const call: Call = {
        isConfirmed: false,
        settle: (result) => {
          clearTimeout(timer);
          this.calls.delete(id);
          if (result instanceof Message) resolve(result);
          else reject(result);
        },
      };
      this.calls.set(id, call);
      send({ 'reply-to': this.destination, 'correlation-id': id }).then(() => {
        call.isConfirmed = true;
        if (!this.connection.link) call.settle(replyLost());
      }, call.settle);
    });
  }

  override offline(error: ClientError): void {
    super.offline(error);
    if (this.connection.ending) return;
    for (const call of this.calls.values()) if (call.isConfirmed) call.settle(replyLost());
  }

  override closed(error: ClientError): void {
    super.closed(error);
    for (const call of this.calls.values()) call.settle(error);
  }

  protected ownHeaders(): Headers {
    return { ack: 'auto' };
  }

  protected receive(frame: Frame): void {
    const failure = frame.headers[FAILURE_HEADER];
    const call = this.calls.get(frame.headers['correlation-id'] as string);
    call?.settle(failure === undefined ? new Message(frame) : new ClientError('request-failed', failure));
  }
}

function replyLost(): ClientError {
  return new ClientError(
    'connection-lost',
    'The connection ended before the reply. The request may have been handled.',
  );
}

function isTemporary(destination: string): boolean {
  return /^\/remote-temp-(queue|topic)\/[^,]+$/.test(destination);
}

/** Makes a job handler that replies with what `responder` returns, or with the reason that it throws. */
export function replying(
  responder: Responder,
  { mayReplyTo = isTemporary }: RespondOptions,
  onError: (error: ClientError) => void,
): (job: Delivery) => Promise<void> {
  return async (job) => {
    const { 'reply-to': replyTo, 'correlation-id': id = job.id } = job.headers;
    if (replyTo === undefined || !mayReplyTo(replyTo)) {
      throw new JobError('The request has no reply-to, or one that mayReplyTo does not allow', { retry: false });
    }
    const headers = { 'correlation-id': id, persistent: job.headers.persistent === 'true' };
    try {
      job.send(replyTo, (await responder(job)) as Body, headers);
    } catch (thrown) {
      onError(handlerFailed(job.destination, thrown));
      job.dropSends();
      job.send(replyTo, undefined, { ...headers, [FAILURE_HEADER]: reasonOf(thrown) });
    }
  };
}
