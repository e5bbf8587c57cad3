import { type Acknowledgements, ackFrame } from './acknowledgements.ts';
import { ClientError, jobUnconfirmed, transactionUnconfirmed } from './errors.ts';
import { type Body, type Frame, frameOf, type Headers, type Outgoing } from './frames.ts';
import type { Job, ScheduleOptions } from './job.ts';
import { nackFrame } from './job-error.ts';
import { Message } from './message.ts';
import type { Settings } from './options.ts';
import { COMMIT, makeSend, prepareFrame, scheduleHeaders, unscheduleHeaders } from './sends.ts';

/** A job, tied to the link that it came on. If that link is gone, the broker has taken the job back. */
export class Delivery extends Message implements Job {
  /** Why it is no longer this client's, if it was lost before it was settled. */
  loss: ClientError | undefined = undefined;
  private isSettled = false;
  // Each of these is made only for a job that needs it.
  private sends: Outgoing[] | undefined = undefined;
  private aborter: AbortController | undefined = undefined;
  private touching: Promise<void> | undefined = undefined;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;
  private restartTimer: (() => void) | undefined = undefined;

  constructor(
    readonly frame: Frame,
    private readonly acks: Acknowledgements,
    private readonly settings: Settings,
  ) {
    super(frame);
  }

  get attempt(): number {
    return Number(this.frame.header('JMSXDeliveryCount'));
  }

  get redelivered(): boolean {
    return this.frame.header('redelivered') === 'true';
  }

  get signal(): AbortSignal {
    this.aborter ??= new AbortController();
    if (this.loss) this.aborter.abort(this.loss);
    return this.aborter.signal;
  }

  /** What an ACK calls it. */
  get ackId(): string {
    return this.frame.header('ack') as string;
  }

  /** Whether it is still this client's to settle. */
  get isHeld(): boolean {
    return !this.isSettled && !this.loss;
  }

  // These are arrows, so that a handler may take them out of the job.

  readonly send = (destination: string, body?: Body, headers?: Headers): void => {
    this.checkUnsettled();
    makeSend(this.settings, destination, body, headers, (frame) => {
      this.sends ??= [];
      this.sends.push(frame);
    });
  };

  readonly schedule = (key: string, destination: string, body: Body, options: ScheduleOptions): void =>
    this.send(destination, body, scheduleHeaders(key, options));

  readonly unschedule = (key: string, destination: string): void =>
    this.send(destination, undefined, unscheduleHeaders(key));

  readonly touch = async (): Promise<void> => {
    if (!this.isHeld) return;
    this.restartTimer?.();
    // One at a time, so that a handler may touch its job as often as it likes.
    this.touching ??= this.acks.link
      .request(frameOf('SEND', { destination: '/ack/touch', id: this.ackId }))
      .then((error) => {
        this.touching = undefined;
        if (error) this.settings.onError(error);
      });
    await this.touching;
  };

  readonly prepare = async (xid: string): Promise<void> => {
    const last = prepareFrame(xid);
    this.checkUnsettled();
    if (this.loss) throw this.loss;
    this.settle();
    const error = await this.transact(last, transactionUnconfirmed);
    if (error) throw error;
  };

  /** Calls `expire` once it has been neither settled nor touched for `ms`. */
  limitTo(ms: number, expire: () => void): void {
    this.restartTimer = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(expire, ms);
    };
    this.restartTimer();
  }

  lose(reason: ClientError): void {
    if (!this.isHeld) return;
    this.loss = reason;
    clearTimeout(this.timer);
    this.aborter?.abort(reason);
  }

  dropSends(): void {
    this.sends = undefined;
  }

  /** For a handler that has returned. Gives a promise for the receipt, unless `Acknowledgements` waits for that. */
  commit(): Promise<unknown> | undefined {
    const { loss } = this;
    const { onError } = this.settings;
    if (!this.settle()) {
      // A time-out was reported when it came.
      if (loss && loss.code !== 'job-timeout') onError(jobUnconfirmed(this.id, loss));
      return undefined;
    }
    if (this.sends) {
      return this.transact(COMMIT, (cause) => jobUnconfirmed(this.id, cause)).then((error) => error && onError(error));
    }
    this.acks.add(this.frame);
    return undefined;
  }

  /** For a handler that has thrown. */
  fail(thrown: unknown): Promise<unknown> | undefined {
    return this.settle() ? this.acks.link.request(nackFrame(this.ackId, thrown)) : undefined;
  }

  /** Returns whether the job was held until now. */
  private settle(): boolean {
    const { isHeld } = this;
    this.isSettled = true;
    if (this.timer) clearTimeout(this.timer);
    return isHeld;
  }

  private checkUnsettled(): void {
    if (this.isSettled) throw new ClientError('job-finished', 'The job is over. Send before its handler returns.');
  }

  /** Resolves to the reason, if the transaction was not confirmed. */
  private transact(last: Outgoing, unconfirmed: (cause: ClientError) => ClientError): Promise<ClientError | undefined> {
    // The ACK goes first: if a SEND is refused, the transaction then holds this job, and the failure is counted to it.
    const frames = [ackFrame(this.frame), ...(this.sends ?? []), last];
    return new Promise((resolve) => {
      const lost = (cause: ClientError): void => resolve(unconfirmed(cause));
      this.acks.link.writeTransaction(frames, { confirmed: () => resolve(undefined), refused: resolve, lost });
    });
  }
}
