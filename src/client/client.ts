import { check, checkOptions, FUNCTION, NAME, wholeNumber } from './checks.ts';
import { Connection } from './connection.ts';
import { type ClientError, closedError } from './errors.ts';
import { type Body, frameOf, type Headers } from './frames.ts';
import { uniqueId } from './ids.ts';
import type { Job, ScheduleOptions, Transaction } from './job.ts';
import { LISTEN_RULES, type Listener, type ListenOptions, TopicListener } from './listener.ts';
import type { Message } from './message.ts';
import { type ConnectOptions, type Status, settingsOf } from './options.ts';
import { Outbox, type Withdrawable } from './outbox.ts';
import { type Presence, PresenceWatcher, type Watcher } from './presence.ts';
import {
  REQUEST_RULES,
  RESPOND_RULES,
  Replies,
  type RequestOptions,
  type Responder,
  type RespondOptions,
  replying,
} from './requests.ts';
import { makeSend, scheduleHeaders, unscheduleHeaders } from './sends.ts';
import { isTopic, Subscription } from './subscription.ts';
import {
  BufferedTransaction,
  type DecideOptions,
  type Decision,
  type DecisionOutcome,
  decisionFrame,
  type Prepared,
  PreparedReader,
} from './transaction.ts';
import { QueueWorker, WORK_RULES, type Worker, type WorkOptions } from './worker.ts';

/** How long `close` waits for the receipt of its DISCONNECT once its own time is up. */
const DISCONNECT_MS = 1000;

/** Resolves once a broker has accepted the login. Given several URLs, it tries each in turn. */
export async function connect(urls: string | readonly string[], options: ConnectOptions = {}): Promise<Client> {
  const connection = new Connection(settingsOf(urls, options));
  const client = new Client(connection);
  await connection.opened;
  return client;
}

export class Client {
  private readonly outbox: Outbox;
  private replies: Replies | undefined;
  private closing: Promise<void> | undefined;

  constructor(private readonly connection: Connection) {
    this.outbox = new Outbox(connection);
  }

  get status(): Status {
    return this.connection.status;
  }

  /** Resolves once the broker has the message on disk. Sends keep their order, and need not wait for each other. */
  send(destination: string, body?: Body, headers?: Headers): Promise<void> {
    return this.post(destination, body, headers);
  }

  /** Sends later, or at each match of a cron. It replaces the schedule that has this key on that destination. */
  async schedule(key: string, destination: string, body: Body, options: ScheduleOptions): Promise<void> {
    await this.post(destination, body, scheduleHeaders(key, options));
  }

  /** Cancels the schedule that has this key on that destination, if there is one. */
  async unschedule(key: string, destination: string): Promise<void> {
    await this.post(destination, undefined, unscheduleHeaders(key));
  }

  /** Gathers sends that are to take effect together. */
  begin(): Transaction {
    return new BufferedTransaction(this.connection.settings, this.outbox);
  }

  /** Commits or rolls back a prepared transaction, and resolves to what became of it, which an earlier call may have decided. */
  async decide(xid: string, decision: Decision, options: DecideOptions = {}): Promise<DecisionOutcome> {
    const receipt = await this.outbox.repeat(decisionFrame(xid, decision, options));
    return receipt.header('outcome') as DecisionOutcome;
  }

  /** This user's transactions that are prepared and not yet decided. */
  prepared(): Promise<Prepared> {
    return new PreparedReader(this.connection).read();
  }

  /** Runs `handler` for each job. Its return commits the job with all that it gave to `job.send`; a throw fails it. */
  work(queue: string, handler: (job: Job) => unknown, options: WorkOptions = {}): Promise<Worker> {
    return this.subscribe(queue, handler, () => {
      checkOptions('work', options, WORK_RULES);
      return new QueueWorker(this.connection, queue, handler, options);
    });
  }

  /** Calls `handler` with each message on a topic, and goes on from the last one after a reconnect. */
  listen(topic: string, handler: (message: Message) => unknown, options: ListenOptions = {}): Promise<Listener> {
    return this.subscribe(topic, handler, () => {
      if (isTopic(topic)) {
        checkOptions('listen', options, LISTEN_RULES);
        return new TopicListener(this.connection, topic, handler, options);
      }
      const call = `${topic} is not a topic and has no history, so listen`;
      checkOptions<WorkOptions & Pick<ListenOptions, 'onGap'>>(call, options, { ...WORK_RULES, onGap: FUNCTION });
      // A queue keeps the place itself, so long as nothing is acknowledged before it has been handled.
      return Object.assign(new QueueWorker(this.connection, topic, handler, options), { position: undefined });
    });
  }

  /** Calls `handler` with who is subscribed to a topic: at first, and after each change. */
  presence(topic: string, handler: (presence: Presence) => unknown): Promise<Watcher> {
    return this.subscribe(topic, handler, () => new PresenceWatcher(this.connection, topic, handler));
  }

  /** Calls the `token` function now, as when the user has gained a right. Resolves once the new token is in force. */
  renewToken(): Promise<void> {
    return this.connection.renewToken();
  }

  /** Sends a request, and resolves to its reply. */
  async request(destination: string, body?: Body, options: RequestOptions = {}): Promise<Message> {
    checkOptions('request', options, REQUEST_RULES);
    const { timeout = 30_000 } = options;
    if (!this.replies?.isUsable) this.replies = new Replies(this.connection);
    // A request that no one waits for any more should be neither handled nor kept as a dead letter.
    const shortLived = { persistent: false, expiration: timeout };
    return this.replies.call(timeout, (address, call) =>
      this.post(destination, body, { ...shortLived, ...options.headers, ...address }, call),
    );
  }

  /** Like `work`, and replies to each request with what `responder` returns or throws. */
  respond(queue: string, responder: Responder, options: RespondOptions = {}): Promise<Worker> {
    return this.subscribe(queue, responder, () => {
      checkOptions('respond', options, RESPOND_RULES);
      const handler = replying(responder, options, this.connection.settings.onError);
      return new QueueWorker(this.connection, queue, handler, options);
    });
  }

  /** Deletes a durable subscription of this user and `clientId`, with all that waits in it. */
  async deleteDurable(name: string): Promise<void> {
    check('The name', name, NAME);
    await this.outbox.repeat(frameOf('UNSUBSCRIBE', { id: uniqueId(), 'activemq.subscriptionName': name }));
  }

  /** Gives `onError` an error that has no promise to reject. It is for code that builds on the client. */
  reportError(error: ClientError): void {
    this.connection.settings.onError(error);
  }

  /** Lets running jobs and pending sends finish, for at most `timeout` milliseconds, and disconnects. */
  async close(options: { timeout?: number } = {}): Promise<void> {
    checkOptions('close', options, { timeout: wholeNumber(0) });
    this.closing ??= this.shutDown(options.timeout ?? 10_000);
    await this.closing;
  }

  /** It is not `async`, which would cost each send two more promises. */
  private post(destination: string, body: Body, headers?: Headers, caller?: Withdrawable): Promise<void> {
    try {
      return makeSend(this.connection.settings, destination, body, headers, (frame) => this.outbox.send(frame, caller));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private async subscribe<Made extends Subscription>(
    destination: string,
    handler: unknown,
    make: () => Made,
  ): Promise<Made> {
    if (this.closing) throw closedError();
    check('The destination', destination, NAME);
    check('The handler', handler, FUNCTION);
    const subscription = make();
    await subscription.start();
    return subscription;
  }

  private async shutDown(timeout: number): Promise<void> {
    const deadline = performance.now() + timeout;
    await within(timeout, this.drain());
    for (const part of this.connection.listParts()) if (part instanceof QueueWorker) part.loseAll(closedError());
    // Also when time is up: the broker counts a lost connection as a failure of the job that is running.
    const disconnected = this.connection.link?.request(frameOf('DISCONNECT', {}));
    await within(Math.max(deadline - performance.now(), DISCONNECT_MS), disconnected);
    this.connection.close(closedError());
  }

  private async drain(): Promise<void> {
    // Replies and lists stay open, since a running job may be waiting for one.
    const consumers = this.connection
      .listParts()
      .filter((part) => part !== this.replies && !(part instanceof PreparedReader));
    await Promise.all(consumers.map((part) => part instanceof Subscription && part.stop()));
    await this.outbox.emptied();
  }
}

/** Waits for `work`, but for no longer than `ms`. */
async function within(ms: number, work: Promise<unknown> | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const outOfTime = new Promise((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  await Promise.race([work, outOfTime]);
  clearTimeout(timer);
}
