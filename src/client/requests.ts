import { FUNCTION, OBJECT, type Rules, wholeNumber } from './checks.ts';
import type { Connection } from './connection.ts';
import type { Delivery } from './delivery.ts';
import { ClientError, handlerFailed, reasonOf } from './errors.ts';
import type { Body, Frame, Headers } from './frames.ts';
import { uniqueId } from './ids.ts';
import type { Job } from './job.ts';
import { isDeferral, JobError } from './job-error.ts';
import { Message } from './message.ts';
import type { Withdrawable } from './outbox.ts';
import { Subscription } from './subscription.ts';
import { WORK_RULES, type WorkOptions } from './worker.ts';

export interface RequestOptions {
  /** How long to wait for the reply, in milliseconds. Default 30,000. */
  timeout?: number;
  headers?: Headers;
}

export interface RespondOptions extends WorkOptions {
  /** Which `reply-to` addresses to answer. By default only temporary ones, or a caller could borrow this client's rights. */
  mayReplyTo?: (destination: string) => boolean;
}

export const REQUEST_RULES: Rules<RequestOptions> = { timeout: wholeNumber(1), headers: OBJECT };
export const RESPOND_RULES: Rules<RespondOptions> = { ...WORK_RULES, mayReplyTo: FUNCTION };

/** What it returns, or resolves to, is the body of the reply. */
export type Responder = (request: Job) => unknown;

interface Call extends Withdrawable {
  /** Once the broker has the request, its reply can only come to the link of that moment. */
  isConfirmed: boolean;
  settle(result: Message | Error): void;
}

const FAILURE_HEADER = 'request-failed';

/** The temporary queue that this client's replies come to, and the requests that wait for one. */
export class Replies extends Subscription {
  /** Not a Map, which when it changes this often keeps old entries alive, and doubles the cost of garbage collection. */
  private readonly calls: Record<string, Call> = Object.create(null);

  constructor(connection: Connection) {
    super(connection, '/temp-queue/replies', {});
    // A refusal reaches the requests through `closed`.
    this.start().catch(() => {});
  }

  get isUsable(): boolean {
    return !this.isStopped;
  }

  /** `send` is to send the request with these headers. */
  call(timeout: number, send: (headers: Headers, caller: Withdrawable) => Promise<void>): Promise<Message> {
    const id = uniqueId();
    return new Promise((resolve, reject) => {
      const late = (): void => call.settle(new ClientError('timeout', `No reply came within ${timeout} ms.`));
      const timer = setTimeout(late, timeout);
      const call: Call = {
        isConfirmed: false,
        settle: (result) => {
          clearTimeout(timer);
          delete this.calls[id];
          if (result instanceof Message) return resolve(result);
          call.withdraw?.(result);
          reject(result);
        },
      };
      this.calls[id] = call;
      send({ 'reply-to': this.destination, 'correlation-id': id }, call).then(() => {
        call.isConfirmed = true;
        if (!this.connection.link) call.settle(replyLost());
      }, call.settle);
    });
  }

  override offline(error: ClientError): void {
    super.offline(error);
    if (this.connection.ending) return;
    for (const call of Object.values(this.calls)) if (call.isConfirmed) call.settle(replyLost());
  }

  override closed(error: ClientError): void {
    super.closed(error);
    for (const call of Object.values(this.calls)) call.settle(error);
  }

  protected ownHeaders(): Headers {
    return { ack: 'auto' };
  }

  protected receive(frame: Frame): void {
    const failure = frame.header(FAILURE_HEADER);
    const call = this.calls[frame.header('correlation-id') as string];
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
    const { frame } = job;
    const replyTo = frame.header('reply-to');
    if (replyTo === undefined || !mayReplyTo(replyTo)) {
      throw new JobError('The request has no reply-to, or one that mayReplyTo does not allow', { retry: false });
    }
    const headers = {
      'correlation-id': frame.header('correlation-id') ?? job.id,
      persistent: frame.header('persistent') === 'true',
    };
    try {
      job.send(replyTo, (await responder(job)) as Body, headers);
    } catch (thrown) {
      if (isDeferral(thrown) || job.loss) throw thrown;
      onError(handlerFailed(job.destination, thrown));
      job.dropSends();
      job.send(replyTo, undefined, { ...headers, [FAILURE_HEADER]: reasonOf(thrown) });
    }
  };
}
