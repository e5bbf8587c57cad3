import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { PREFETCH } from '../../../src/bridge/subscription.ts';
import { embed } from '../../broker/support.ts';
import { launch } from '../../cli/support.ts';
import { type ActiveMq, startActiveMq } from '../../support/activemq.ts';
import { bodies } from '../../support/client.ts';
import { startProcess } from '../../support/process.ts';
import { drain, heard, logIn, numbered, startBridge, until, untilBridged } from '../support.ts';

const ROUND = 3000;
const TEXT = { 'content-length': undefined };

let activemq: ActiveMq;
beforeAll(async () => {
  activemq = await startActiveMq();
});
afterAll(() => activemq?.stop());

async function restartActiveMq() {
  await activemq.kill();
  await activemq.start();
}

async function hoofbeatProcess() {
  const hoofbeat = await startProcess();
  onTestFinished(() => hoofbeat.stop());
  return hoofbeat;
}

/** In one transaction, since ActiveMQ flushes each send that stands alone. */
async function fill(url: string, queue: string, texts: string[]) {
  const client = await logIn(url);
  const tx = await client.begin();
  for (const text of texts) client.post('SEND', { destination: queue, persistent: true, ...tx }, text);
  await client.commit(tx);
}

const api = async (url: string, path: string) => (await fetch(`${url}/api/${path}`)).json();

async function depthOf(url: string, queue: string): Promise<number> {
  const { items } = await api(url, 'destinations');
  return items.find(({ name }) => name === queue)?.ready ?? 0;
}

describe('with kill -9 of the bridge and of each broker', () => {
  const texts = numbered(3 * ROUND);

  /** Before each kill it sends a round of messages, and waits until some of those have moved. */
  async function moveThroughKills(from: string, to: string, queue: string, hoofbeat, isMoving) {
    const sendRound = async (round: number) => {
      await fill(from, queue, texts.slice(round * ROUND, (round + 1) * ROUND));
      await until(async () => isMoving(await depthOf(hoofbeat.httpUrl, queue), round));
    };
    const killed = launch(['bridge', from, to, queue]);
    await sendRound(0);
    killed.child.kill('SIGKILL');
    const bridge = launch(['bridge', from, to, queue]);
    await sendRound(1);
    await hoofbeat.restart();
    await sendRound(2);
    await restartActiveMq();

    // The same bridge must reconnect and carry the rest.
    const reader = await logIn(to);
    await reader.subscribe(queue);
    await fill(from, queue, ['last']);
    await until(() => reader.inbox.at(-1)?.body === 'last');
    bridge.child.kill('SIGTERM');
    const { code, stderr } = await bridge.ended;
    expect([code, stderr]).toEqual([0, expect.stringMatching(/^(?=.*from \S+ Paused)(?=.*to \S+ Paused)/s)]);
    expect(await drain(await logIn(from), queue)).toEqual([]);
    return bodies(reader.inbox).slice(0, -1);
  }

  test('into Hoofbeat, nothing is lost or doubled, and the order holds', async () => {
    const hoofbeat = await hoofbeatProcess();
    const isMoving = (depth: number, round: number) => depth > round * ROUND;
    expect(await moveThroughKills(activemq.url, hoofbeat.tcpUrl, '/queue/in', hoofbeat, isMoving)).toEqual(texts);
  });

  test('into ActiveMQ, nothing is lost, and first copies keep their order', async () => {
    const hoofbeat = await hoofbeatProcess();
    const isMoving = (depth: number) => depth < ROUND - PREFETCH;
    const arrived = await moveThroughKills(hoofbeat.tcpUrl, activemq.url, '/queue/out', hoofbeat, isMoving);
    expect([...new Set(arrived)]).toEqual(texts);
  });
});

test('bodies, headers, priority and expiry go there and back, and text stays text', async () => {
  const { urls } = await embed();
  const client = await logIn(activemq.url);
  const bytes = Buffer.from([0, 255, 10, 0]);
  const kept = {
    ...{ persistent: 'true', priority: '7', expires: String(Date.now() + 3_600_000), type: 'order' },
    ...{ 'correlation-id': 'a:b\\c', 'reply-to': '/queue/replies', 'content-type': 'text/plain' },
  };
  await client.send('/queue/trip.a', 'hé', { ...kept, ...TEXT });
  await client.send('/queue/trip.a', bytes, { persistent: true, 'reply-to': '/temp-queue/mine' });
  await client.send('/queue/trip.a', '', { persistent: true });
  for (const [from, to] of [
    [activemq.url, urls.tcp],
    [urls.ws, activemq.url],
  ]) {
    const bridge = startBridge(from, to, ['/queue/trip.>']);
    await bridge.hasMoved(3);
    await bridge.stop();
  }
  const [text, binary, empty] = await drain(client, '/queue/trip.a');
  expect(text.headers).toMatchObject(kept);
  expect([text.body, text.headers['content-length'], binary.bytes, binary.headers['reply-to'], empty.body]).toEqual([
    'hé',
    undefined,
    bytes,
    '/temp-queue/mine',
    '',
  ]);
});

test('a wildcard with --until-empty takes the backlog of every queue', async () => {
  const { urls } = await embed();
  const queues = ['/queue/all.a', '/queue/all.b', '/queue/all.c'];
  for (const queue of queues) await fill(activemq.url, queue, numbered(1500));
  const { code, stdout } = await launch(['bridge', activemq.url, urls.tcp, '/queue/all.>', '--until-empty']).ended;
  expect([code, stdout]).toEqual([0, expect.stringContaining('Moved 4,500 messages')]);
  for (const queue of queues) expect(bodies(await drain(await logIn(urls.tcp), queue))).toEqual(numbered(1500));
});

test('two opposite bridges of a topic do not loop, and miss nothing while they are away', async () => {
  const { urls } = await embed();
  const sides = [await logIn(activemq.url), await logIn(urls.tcp)];
  const start = (from: number) =>
    startBridge([activemq.url, urls.tcp][from], [urls.tcp, activemq.url][from], ['/topic/t']);
  for (const side of sides) await side.subscribe('/topic/t');
  for (const from of [0, 1]) {
    const bridge = start(from);
    sides[1 - from].inbox.length = 0;
    await untilBridged('/topic/t', sides[from], sides[1 - from]);
    await bridge.stop();
  }
  for (const [index, body] of numbered(6).entries()) {
    await sides[index % 2].send('/topic/t', body, { persistent: true });
    if (index < 2) start(index);
    // An echo of each would come ahead of the next.
    await until(() => sides.every((side) => heard(side).includes(body)));
  }
  expect(sides.map(heard)).toEqual([numbered(6), numbered(6)]);
});

test("ActiveMQ's dead letters are replayed in Hoofbeat to the queues that they came from", async () => {
  const { urls } = await embed();
  const worker = await logIn(activemq.url);
  for (const queue of ['/queue/failing.a', '/queue/failing.b']) {
    await worker.send(queue, queue, { persistent: true });
    await worker.subscribe(queue, { ack: 'client-individual' });
    await worker.nack(await worker.receive());
  }
  await startBridge(activemq.url, urls.tcp, ['/queue/ActiveMQ.DLQ']).hasMoved(2);
  expect((await launch(['replay', '/queue/ActiveMQ.DLQ', '--url', urls.http]).ended).code).toBe(0);
  for (const queue of ['/queue/failing.a', '/queue/failing.b']) {
    expect(bodies(await drain(await logIn(urls.tcp), queue))).toEqual([queue]);
  }
});

describe('schedules', () => {
  const schedule = async (destination: string, body: string, fields: object) =>
    (await logIn(activemq.url)).send(destination, body, { persistent: true, ...fields });

  test("Debian's scheduler cannot be browsed, which is told, and what fires there is carried", async () => {
    const { urls } = await embed();
    const { ending } = await startBridge(activemq.url, urls.tcp, ['/queue/fired'], { scheduled: true }).ended;
    expect(ending).toMatchObject({ kind: 'failed', message: expect.stringMatching(/XStream/) });

    await schedule('/queue/fired', 'tick', {
      AMQ_SCHEDULED_DELAY: 1,
      AMQ_SCHEDULED_PERIOD: 1,
      AMQ_SCHEDULED_REPEAT: 1,
    });
    await startBridge(activemq.url, urls.tcp, ['/queue/fired']).hasMoved(2);
    expect(bodies(await drain(await logIn(urls.tcp), '/queue/fired'))).toEqual(['tick', 'tick']);
  });

  test('with XStream, crons and delays move once, and what cannot move exactly is left to fire', async () => {
    activemq.addXStream();
    await restartActiveMq();
    const { urls } = await embed();
    const [sentAt, day] = [Date.now(), 86_400_000];
    await schedule('/queue/later.a', 'delayed', { AMQ_SCHEDULED_DELAY: day, timestamp: sentAt, colour: 'red' });
    await schedule('/topic/later', 'cron', { AMQ_SCHEDULED_CRON: '0 9 1 1 *' });
    await schedule('/queue/later.a', 'repeats', { AMQ_SCHEDULED_PERIOD: day, AMQ_SCHEDULED_REPEAT: 3 });
    await schedule('/queue/later.a', 'wrong clock', { AMQ_SCHEDULED_DELAY: day, timestamp: sentAt - 3_600_000 });
    await schedule('/queue/unchosen', 'unchosen', { AMQ_SCHEDULED_DELAY: day });
    const args = ['bridge', activemq.url, urls.tcp, '/queue/later.>', '/topic/later', '--scheduled', '--until-empty'];
    expect((await launch(args).ended).stdout).toContain('Moved 2 schedules, and left 2 to fire at the source.');
    expect((await launch(args).ended).stdout).toContain('Moved 0 schedules, and left 2 to fire at the source.');
    const { items } = await api(urls.http, 'scheduled');
    expect(items).toMatchObject([
      { destination: '/topic/later', body: 'cron', repeats: true, headers: { AMQ_SCHEDULED_CRON: '0 9 1 1 *' } },
      { destination: '/queue/later.a', body: 'delayed', dueAt: sentAt + day, headers: { colour: 'red' } },
    ]);
  });
});
