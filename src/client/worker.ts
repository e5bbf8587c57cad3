import { Acknowledgements } from './acknowledgements.ts';
import { check, checkOptions, FLAG, NAME, NUMBER, OBJECT, type Rules, wholeNumber } from './checks.ts';
import type { Connection } from './connection.ts';
import { Delivery } from './delivery.ts';
import { ClientError, handlerFailed } from './errors.ts';
import { type Frame, frameOf, type Headers } from './frames.ts';
import { withAroundJob } from './hooks.ts';
import { isDeferral } from './job-error.ts';
import type { Link } from './link.ts';
import { isThenable, isTopic, SUBSCRIBE_RULES, type SubscribeOptions, Subscription } from './subscription.ts';

/** The broker's redelivery policy, which it enforces. What is left out comes from its config. */
export interface RetryPolicy {
  maximumRedeliveries?: number;
  initialRedeliveryDelay?: number;
  redeliveryDelay?: number;
  useExponentialBackOff?: boolean;
  backOffMultiplier?: number;
  maximumRedeliveryDelay?: number;
  useCollisionAvoidance?: boolean;
  collisionAvoidanceFactor?: number;
}

export interface WorkOptions extends SubscribeOptions {
  /** The most handlers that run at once. Default 1. */
  concurrency?: number;
  /** The most jobs held, running or waiting. More is quicker for short jobs, and less fair. Default `concurrency`. */
  prefetch?: number;
  /** A job that is neither finished nor touched for this long fails, and its `signal` is aborted. */
  timeout?: number;
  retry?: RetryPolicy;
  /** On a topic, the name of a durable subscription to work from. Needs `clientId`. */
  durable?: string;
}

export interface Worker {
  /** Takes no more jobs, and resolves once those that are running are settled. */
  stop(): Promise<void>;
}

export const WORK_RULES: Rules<WorkOptions> = {
  concurrency: wholeNumber(1),
  prefetch: wholeNumber(1),
  timeout: wholeNumber(1),
  retry: OBJECT,
  durable: NAME,
  ...SUBSCRIBE_RULES,
};

const RETRY_RULES: Rules<RetryPolicy> = {
  maximumRedeliveries: wholeNumber(-1, Number.MAX_SAFE_INTEGER),
  initialRedeliveryDelay: wholeNumber(0, Number.MAX_SAFE_INTEGER),
  redeliveryDelay: wholeNumber(0, Number.MAX_SAFE_INTEGER),
  useExponentialBackOff: FLAG,
  backOffMultiplier: NUMBER,
  maximumRedeliveryDelay: wholeNumber(-1, Number.MAX_SAFE_INTEGER),
  useCollisionAvoidance: FLAG,
  collisionAvoidanceFactor: NUMBER,
};

export class QueueWorker extends Subscription implements Worker {
  private readonly handler: (job: Delivery) => unknown;
  private readonly concurrency: number;
  private readonly timeout: number | undefined;
  private readonly subscribeHeaders: Headers;
  /** Whether the broker keeps messages for it while it is not subscribed. */
  private readonly mayPause: boolean;
  private acks: Acknowledgements | undefined;
  private waiting: Delivery[] = [];
  /** A lost job stays here until its handler ends, so that it and its redelivery together keep to `concurrency`. */
  private readonly running: Delivery[] = [];
  /** How many commits and NACKs await their receipts. */
  private settling = 0;
  /** Whether the broker is known to time its deliveries. */
  private isTimed: boolean;
  /** The `ack` of each job that it has timed out itself, for as long as the broker may send a notice of it too. */
  private readonly expiring = new Set<string>();
  private pausedOn: Link | undefined;
  private onProgress: (() => void) | undefined;

  constructor(connection: Connection, queue: string, handler: (job: Delivery) => unknown, options: WorkOptions) {
    super(connection, queue, options);
    const { concurrency = 1, prefetch = concurrency, timeout, retry = {}, durable } = options;
    const { aroundJob } = connection.settings;
    check('prefetch', prefetch, wholeNumber(concurrency));
    checkOptions('retry', retry, RETRY_RULES);
    this.handler = aroundJob ? withAroundJob(aroundJob, handler) : handler;
    this.concurrency = concurrency;
    this.timeout = timeout;
    this.isTimed = timeout !== undefined;
    this.mayPause = durable !== undefined || !queue.split(',').some(isTopic);
    this.subscribeHeaders = {
      ack: 'client-individual',
      'activemq.prefetchSize': prefetch,
      'activemq.subscriptionName': durable,
      // The broker times only the oldest delivery, but it can take a job back from a process that is frozen.
      'ack-timeout': timeout,
      'timeout-notices': true,
      ...Object.fromEntries(Object.entries(retry).map(([field, value]) => [`jms.redeliveryPolicy.${field}`, value])),
    };
  }

  override offline(error: ClientError): void {
    super.offline(error);
    this.pausedOn = undefined;
    this.loseAll(error);
    void this.acks?.confirm();
  }

  /** The broker has taken back every job, or is about to. */
  loseAll(reason: ClientError): void {
    this.waiting = [];
    for (const job of this.running) job.lose(reason);
  }

  protected ownHeaders(): Headers {
    return this.subscribeHeaders;
  }

  protected receive(frame: Frame, link: Link): void {
    const { settings } = this.connection;
    // A producer may set any header but `ack`, so only its absence tells a notice from a job.
    if (frame.header('ack') === undefined) {
      this.noticeTimeout(frame);
    } else if (!this.isStopped) {
      if (this.acks?.link !== link) this.acks = new Acknowledgements(link, settings.onError);
      this.waiting.push(new Delivery(frame, this.acks, settings));
      this.startWaiting();
    }
  }

  protected override async finish(): Promise<void> {
    this.waiting = [];
    // A handler that calls `stop` before its first await is not among those running yet.
    await undefined;
    await new Promise<void>((resolve) => {
      this.onProgress = () => {
        // A handler that has timed out may never end.
        if (this.settling === 0 && this.running.every(({ loss }) => loss?.code === 'job-timeout')) resolve();
      };
      this.onProgress();
    });
    await this.acks?.confirm();
  }

  private startWaiting(): void {
    while (this.waiting.length > 0 && this.running.length < this.concurrency)
      this.run(this.waiting.shift() as Delivery);
    if (this.waiting.length > 0 && this.isTimed && this.mayPause && this.running.every(({ loss }) => loss))
      this.pause();
  }

  /** Every handler is busy with a lost job. Jobs that waited for one would time out without having run. */
  private pause(): void {
    this.waiting = [];
    this.pausedOn = this.connection.link;
    void this.unsubscribe();
  }

  /** A handler that returns no promise has ended before anything else can happen, so it needs no timer. */
  private run(job: Delivery): void {
    const { handler, timeout } = this;
    let result: unknown;
    try {
      result = handler(job);
    } catch (thrown) {
      this.fail(job, thrown);
      return;
    }
    if (!isThenable(result)) {
      this.awaitReceipt(job.commit());
      return;
    }
    this.running.push(job);
    if (timeout !== undefined && job.isHeld) job.limitTo(timeout, () => this.expire(job));
    Promise.resolve(result).then(
      () => {
        this.awaitReceipt(job.commit());
        this.ended(job);
      },
      (thrown: unknown) => {
        this.fail(job, thrown);
        this.ended(job);
      },
    );
  }

  private fail(job: Delivery, thrown: unknown): void {
    const { loss } = job;
    const { onError } = this.connection.settings;
    // It was settled by `prepare`, so what has failed is its commit, and that is reported as a refused commit is.
    if (!loss && !job.isHeld && thrown instanceof ClientError) {
      onError(thrown);
      return;
    }
    // Node's own functions reject with an AbortError whose cause is the signal's reason.
    const hasObeyedSignal = loss && (thrown === loss || (thrown as Error | undefined)?.cause === loss);
    this.awaitReceipt(hasObeyedSignal ? job.commit() : job.fail(thrown));
    if (hasObeyedSignal || isDeferral(thrown)) return;
    const subject = `${this.destination} (message ${job.id}, attempt ${job.attempt})`;
    onError(handlerFailed(subject, thrown));
  }

  /** The next job need not wait for the receipt: frames take effect in order. */
  private ended(job: Delivery): void {
    const { pausedOn } = this;
    this.running.splice(this.running.indexOf(job), 1);
    this.pausedOn = undefined;
    if (pausedOn) this.online(pausedOn);
    this.startWaiting();
    this.onProgress?.();
  }

  private awaitReceipt(receipt: Promise<unknown> | undefined): void {
    if (!receipt) return;
    this.settling++;
    void receipt.then(() => {
      this.settling--;
      this.onProgress?.();
    });
  }

  private noticeTimeout(notice: Frame): void {
    const ackId = notice.header('timed-out') as string;
    if (this.expiring.has(ackId)) return;
    this.isTimed = true;
    this.waiting = this.waiting.filter((job) => job.ackId !== ackId);
    // There is none if its handler has ended, and the ACK came too late.
    this.timedOut(
      notice.header('message-id'),
      this.running.find((job) => job.ackId === ackId),
    );
  }

  /** The broker ignores the NACK if its own time-out came first. */
  private expire(job: Delivery): void {
    const { ackId: id } = job;
    const reason = `The handler ran past its timeout of ${this.timeout} ms.`;
    this.expiring.add(id);
    void this.connection.link?.request(frameOf('NACK', { id, reason })).then(() => this.expiring.delete(id));
    this.timedOut(job.id, job);
  }

  private timedOut(messageId: string | undefined, job: Delivery | undefined): void {
    const limit = this.timeout ? `its timeout of ${this.timeout} ms` : "the broker's ackTimeout";
    const message = `Job ${messageId} of ${this.destination} ran past ${limit}. Raise that, or call job.touch().`;
    const error = new ClientError('job-timeout', message);
    job?.lose(error);
    this.connection.settings.onError(error);
    this.startWaiting();
    this.onProgress?.();
  }
}
