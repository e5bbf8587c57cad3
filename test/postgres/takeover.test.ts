import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { bodies, tcpClient } from '../support/client.ts';
import { PASSWORD, Postgres } from '../support/postgres.ts';
import { leads, type Member, startCluster, until } from './cluster.ts';
import { Relay } from './relay.ts';

const ROUNDS = Number(process.env.TAKEOVERS ?? 2);
const TAKES_PER_ROUND = 1000;
const QUIET_MS = 1000;

let postgres: Postgres;
beforeAll(async () => {
  postgres = await Postgres.create();
});
afterAll(() => postgres.destroy());

/** Ends the leader's term, and leaves both brokers able to serve. */
type Fault = (leader: Member, standby: Member) => Promise<void>;

const ending =
  (signal: NodeJS.Signals): Fault =>
  async ({ broker }, standby) => {
    await broker.kill(signal);
    await until(() => leads(standby));
    await broker.start();
  };

const parting =
  (how: 'cut' | 'blackHole'): Fault =>
  async (leader, standby) => {
    leader.link[how]();
    await until(() => leads(standby) && !leads(leader));
    leader.link.mend();
  };

const FAULTS: Record<string, Fault> = {
  SIGTERM: ending('SIGTERM'),
  SIGKILL: ending('SIGKILL'),
  'SIGSTOP then SIGCONT': async (leader, standby) => {
    leader.broker.signal('SIGSTOP');
    await until(() => leads(standby));
    leader.broker.signal('SIGCONT');
    await until(() => !leads(leader));
  },
  'a cut link': parting('cut'),
  'a silent link': parting('blackHole'),
  'a database crash': async (leader) => {
    await postgres.stop('crash');
    await until(() => !leads(leader));
    await postgres.start();
  },
};

test.for(Object.keys(FAULTS))(
  'through %s, nothing confirmed is lost, and no transaction applies twice or in part',
  { timeout: 60_000 + ROUNDS * 20_000 },
  async (fault, { annotate }) => {
    const { members, roles } = await startCluster(postgres);
    const relay = new Relay(members.flatMap(({ broker }) => [broker.wsUrl, broker.tcpUrl]));
    onTestFinished(() => relay.stop());
    async function getUpToSpeed() {
      const enough = relay.confirmedTakes.size + TAKES_PER_ROUND;
      await until(() => relay.confirmedTakes.size > enough);
      await sleep(Math.random() * 300);
    }

    for (let round = 0; round < ROUNDS; round++) {
      await getUpToSpeed();
      const { leader, standby } = await roles();
      await FAULTS[fault](leader, standby);
    }
    await getUpToSpeed();
    relay.isOrdering = false;
    await until(() => performance.now() - relay.heardAt > QUIET_MS);

    await expect.poll(() => relay.audit().slice(0, 10), { timeout: 10_000, interval: 500 }).toEqual([]);
    expect(JSON.stringify(members.map(({ broker }) => [broker.log, broker.stderr]))).not.toContain(PASSWORD);
    await annotate(`${relay.confirmedOrders.size} orders and ${relay.confirmedTakes.size} transactions confirmed`);
  },
);

test("a page catches up on a topic's history across a takeover", async () => {
  const { leader, standby } = await (await startCluster(postgres)).roles();
  const logIn = async ({ broker }: Member) => (await tcpClient(broker.tcpUrl)).logIn({ login: 'ann' });
  const before = await logIn(leader);
  const { position } = (await before.subscribe('/user/topic/>')).headers;
  await before.sendAll('/user/ann/topic/alerts', ['a', 'b']);
  await leader.broker.kill('SIGKILL');
  await until(() => leads(standby));

  const page = await logIn(standby);
  await page.send('/user/ann/topic/offers', 'c');
  const receipt = await page.subscribe('/user/topic/>', { 'last-message-id': position });
  expect([receipt.headers.recovered, bodies(await page.receiveMany(3))]).toEqual(['true', ['a', 'b', 'c']]);
  await page.disconnect();
});

test('a prepared transaction is decided at the broker that takes over', async () => {
  const { leader, standby } = await (await startCluster(postgres)).roles();
  const worker = await (await tcpClient(leader.broker.tcpUrl)).logIn();
  await worker.send('/queue/orders', 'order');
  await worker.subscribe('/queue/orders', { ack: 'client-individual' });
  const tx = await worker.begin();
  await worker.ack(await worker.receive(), tx);
  await worker.send('/queue/invoices', 'invoice', tx);
  await worker.send('/xa/prepare', '', { ...tx, xid: 'x1' });
  await leader.broker.kill();
  await until(() => leads(standby));

  const next = await (await tcpClient(standby.broker.tcpUrl)).logIn();
  await next.subscribe('/queue/orders,/queue/invoices');
  expect((await next.send('/xa/commit', '', { xid: 'x1' })).headers.outcome).toBe('committed');
  await next.send('/queue/orders', 'last');
  expect(bodies(await next.receiveMany(2)).sort()).toEqual(['invoice', 'last']);
});
