// The kinds of worst that one logged-in page can do, given the right to read the news and to write feedback.
import { setTimeout as sleep } from 'node:timers/promises';
import { times } from '../harness/target.ts';
import { Connection, Refusal } from '../stomp/connection.ts';
import type { Headers } from '../stomp/frame.ts';
import type { Endpoint } from '../stomp/wire.ts';

const NEWS = '/topic/news.>';
const FEEDBACK = '/queue/feedback';
// The default quota.
const SUBSCRIPTIONS = 1000;
const DURABLE_SUBSCRIPTIONS = 10;
const MESSAGE_BYTES = 1024 * 1024;

const LARGE_BODY = 'x'.repeat(MESSAGE_BYTES - 1024);
const HEART_BEATS = '\n'.repeat(64 * 1024);
const FLOOD_PAUSE_MS = 5;
// No index helps with it, and every term must be tried, since none matches.
const LONG_CONDITION = Array.from({ length: 450 }, (_, n) => `JMSMessageID LIKE '%x${n}_y'`).join(' OR ');
// As many terms as fit in limits.maxSelectorBytes, each for another header.
const MANY_HEADERS = Array.from({ length: 2000 }, (_, n) => `h${n.toString(36)}`).join(' OR ');

/** One user's connections, and a count of what the broker made of them. */
export class Visitor {
  acts = 0;
  refusals = 0;
  private serial = 0;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly login: Headers,
  ) {}

  /** A refusal does not close this connection, so it can stay at the edge of its quota. */
  connect(): Promise<Connection> {
    return Connection.open(this.endpoint, { ...this.login, 'client-id': 'page', refusals: 'receipt' });
  }

  async request(connection: Connection, command: string, headers: Headers, body = ''): Promise<void> {
    const receipt = await connection.request(command, headers, body);
    if (receipt.header('refused')) this.refusals++;
    else this.acts++;
  }

  longSelector(): string {
    return `${LONG_CONDITION} OR n = ${this.serial++}`;
  }

  /** Keeps `count` connections busy with `act`, each up to `atOnce` times at once, and replaces those that end. */
  repeat(count: number, atOnce: number, act: (connection: Connection, lane: number) => Promise<unknown>): void {
    void times(count, async (index) => {
      for (;;) {
        const busy = async (connection: Connection, lane: number): Promise<void> => {
          for (;;) await act(connection, index * atOnce + lane);
        };
        await this.connect()
          .then((connection) => times(atOnce, (lane) => busy(connection, lane)))
          .catch((reason) => {
            if (reason instanceof Refusal) this.refusals++;
          });
      }
    });
  }

  /** Makes as many of these subscriptions as the quota allows, and keeps them. */
  async hold(count: number, headers: (id: number) => Headers): Promise<Connection> {
    const connection = await this.connect();
    // It stops at the first refusal, since a refused frame waits for the quota's rates like any other.
    for (let id = 0; id < count && this.refusals === 0; id++) {
      await this.request(connection, 'SUBSCRIBE', { id, ...headers(id) });
    }
    return connection;
  }

  /** Writes what has no answer, as fast as the socket takes it. */
  flood(write: (connection: Connection) => void): void {
    this.repeat(10, 1, async (connection) => {
      const { socket } = connection.wire;
      if (socket.destroyed) throw await connection.ended;
      if (socket.writableLength === 0) {
        write(connection);
        this.acts++;
      }
      await sleep(FLOOD_PAUSE_MS);
    });
  }

  /** Makes and ends a subscription, over and over. */
  churn(count: number, atOnce: number, headers: (id: number) => Headers): void {
    this.repeat(count, atOnce, async (connection, id) => {
      const subscription = { id, ...headers(id) };
      await this.request(connection, 'SUBSCRIBE', subscription);
      await this.request(connection, 'UNSUBSCRIBE', { ...subscription, selector: undefined });
    });
  }
}

const durable = (id: number): Headers => ({ destination: NEWS, 'activemq.subscriptionName': id });

/** Each returns once it is under way, and goes on until the process ends. */
export const EXCESSES: Record<string, (visitor: Visitor) => unknown> = {
  'selector-churn': (visitor) => visitor.churn(4, 10, () => ({ destination: NEWS, selector: visitor.longSelector() })),
  'long-selectors': (visitor) =>
    visitor.hold(SUBSCRIPTIONS, () => ({ destination: NEWS, selector: visitor.longSelector() })),
  'many-headers': (visitor) =>
    visitor.hold(SUBSCRIPTIONS, (id) => ({ destination: NEWS, selector: `${MANY_HEADERS} OR n = ${id}` })),
  copies: (visitor) => visitor.hold(SUBSCRIPTIONS, () => ({ destination: NEWS })),
  'stalled-reader': async (visitor) =>
    (await visitor.hold(SUBSCRIPTIONS, () => ({ destination: NEWS }))).wire.socket.pause(),
  wildcards: async (visitor) => {
    await visitor.hold(Math.floor(SUBSCRIPTIONS / 3), (id) => ({ destination: `/user/queue/mail.${id}` }));
    visitor.churn(2, 1, () => ({ destination: '/user/queue/mail.>' }));
  },
  durables: async (visitor) => (await visitor.hold(DURABLE_SUBSCRIPTIONS, durable)).close(),
  'durable-churn': (visitor) => visitor.churn(1, DURABLE_SUBSCRIPTIONS, durable),
  'large-frames': (visitor) =>
    visitor.repeat(4, 1, (connection) => visitor.request(connection, 'SEND', { destination: FEEDBACK }, LARGE_BODY)),
  'small-frames': (visitor) =>
    visitor.repeat(50, 20, (connection) => visitor.request(connection, 'SEND', { destination: FEEDBACK }, 'x')),
  reconnects: (visitor) =>
    visitor.repeat(50, 1, async (connection) => {
      // The second request fails on the closed connection, which is then replaced.
      await visitor.request(connection, 'DISCONNECT', {});
      connection.drop();
    }),
  'heart-beats': (visitor) => visitor.flood(({ wire }) => wire.write(HEART_BEATS)),
  pings: (visitor) =>
    visitor.flood(({ wire }) => {
      for (let ping = 0; ping < 1000; ping++) wire.ping();
    }),
};
