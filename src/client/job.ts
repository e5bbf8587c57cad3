import { ClientError, JobError, reasonOf } from './errors.ts';
import { type Body, encodeFrame, encodeSend, type Frame, type Headers, uniqueId } from './frames.ts';
import type { Link } from './link.ts';
import { Message } from './message.ts';

export interface Job extends Message {
  /** 1 at first, and one more after each failure. */
  readonly attempt: number;
  /** Whether a handler may have seen it before, even if `attempt` is 1. */
  readonly redelivered: boolean;
  /** Sends when the handler returns, together with the job's ACK, or not at all. */
  send(destination: string, body?: Body, headers?: Headers): void;
}

/** A job, tied to the link that it came on. If that link is gone, the broker has taken the job back. */
export class Delivery extends Message implements Job {
  private readonly transaction = uniqueId();
  private readonly sends: Uint8Array[] = [];
  private isSettled = false;

  constructor(
    frame: Frame,
    private readonly link: Link,
  ) {
    super(frame);
  }

  get attempt(): number {
    return Number(this.headers.JMSXDeliveryCount);
  }

  get redelivered(): boolean {
    return this.headers.redelivered === 'true';
  }

  readonly send = (destination: string, body?: Body, headers: Headers = {}): void => {
    if (this.isSettled) throw new ClientError('job-finished', 'The job is over. Send before its handler returns.');
    this.sends.push(encodeSend(destination, body, headers, { transaction: this.transaction }));
  };

  dropSends(): void {
    this.sends.length = 0;
  }

  /** Resolves to the reason, if the commit was not confirmed. */
  commit(): Promise<ClientError | undefined> {
    this.isSettled = true;
    const { transaction, sends } = this;
    const id = this.headers.ack;
    const receipt = transaction;
    // The ACK goes first: if a SEND is refused, the transaction then holds this job, and the failure is counted to it.
    const frames =
      sends.length === 0
        ? [encodeFrame('ACK', { id, receipt })]
        : [
            encodeFrame('BEGIN', { transaction }),
            encodeFrame('ACK', { id, transaction }),
            ...sends,
            encodeFrame('COMMIT', { transaction, receipt }),
          ];
    return new Promise((resolve) => {
      const lost = (cause: ClientError): void => {
        const message = `The connection ended before job ${this.id} was confirmed. It may be delivered again.`;
        resolve(new ClientError('job-unconfirmed', message, { cause }));
      };
      this.link.write(frames, receipt, { confirmed: () => resolve(undefined), refused: resolve, lost });
    });
  }

  fail(thrown: unknown): Promise<unknown> {
    this.isSettled = true;
    const { retry, delay } = thrown instanceof JobError ? thrown.next : {};
    return this.link.tell('NACK', {
      id: this.headers.ack,
      reason: reasonOf(thrown),
      requeue: retry === false ? false : undefined,
      delay: Number.isFinite(delay) ? Math.max(0, Math.round(delay as number)) : undefined,
    });
  }
}
