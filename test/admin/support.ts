import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { expect, onTestFinished } from 'vitest';
import { createAccess } from '../../src/access/create-access.ts';
import { Admin } from '../../src/admin/admin.ts';
import { HttpProtocol } from '../../src/admin/http-protocol.ts';
import { newBrokerIdentity } from '../../src/admin/processes.ts';
import type { Config } from '../../src/config/config.ts';
import { Handshakes } from '../../src/transports/handshakes.ts';
import { SocketBudget } from '../../src/transports/socket-budget.ts';
import { listening } from '../broker/support.ts';
import type { Fields } from '../support/client.ts';
import { World } from '../support/world.ts';

type Query = Record<string, string | number | boolean | string[] | undefined>;

export const basic = ({ name, password }: { name: string; password: string }) => ({
  Authorization: `Basic ${Buffer.from(`${name}:${password}`).toString('base64')}`,
});

/** The real HTTP port, in front of a world whose clock and disk the test drives. */
export async function operate(config: Config = {}) {
  const world = await World.open(config);
  const { clock, log } = world;
  const idleAccess = await createAccess(world.settings, clock);
  const broker = {
    state: 'serving' as 'serving' | 'standby',
    urls: { ws: undefined, tcp: undefined, http: undefined },
    identity: newBrokerIdentity(clock.now()),
    edges: [],
    clock,
    log,
    get engine() {
      return this.state === 'serving' ? world.engine : undefined;
    },
    get settings() {
      return world.settings;
    },
    get access() {
      return this.engine?.connections.context.access ?? idleAccess;
    },
  };
  const sockets = new SocketBudget(Infinity);
  const admin = new Admin(broker);
  const protocol = new HttpProtocol(broker, sockets, admin.answer);
  const server = protocol.createServer(undefined, new Handshakes(broker, false, sockets));
  const url = `http://127.0.0.1:${await listening(server)}`;
  onTestFinished(() => {
    admin.close();
    server.closeAllConnections();
  });

  /** Keeps the broker at work, with no time passing, until `answer` has come over the real socket. */
  async function served<Answer>(answer: Promise<Answer>): Promise<Answer> {
    let isDone = false;
    void Promise.allSettled([answer]).then(() => {
      isDone = true;
    });
    // A step at a time, so that no settling is left running to race with the test's own.
    while (!isDone) await world.clock.step();
    return answer;
  }

  function open(method: string, route: string, query: Query = {}, init: RequestInit = {}) {
    const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, `${one}`]));
    const path = route.startsWith('/') ? route : `/api/${route}`;
    return served(fetch(`${url}${path}?${new URLSearchParams(pairs)}`, { method, ...init }));
  }

  /** Resolves with the answer's JSON, or rejects with the problem and its `status`. */
  async function call(method: string, route: string, query?: Query, init?: RequestInit) {
    const response = await open(method, route, query, init);
    const answer = response.status === 204 ? undefined : await response.json();
    if (response.ok) return answer;
    throw Object.assign(new Error(), answer, { status: response.status });
  }

  const api = {
    url,
    open,
    served,
    get: (route: string, query?: Query, init?: RequestInit) => call('GET', route, query, init),
    post: (route: string, query?: Query, init?: RequestInit) => call('POST', route, query, init),
    delete: (route: string, query?: Query, init?: RequestInit) => call('DELETE', route, query, init),
    async pages(route: string, query: Query = {}) {
      const pages = [await api.get(route, query)];
      while (pages.at(-1).next) pages.push(await api.get(route, { ...query, after: pages.at(-1).next }));
      return pages.map(({ items }) => items);
    },
    all: async (route: string, query?: Query) => (await api.pages(route, query)).flat(),
    /** Gives a function that reads the next line. */
    async tail(query: Query, init?: RequestInit) {
      const input = Readable.fromWeb((await open('GET', 'tail', query, init)).body);
      const lines = createInterface({ input })
        .on('error', () => {})
        [Symbol.asyncIterator]();
      const next = async () => JSON.parse((await served(lines.next())).value ?? 'null');
      return Object.assign(next, { close: () => Promise.allSettled([once(input.destroy(), 'close')]) });
    },
  };
  return { world, broker, api };
}

/** Makes a dead letter of each body. */
export async function bury(world: World, queue: string, texts: string[], reason = 'no stock', fields: Fields = {}) {
  await world.send(queue, texts, fields);
  const worker = await world.consumer(queue, { ack: 'client', 'activemq.prefetchSize': texts.length });
  await worker.nack((await worker.receiveMany(texts.length)).at(-1), { requeue: false, reason });
  await worker.disconnect();
}

export const pick = (field: string, items: Record<string, unknown>[]) => items.map((item) => item[field]);

/** For `rejects.toMatchObject`. */
export const problem = (status: number, code: string, words = '') => ({
  status,
  code,
  message: expect.stringContaining(words),
});

/** As the OpenAPI document has them: `GET /overview`. */
export async function routesOf(api): Promise<string[]> {
  const { paths } = await api.get('openapi.json');
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((one) => `${one.toUpperCase()} ${path}`),
  );
}
