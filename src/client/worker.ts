import type { Connection } from './connection.ts';
import { type ClientError, checkCount, handlerFailed } from './errors.ts';
import type { Frame, Headers } from './frames.ts';
import { Delivery } from './job.ts';
import type { Link } from './link.ts';
import { type SubscribeOptions, Subscription } from './subscription.ts';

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
  retry?: RetryPolicy;
  /** On a topic, the name of a durable subscription to work from. Needs `clientId`. */
  durable?: string;
}

export interface Worker {
  /** Takes no more jobs, and resolves once those that are running are settled. */
  stop(): Promise<void>;
}

export class QueueWorker extends Subscription implements Worker {
  private readonly concurrency: number;
  private readonly terms: Headers;
  private waiting: Delivery[] = [];
  /** Counts handlers from earlier links too, so that a job and its redelivery keep to `concurrency` between them. */
  private running = 0;
  private readonly unsettled = new Set<Promise<void>>();

  constructor(
    connection: Connection,
    queue: string,
    private readonly handler: (job: Delivery) => unknown,
    options: WorkOptions,
  ) {
    super(connection, queue, options);
    this.concurrency = checkCount('concurrency', options.concurrency ?? 1);
    const policy = Object.entries(options.retry ?? {});
    this.terms = {
      ack: 'client-individual',
      'activemq.prefetchSize': checkCount('prefetch', options.prefetch ?? this.concurrency, this.concurrency),
      'activemq.subscriptionName': options.durable,
      ...Object.fromEntries(policy.map(([field, value]) => [`jms.redeliveryPolicy.${field}`, value])),
    };
  }

  override offline(error: ClientError): void {
    super.offline(error);
    this.waiting = [];
  }

  protected ownHeaders(): Headers {
    return this.terms;
  }

  protected receive(frame: Frame, link: Link): void {
    this.waiting.push(new Delivery(frame, link));
    this.startNext();
  }

  protected override async finish(): Promise<void> {
    this.waiting = [];
    // A handler that calls `stop` before its first await is not in the set yet.
    await undefined;
    await Promise.all(this.unsettled);
  }

  private startNext(): void {
    const job = this.running < this.concurrency ? this.waiting.shift() : undefined;
    if (!job) return;
    const settled: Promise<void> = this.run(job).then(() => void this.unsettled.delete(settled));
    this.unsettled.add(settled);
  }

  private async run(job: Delivery): Promise<void> {
    const { onError } = this.connection.settings;
    this.running++;
    let settling: Promise<unknown>;
    try {
      // As a promise even when it throws at once, or a long line of such jobs would overflow the stack.
      await new Promise((resolve) => resolve(this.handler(job)));
      settling = job.commit().then((error) => error && onError(error));
    } catch (thrown) {
      settling = job.fail(thrown);
      onError(handlerFailed(`${this.destination} (message ${job.id}, attempt ${job.attempt})`, thrown));
    }
    // The next job need not wait for the receipt: frames take effect in order.
    this.running--;
    this.startNext();
    await settling;
  }
}
