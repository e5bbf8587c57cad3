import { Connection } from './connection.ts';
import { ClientError, checkCount } from './errors.ts';
import { type Body, encodeFrame, encodeSend, type Headers, uniqueId } from './frames.ts';
import type { Job } from './job.ts';
import { type Listener, type ListenOptions, TopicListener } from './listener.ts';
import type { Message } from './message.ts';
import { type ConnectOptions, type Status, settingsOf } from './options.ts';
import { Outbox } from './outbox.ts';
import { type Presence, PresenceWatcher, type Watcher } from './presence.ts';
import { Replies, type RequestOptions, type Responder, type RespondOptions, replying } from './requests.ts';
import { Subscription } from './subscription.ts';
import { QueueWorker, type Worker, type WorkOptions } from './worker.ts';

const TOPIC = /^\s*\/(user\/|temp-)?topic\//;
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
  send(destination: string, body?: Body, headers: Headers = {}): Promise<void> {
    return this.post(destination, body, headers);
  }

  /** Runs `handler` for each job. Its return commits the job with all that it gave to `job.send`; a throw fails it. */
  work(queue: string, handler: (job: Job) => unknown, options: WorkOptions = {}): Promise<Worker> {
    return this.subscribe(() => new QueueWorker(this.connection, queue, handler, options));
  }

  /** Calls `handler` with each message on a topic, and goes on from the last one after a reconnect. */
  listen(topic: string, handler: (message: Message) => unknown, options: ListenOptions = {}): Promise<Listener> {
    return this.subscribe(() => {
      if (topic.split(',').every((part) => TOPIC.test(part))) {
        return new TopicListener(this.connection, topic, handler, options);
      }
      if (options.since !== undefined || options.retroactive) {
        throw new ClientError(
          'bad-option',
          `${topic} is not a topic, so it has no history. Leave out since and retroactive.`,
        );
      }
      // A queue keeps the place itself, so long as nothing is acknowledged before it has been handled.
      return Object.assign(new QueueWorker(this.connection, topic, handler, options), { position: undefined });
    });
  }

  /** Calls `handler` with who is subscribed to a topic: at first, and after each change. */
  presence(topic: string, handler: (presence: Presence) => unknown): Promise<Watcher> {
    return this.subscribe(() => new PresenceWatcher(this.connection, topic, handler));
  }

  /** Calls the `token` function now, as when the user has gained a right. Resolves once the new token is in force. */
  renewToken(): Promise<void> {
    return this.connection.renewToken();
  }

  /** Sends a request, and resolves to its reply. */
  async request(destination: string, body?: Body, options: RequestOptions = {}): Promise<Message> {
    const timeout = checkCount('timeout', options.timeout ?? 30_000);
    if (!this.replies?.isUsable) this.replies = new Replies(this.connection);
    // A request that no one waits for any more should be neither handled nor kept as a dead letter.
    const fleeting = { persistent: false, expiration: timeout };
    return this.replies.call(timeout, (address) =>
      this.post(destination, body, { ...fleeting, ...options.headers, ...address }, timeout),
    );
  }

  /** Like `work`, and replies to each request with what `responder` returns or throws. */
  respond(queue: string, responder: Responder, options: RespondOptions = {}): Promise<Worker> {
    const handler = replying(responder, options, this.connection.settings.onError);
    return this.subscribe(() => new QueueWorker(this.connection, queue, handler, options));
  }

  /** Deletes a durable subscription of this user and `clientId`, with all that waits in it. */
  async deleteDurable(name: string): Promise<void> {
    const receipt = uniqueId();
    const headers = { id: receipt, 'activemq.subscriptionName': name, receipt };
    await this.outbox.put(encodeFrame('UNSUBSCRIBE', headers), receipt);
  }

  /** Lets running jobs and pending sends finish, for at most `timeout` milliseconds, and disconnects. */
  async close({ timeout = 10_000 }: { timeout?: number } = {}): Promise<void> {
    this.closing ??= this.shutDown(checkCount('timeout', timeout, 0));
    await this.closing;
  }

  private async post(destination: string, body: Body, headers: Headers, timeout?: number): Promise<void> {
    const receipt = uniqueId();
    // The key is what makes it safe to send again when a receipt is lost.
    const key = headers['idempotency-key'] ?? headers._AMQ_DUPL_ID ?? receipt;
    const frame = encodeSend(destination, body, headers, { receipt, 'idempotency-key': key });
    await this.outbox.put(frame, receipt, timeout);
  }

  private async subscribe<Made extends Subscription>(make: () => Made): Promise<Made> {
    if (this.closing) throw closedError();
    const subscription = make();
    await subscription.start();
    return subscription;
  }

  private async shutDown(timeout: number): Promise<void> {
    const deadline = performance.now() + timeout;
    await within(timeout, this.drain());
    // Also when time is up: the broker counts a lost connection as a failure of the job that is running.
    const disconnected = this.connection.link?.tell('DISCONNECT', {});
    await within(Math.max(deadline - performance.now(), DISCONNECT_MS), disconnected);
    this.connection.close(closedError());
  }

  private async drain(): Promise<void> {
    // Replies stay open, since a running job may be waiting for one.
    const consumers = this.connection.listParts().filter((part) => part !== this.replies);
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

function closedError(): ClientError {
  return new ClientError('closed', 'The client has been closed.');
}
