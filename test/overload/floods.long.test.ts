import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { type Client, type StreamClient, tcpClient, webSocketClient } from '../support/client.ts';
import { HANG_MS, startProcess } from '../support/process.ts';
import { encode, type Fields } from '../support/wire.ts';

const KIB = 1024;
const MIB = 1024 * KIB;
const MEMORY_BYTES = 32 * MIB;
const HEAP_MIB = 128;
// Node itself, the heap, LevelDB's buffers, and what the allocator has yet to give back.
const OVERHEAD_BYTES = 350 * MIB;

const times = <Item>(count: number, make: (n: number) => Item) => Array.from({ length: count }, (_, n) => make(n));

async function residentBytes(httpUrl: string): Promise<number> {
  const metrics = await (await fetch(`${httpUrl}/metrics`)).text();
  return Number(/process_resident_memory_bytes (\d+)/.exec(metrics)[1]);
}

/** A real broker with little memory and a capped heap. */
async function smallBroker(limits = {}) {
  const broker = await startProcess({
    config: { limits: { memoryBytes: MEMORY_BYTES, ...limits } },
    env: { NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}` },
  });
  onTestFinished(() => broker.stop());
  const dial = () => tcpClient(broker.tcpUrl);
  const connect = async () => (await dial()).logIn();

  /** Runs `load`, while a bystander must get each of its own messages back, and memory must stay in bounds. */
  async function withstands<Result>(load: () => Promise<Result>): Promise<Result> {
    const bystander = await connect();
    await bystander.subscribe('/queue/bystander');
    let isOver = false;
    let peakBytes = 0;
    const watch = async () => {
      do {
        await sleep(100);
        await bystander.send('/queue/bystander', 'still serving');
        await bystander.receive();
        peakBytes = Math.max(peakBytes, await residentBytes(broker.httpUrl));
      } while (!isOver);
    };
    const loading = load().finally(() => {
      isOver = true;
    });
    const [result] = await Promise.all([loading, watch()]).catch((cause) => {
      throw new Error(`The broker stopped serving. ${broker.stderr}`, { cause });
    });
    expect(peakBytes).toBeLessThan(MEMORY_BYTES + OVERHEAD_BYTES);
    expect(broker.stderr).toBe('');
    return result;
  }
  return { broker, dial, connect, withstands };
}

/** Writes as fast as the broker reads, until all is written or it closes the connection. */
async function pour(client: StreamClient, count: number, chunk: (n: number) => Buffer | string): Promise<void> {
  const closed = new Promise((resolve) => client.socket.once('close', resolve));
  for (let n = 0; n < count && !client.isClosed; n++) {
    if (!client.socket.write(chunk(n))) await Promise.race([once(client.socket, 'drain').catch(() => {}), closed]);
  }
}

const repeated = (count: number, command: string, fields: Fields, body = '') =>
  Buffer.concat(Array(count).fill(encode(command, fields, body)));

/** Resolves with `served`, or with the code that the client was refused with. */
const fateOf = (client: Client) =>
  client.sync().then(
    () => 'served',
    (error) => error.code ?? 'closed',
  );

test('pages that stop reading are closed', async () => {
  const { broker, connect, withstands } = await smallBroker({ maxPendingBytes: 8 * MIB });
  const pages = await withstands(async () => {
    const pages = await Promise.all(times(30, async () => (await webSocketClient(broker.wsUrl)).logIn()));
    for (const [n, page] of pages.entries()) await page.subscribe(`/topic/own.${n}`).then(() => page.socket.pause());
    const publisher = await connect();
    const chunks = pages.map((_, n) => repeated(16, 'SEND', { destination: `/topic/own.${n}` }, 'x'.repeat(16 * KIB)));
    await pour(publisher, 30 * 128, (n) => chunks[n % 30]);
    await publisher.sync();
    return pages;
  });
  for (const page of pages) page.socket.resume();
  expect(await Promise.all(pages.map(fateOf))).not.toContain('served');
});

test.each([true, false])(
  'producers faster than the disk are slowed, not closed (persistent:%s)',
  async (persistent) => {
    const { connect, withstands } = await smallBroker();
    const chunk = repeated(16, 'SEND', { destination: '/queue/flood', persistent }, 'x'.repeat(16 * KIB));
    const produce = async () => {
      const producer = await connect();
      await pour(producer, 256, () => chunk);
      return fateOf(producer);
    };
    expect(await withstands(() => Promise.all(times(8, produce)))).toEqual(times(8, () => 'served'));
  },
);

test('clients that never finish a large frame are closed', async () => {
  const { connect, withstands } = await smallBroker();
  const piece = Buffer.alloc(256 * KIB, 'x');
  const trickle = async () => {
    const client = await connect();
    client.write(`SEND\ndestination:a\ncontent-length:${15 * MIB}\n\n`);
    await pour(client, 40, () => piece);
    return client;
  };
  const clients = await withstands(() => Promise.all(times(80, trickle)));
  // Each has sent 10 MiB, so no more than three fit.
  await expect.poll(() => clients.filter(({ isClosed }) => !isClosed).length, { timeout: HANG_MS }).toBeLessThan(4);
});

test('clients that never log in are closed', async () => {
  const { dial, withstands } = await smallBroker({ connectTimeout: 1000 });
  const loiter = async () => {
    const client = await dial();
    client.write(`CONNECT\nlogin:${'x'.repeat(60 * KIB)}`);
    return (await client.refusal()).code;
  };
  expect(await withstands(() => Promise.all(times(100, loiter)))).toEqual(times(100, () => 'connect-timeout'));
});

test.each<[string, Fields]>([
  ['stored', { destination: 'tiny' }],
  ['that are not persistent', { destination: 'tiny', persistent: false }],
  ['that expire', { destination: 'tiny', expiration: 3_600_000 }],
  ['scheduled', { destination: 'tiny', AMQ_SCHEDULED_DELAY: 3_600_000 }],
])('a flood of 300,000 empty messages, %s, is taken in', async (_, fields) => {
  const { connect, withstands } = await smallBroker();
  const [client, chunk] = [await connect(), repeated(1000, 'SEND', fields)];
  expect(await withstands(() => pour(client, 300, () => chunk).then(() => fateOf(client)))).toBe('served');
});

test.each<[string, number, (n: number) => Buffer]>([
  [
    'subscriptions',
    20_000,
    (n) => encode('SUBSCRIBE', { id: n, destination: `/topic/t.${n}.*`, selector: `n = ${n}` }),
  ],
  ['destinations', 50_000, (n) => encode('SEND', { destination: `/queue/q.${n}` })],
  ['transactions', 20_000, (n) => encode('BEGIN', { transaction: n })],
])('a flood of %s meets its limit', async (what, count, frame) => {
  const { connect, withstands } = await smallBroker({ maxDestinations: 10_000, maxSubscriptions: 2000 });
  const flood = async () => {
    const client = await connect();
    await pour(client, count / 100, (hundred) => Buffer.concat(times(100, (n) => frame(100 * hundred + n))));
    return fateOf(client);
  };
  expect(await withstands(() => Promise.all(times(3, flood)))).toEqual(times(3, () => `too-many-${what}`));
});

const LONG = 'x'.repeat(15 * KIB);
const PADDED = { padding: 'x'.repeat(45 * KIB) };

test.each<[string, (n: number) => [string, Fields]]>([
  ['subscriptions', (n) => ['SUBSCRIBE', { id: `subscription number ${n}`, destination: '/topic/news' }]],
  ['selectors', (n) => ['SUBSCRIBE', { id: n, destination: '/topic/news', selector: `a = '${n}${LONG}'` }]],
  ['queues', (n) => ['SEND', { destination: `/queue/one of many queues ${n}` }]],
  ['user topics', (n) => ['SEND', { destination: `/user/one of many users ${n}/topic/one of her topics` }]],
  ['reply addresses', (n) => ['SEND', { destination: '/topic/news', 'reply-to': `/temp-queue/reply number ${n}` }]],
  ['groups', (n) => ['SEND', { destination: 'grouped', JMSXGroupID: `${n}${LONG}${LONG}${LONG}`, padding: '' }]],
])('thousands of %s, made by frames with long headers, do not exhaust the heap', async (what, frame) => {
  const { connect, withstands } = await smallBroker();
  const [client, reader] = [await connect(), await connect()];
  await reader.subscribe('grouped');
  reader.socket.removeAllListeners('data').resume();
  const padded = (n: number) => encode(frame(n)[0], { ...PADDED, ...frame(n)[1] });
  // Only a selector's text has to stay in memory.
  const fate = what === 'selectors' ? 'memory-full' : 'served';
  expect(await withstands(() => pour(client, 4000, padded).then(() => fateOf(client)))).toBe(fate);
});

test('many connections, each with all the subscriptions that it may have, do not exhaust the heap', async () => {
  const { connect, withstands } = await smallBroker();
  const all = Buffer.concat(times(10_000, (id) => encode('SUBSCRIBE', { id, destination: `/topic/t.${id}` })));
  const subscribe = async () => {
    const client = await connect();
    return pour(client, 1, () => all).then(() => fateOf(client));
  };
  expect(await withstands(() => Promise.all(times(30, subscribe)))).toContain('memory-full');
});

test('transactions that are never committed are closed', async () => {
  const { connect, withstands } = await smallBroker();
  const chunk = repeated(1000, 'SEND', { destination: 'a', transaction: 't' }, 'x'.repeat(100));
  const hoard = async () => {
    const client = await connect();
    await client.begin('t');
    await pour(client, 400, () => chunk);
    return fateOf(client);
  };
  expect(await withstands(() => Promise.all(times(8, hoard)))).toEqual(times(8, () => 'memory-full'));
});

test('a storm of reconnecting workers loses no message', async () => {
  const { connect, withstands } = await smallBroker();
  const worker = { ack: 'client', 'prefetch-count': 5, 'jms.redeliveryPolicy.maximumRedeliveries': -1 };
  await (await connect()).sendAll('/queue/jobs', times(1000, String));
  const churn = async () => {
    for (let n = 0; n < 50; n++) {
      const client = await connect();
      await client.subscribe('/queue/jobs,/topic/news,/temp-queue/mine', worker);
      client.socket.resetAndDestroy();
    }
  };
  await withstands(() => Promise.all(times(100, churn)));
  const last = await connect();
  await last.subscribe('/queue/jobs');
  expect(new Set((await last.receiveMany(1000)).map(({ body }) => body)).size).toBe(1000);
});
