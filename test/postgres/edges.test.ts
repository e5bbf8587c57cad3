import { execFile } from 'node:child_process';
import { createServer } from 'node:net';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { dial } from '../../src/cluster/hello.ts';
import { basic } from '../admin/support.ts';
import { accepts, embed, get, listening } from '../broker/support.ts';
import { api, brokersAt, logIn, logInSoon, PATIENCE, workersAt } from '../cluster/processes.ts';
import { bodies } from '../support/client.ts';
import { CLI, freePort, startProcess } from '../support/process.ts';
import { roleOf, until } from './cluster.ts';
import { Link } from './link.ts';
import { name, postgres, usePostgres, withChange } from './stores.ts';

usePostgres();

const ROOT = { name: 'root', password: 'root-password', groups: ['admins'] };
const ANN = { name: 'ann', password: 'ann-password', groups: ['shops'] };

const storeWith = (more = {}) => ({ postgres: postgres.url(), leaseMs: 4000, name, ...more });
const contacts = () => postgres.query(`SELECT * FROM hoofbeat_${name}_contact`);
const statusOf = async (url: string, options = {}) => (await get(url, options)).status;

async function join(role: 'leader' | 'edge' | undefined, config = {}) {
  const broker = await startProcess({ config: { store: storeWith(), drainMs: 0, ...config } });
  onTestFinished(() => broker.stop());
  await until(() => roleOf(broker) === role);
  return broker;
}

test('every broker is ready, and the API, the commands and the metrics cover all through any', async () => {
  const [leader, edge] = [await join('leader'), await join('edge')];
  const [here, there] = [await logIn(leader.tcpUrl, { login: 'ann' }), await logIn(edge.tcpUrl, { login: 'bob' })];
  await there.subscribe('/topic/news');
  await here.send('/topic/news', 'a');
  expect((await there.receive()).body).toBe('a');
  await promisify(execFile)(process.execPath, [CLI, 'send', '/queue/jobs', 'job', '--url', edge.httpUrl]);

  for (const { httpUrl, wsUrl } of [leader, edge]) {
    const isLeader = httpUrl === leader.httpUrl;
    expect([await statusOf(`${httpUrl}/readyz`), await statusOf(`${wsUrl}/readyz`)]).toEqual([200, 200]);
    expect(await brokersAt(httpUrl)).toMatchObject([
      { role: 'leader', connections: 1, tookRequest: isLeader },
      { role: 'edge', connections: 1, tookRequest: !isLeader, address: '127.0.0.1', configDiffers: [] },
    ]);
    expect((await api(httpUrl, 'overview')).totals).toMatchObject({ connections: 2, ready: 1 });
    const lines = (await get(`${httpUrl}/metrics`)).text.split('\n');
    const own = [`hoofbeat_leader ${Number(isLeader)}`, 'hoofbeat_state{state="serving"} 1'];
    const shared = ['hoofbeat_brokers 2', 'hoofbeat_connections 2', 'hoofbeat_delivered_total 1'];
    expect(lines).toEqual(expect.arrayContaining([...own, ...shared]));
    const types = lines.filter((line) => line.startsWith('# TYPE'));
    expect(types).toEqual([...new Set(types)]);
  }
  const [, { id }] = await brokersAt(leader.httpUrl);
  expect(await api(edge.httpUrl, `connections?broker=${id}`)).toMatchObject({ total: 1, items: [{ user: 'bob' }] });
  expect(await api(edge.httpUrl, 'connections?user=ann', { method: 'DELETE' })).toEqual({ closed: 1 });
  expect(await api(leader.httpUrl, 'connections?user=bob', { method: 'DELETE' })).toEqual({ closed: 1 });
  expect([(await here.refusal()).code, (await there.refusal()).code]).toEqual([
    'closed-by-operator',
    'closed-by-operator',
  ]);
});

test.for([
  ['SIGKILL', 0],
  ['SIGSTOP', 0],
  ['SIGTERM', 0],
  ['SIGKILL', 1],
  ['SIGSTOP', 1],
] as const)("after the leader's %s, pages of edges with %i workers are told, and resume", async ([signal, workers]) => {
  const leader = await join('leader');
  const edges = [await join('edge', { workers }), await join('edge', { workers })];
  const pages = await Promise.all(edges.map(({ tcpUrl }) => logInSoon(tcpUrl, { login: 'ann' })));
  const receipts = await Promise.all(pages.map((page) => page.subscribe('/user/topic/>')));
  const [before] = await contacts();
  leader.signal(signal);
  for (const page of pages) expect((await page.refusal()).code).toBe('store-unavailable');
  await until(() => edges.map(roleOf).sort().join() === 'edge,leader');

  await (await logInSoon(edges[0].tcpUrl)).send('/user/ann/topic/news', 'missed');
  for (const [at, { tcpUrl }] of edges.entries()) {
    const page = await logInSoon(tcpUrl, { login: 'ann' });
    const { headers } = await page.subscribe('/user/topic/>', { 'last-message-id': receipts[at].headers.position });
    expect([headers.recovered, bodies([await page.receive()])]).toEqual(['true', ['missed']]);
  }
  expect(await workersAt(edges[1].httpUrl)).toHaveLength(2 * workers);
  const after = await contacts();
  expect([after.length, after[0].key === before.key]).toEqual([1, false]);
  leader.signal('SIGCONT');
  if (signal === 'SIGSTOP') await until(() => roleOf(leader) === 'edge');
});

test.for([0, 1])('on SIGTERM a leader with %i workers hands over first, and then closes in turn', async (workers) => {
  const [leader, edge] = [await join('leader', { workers, drainMs: 600_000 }), await join('edge')];
  const [first, last] = [await logIn(leader.tcpUrl), await logIn(leader.tcpUrl)];
  leader.signal('SIGTERM');
  expect((await first.refusal()).code).toBe('shutting-down');
  await until(() => roleOf(edge) === 'leader');
  expect([await statusOf(`${leader.httpUrl}/readyz`), last.socket.readableEnded]).toEqual([503, false]);
  await expect(last.send('/queue/a')).rejects.toMatchObject({ code: 'shutting-down' });
  expect(await leader.exited).toBe(0);
});

test('an edge that drains serves its clients until their turn, and does not take over', async () => {
  const [leader, edge] = [await join('leader'), await join('edge', { drainMs: 600_000 })];
  const [first, last] = [await logIn(edge.tcpUrl), await logIn(edge.tcpUrl)];
  edge.signal('SIGTERM');
  expect([(await first.refusal()).code, await statusOf(`${edge.httpUrl}/readyz`)]).toEqual(['shutting-down', 503]);
  await last.send('/queue/a');
  await leader.kill('SIGTERM');
  expect([(await last.refusal()).code, await edge.exited]).toEqual(['store-unavailable', 0]);
  expect(edge.log.filter(({ role }) => role === 'leader')).toEqual([]);
});

test('a broker that cannot reach the leader stands by, and says why, until it takes over', async () => {
  const leader = await join('leader', { cluster: { advertise: `127.0.0.1:${await freePort()}` } });
  const standby = await join(undefined);
  await until(() => standby.log.some(({ reason }) => /the link to 127.0.0.1:\d+ failed.*ECONNREFUSED/.test(reason)));
  const statuses = ['healthz', 'readyz', 'api/destinations'].map((path) => statusOf(`${standby.httpUrl}/${path}`));
  expect([await Promise.all(statuses), await accepts(standby.ports.ws)]).toEqual([[200, 503, 503], false]);
  expect((await get(`${standby.httpUrl}/metrics`)).text).toContain('hoofbeat_state{state="standby"} 1');
  expect(await api(standby.httpUrl, 'overview')).toMatchObject({ state: 'standby', store: 'postgres', totals: null });
  await leader.kill('SIGTERM');
  await until(() => roleOf(standby) === 'leader');
  expect((await api(standby.httpUrl, 'overview')).disk).toMatchObject({ freeBytes: null });
});

test('an edge that loses only the database goes on serving, and one that loses the leader stands by', async () => {
  const port = await freePort();
  const [toDatabase, toLeader] = [await Link.to(postgres.port), await Link.to(port)];
  onTestFinished(() => Promise.all([toDatabase.close(), toLeader.close()]));
  await join('leader', { cluster: { port, advertise: `127.0.0.1:${toLeader.port}` } });
  const edge = await join('edge', { store: storeWith({ postgres: postgres.url({ port: toDatabase.port }) }) });
  const client = await logIn(edge.tcpUrl);
  toDatabase.cut();
  await client.send('/queue/a');
  expect(await statusOf(`${edge.httpUrl}/api/destinations`)).toBe(200);

  toLeader.blackHole();
  const [answer, refusal] = await Promise.all([api(edge.httpUrl, 'destinations'), client.refusal()]);
  expect([answer.code, refusal.code, await statusOf(`${edge.httpUrl}/readyz`)]).toEqual([
    'not-serving',
    'store-unavailable',
    503,
  ]);
  for (const link of [toDatabase, toLeader]) link.mend();
  await until(() => roleOf(edge) === 'edge');
});

test("logins and rules are each broker's own over HTTP too, and configs that differ are shown", async () => {
  const leader = await embed({ store: storeWith(), auth: { users: [ROOT] } });
  const auth = { users: [ROOT, ANN], rules: [{ match: '/queue/orders', write: ['shops'] }] };
  const edge = await embed({ store: storeWith(), auth });
  const post = async ({ urls }, queue: string, headers = basic(ANN)) =>
    (await fetch(`${urls.http}/api/messages?destination=${queue}`, { method: 'POST', body: 'a', headers })).status;
  expect([await post(edge, 'orders'), await post(edge, 'other'), await post(leader, 'orders')]).toEqual([
    204, 403, 401,
  ]);
  expect(await statusOf(`${edge.urls.http}/api/overview`, { headers: basic(ANN) })).toBe(403);
  const claim = { address: '', login: { brokerId: '', identity: { groups: ['admins'] } } };
  const forged = { 'hoofbeat-forwarded': Buffer.from(JSON.stringify(claim)).toString('base64') };
  const asForger = ({ urls }, headers) => statusOf(`${urls.http}/api/overview`, { headers: { ...forged, ...headers } });
  expect([await asForger(leader, {}), await asForger(edge, basic(ANN))]).toEqual([401, 403]);

  expect((await get(`${edge.urls.http}/metrics`)).text).toContain('hoofbeat_config_differs 1');
  for (const { log } of [leader, edge]) {
    expect(log.filter(({ msg }) => msg.includes('config differs'))).toMatchObject([{ settings: ['auth'] }]);
  }
  await leader.broker.reload({ ...leader.config, auth });
  expect((await get(`${leader.urls.http}/metrics`)).text).toContain('hoofbeat_config_differs 0');
});

test("a tail through an edge streams, and ends when its caller's login does", async () => {
  await embed({ store: storeWith(), auth: { users: [ROOT] } });
  const other = { ...ROOT, name: 'other' };
  const { broker, config, urls } = await embed({ store: storeWith(), auth: { users: [other] } });
  const { body } = await fetch(`${urls.http}/api/tail?destination=/topic/news`, { headers: basic(other) });
  const chunks = [];
  const reading = body.pipeTo(new WritableStream({ write: (bytes) => void chunks.push(bytes) }));
  await broker.publish('/topic/news', 'hello', { region: 'e&u' });
  await until(() => Buffer.concat(chunks).includes('"region":"e&u"'));
  await broker.reload({ ...config, auth: { users: [ROOT] } });
  await expect(reading).rejects.toThrow();
  await expect(broker.publish('/queue/a.>', '')).rejects.toMatchObject({ code: 'bad-destination' });
});

test.for(['leader', 'edge'])('brokers with and without auth never link, when the %s gains it first', async (first) => {
  const brokers = [await embed({ store: storeWith() }), await embed({ store: storeWith() })];
  const [, edge] = brokers;
  const [one, other] = first === 'leader' ? brokers : brokers.toReversed();
  const client = await logIn(edge.urls.tcp);
  await one.broker.reload({ ...one.config, auth: { users: [ROOT] } });
  await client.refusal();
  await until(() => edge.log.some(({ reason }) => /only one of the two brokers has auth/.test(reason)));
  expect(edge.broker.state).toBe('standby');
  await other.broker.reload({ ...other.config, auth: { users: [ROOT] } });
  await until(() => edge.broker.state === 'serving');
});

test("the key is in no backup, no broker's log and no write-ahead log, and comes back after a crash", async () => {
  const store = storeWith({ leaseMs: 600_000 });
  const brokers = [
    await join('leader', { store, logLevel: 'debug' }),
    await join('edge', { store, logLevel: 'debug' }),
  ];
  const [{ key }] = await contacts();
  await (await logIn(brokers[1].tcpUrl)).send('/queue/a', 'in the backup');
  const { text } = await get(`${brokers[1].httpUrl}/api/backup`);
  expect(text).toContain('in the backup');
  expect(text + JSON.stringify(brokers.map(({ log, stderr }) => [log, stderr]))).not.toContain(key);

  await postgres.stop('crash');
  await postgres.start();
  await expect.poll(contacts, PATIENCE).toMatchObject([{ key: expect.not.stringContaining(key) }]);
  await join('edge', { store });
  expect(await brokersAt(brokers[1].httpUrl)).toHaveLength(3);
});

test('the keys in a dump soon open no link, while edges and their new workers go on linking', async () => {
  await join('leader');
  const edge = await join('edge', { workers: 1 });
  const [{ host, port, key, next_key }] = await contacts();
  const opens = (one: string) =>
    dial({ host, port, key: one }, { purpose: 'http' }, new AbortController().signal).then(
      ([socket]) => Boolean(socket.destroy()),
      () => false,
    );
  const bothOpen = () => Promise.all([key, next_key].map(opens));
  expect(await bothOpen()).toEqual([true, true]);
  await expect.poll(bothOpen, { timeout: 40_000, interval: 500 }).toEqual([false, false]);

  const [worker] = await workersAt(edge.httpUrl);
  process.kill(worker, 'SIGKILL');
  await expect.poll(() => workersAt(edge.httpUrl), PATIENCE).toEqual([expect.toSatisfy((pid) => pid !== worker)]);
  await (await logInSoon(edge.tcpUrl)).send('/queue/a');
  await join('edge');
});

test('tables of 0.1.0 gain the new one, and a leader of 0.1.0 is not taken for the one before it', async () => {
  await (await join('leader')).kill('SIGTERM');
  await postgres.query(`DROP TABLE hoofbeat_${name}_contact`);
  await (await join('leader')).kill('SIGTERM');
  expect(await contacts()).toHaveLength(1);

  // As 0.1.0 takes the lease.
  const lease = `hoofbeat_${name}_lease`;
  await postgres.query(`UPDATE ${lease} SET holder = 'hoofbeat old', host = 'old', expires = 'infinity'`);
  const standby = await join(undefined);
  expect((await standby.logged('standing by')).reason).toMatch(/has given no address/);
  await postgres.query(`UPDATE ${lease} SET holder = NULL, host = NULL, expires = '-infinity'`);
  await until(() => roleOf(standby) === 'leader');
});

test('a role that may not make the new table still leads, and says what to run', async () => {
  await (await join('leader')).kill('SIGTERM');
  await postgres.query(`DROP TABLE hoofbeat_${name}_contact`);
  await withChange(
    'REVOKE CREATE ON SCHEMA public FROM pg_database_owner',
    'GRANT CREATE ON SCHEMA public TO pg_database_owner',
  );
  const leader = await join('leader');
  expect((await leader.logged(/cannot link without a table/)).statement).toMatch(/^CREATE UNLOGGED TABLE/);
  await (await logIn(leader.tcpUrl)).send('/queue/a');
});

test('a port that cannot be had stops the start, of a leader and of an edge', async () => {
  const port = await listening(createServer());
  const store = storeWith();
  await expect(embed({ store, cluster: { port } })).rejects.toThrow(/already in use.*with cluster.port/);
  await embed({ store });
  await expect(embed({ store, tcp: { port } })).rejects.toThrow(/already in use.*--tcp-port/);
  await expect(embed({ store, cluster: { host: '192.0.2.1' } })).rejects.toThrow(/Check that cluster.host/);
});

test('edges that leave a frozen leader log why', async () => {
  // The lease is so long that the link's silence cannot end it first.
  const store = storeWith({ leaseMs: 60_000 });
  const leader = await join('leader', { store });
  const edges = [await join('edge', { store }), await join('edge', { store })];
  leader.signal('SIGSTOP');
  await postgres.query(`UPDATE hoofbeat_${name}_lease SET expires = now()`);
  const lines = await Promise.all(edges.map((edge) => edge.logged('lost the link')));
  expect(lines.map(({ reason }) => reason).sort()).toEqual([
    'The link broke: another broker leads now',
    'The link broke: this broker is taking over, or stopping',
  ]);
});
