import { readdirSync, readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { basic } from '../admin/support.ts';
import { accepts, embed, get, greeting, listening, portOf, tempFolder } from '../broker/support.ts';
import { bodies } from '../support/client.ts';
import { startProcess } from '../support/process.ts';
import { writeCertificate } from '../transports/certificate.ts';
import { api, brokersAt, isRunning, logIn, logInSoon, PATIENCE, workersAt } from './processes.ts';

const ROOT = { name: 'root', password: 'root-password', groups: ['admins'] };

async function serve(config = {}, env = {}) {
  const broker = await startProcess({ config, env, flags: ['--workers', '2'] });
  onTestFinished(() => broker.stop());
  await expect.poll(() => workersAt(broker.httpUrl), PATIENCE).toHaveLength(2);
  return { broker, workers: await workersAt(broker.httpUrl) };
}

/** The system gives a connection to any worker that is waiting for one, so the others are frozen meanwhile. */
async function logInAt(worker: number, workers: number[], url: string, fields = {}) {
  const others = workers.filter((pid) => pid !== worker);
  for (const pid of others) process.kill(pid, 'SIGSTOP');
  return logIn(url, fields).finally(() => {
    for (const pid of others) process.kill(pid, 'SIGCONT');
  });
}

test("the API lists, counts, pages and closes every worker's connections", async () => {
  const { broker, workers } = await serve();
  const { httpUrl, tcpUrl } = broker;
  const clients = [];
  for (const [at, login] of ['ann', 'ann', 'bob', 'cy', 'dee'].entries()) {
    clients.push(await logInAt(workers[at % 2], workers, tcpUrl, { login }));
    await clients[at].subscribe('/topic/news');
  }
  await clients[2].subscribe('/queue/jobs', { ack: 'client' });
  await clients[0].send('/queue/jobs', 'job');
  await clients[2].receive();
  await clients[0].send('/topic/news', 'news');
  await Promise.all(clients.map((client) => client.receive()));

  const [leader] = await brokersAt(httpUrl);
  expect(leader).toMatchObject({ role: 'leader', connections: 5, tookRequest: true });
  expect(leader.workers.map(({ connections }) => connections)).toEqual([3, 2]);
  expect(await api(httpUrl, 'overview')).toMatchObject({ totals: { connections: 5 }, counters: { delivered: 6 } });
  const listed = [];
  for (let after = ''; after !== null; ) {
    const page = await api(httpUrl, `connections?limit=2&after=${after}`);
    expect(page.total).toBe(5);
    listed.push(...page.items);
    after = page.next;
  }
  expect(listed.map(({ user }) => user)).toEqual(['ann', 'ann', 'bob', 'cy', 'dee']);
  expect(listed[2]).toMatchObject({ broker: leader.id, subscriptions: 2, inFlight: 1 });
  expect(listed[3]).toMatchObject({ destinations: ['/topic/news'], inFlight: 0 });
  const users = { total: 4, items: [{ name: 'ann', connections: 2 }, { name: 'bob' }], next: expect.any(String) };
  expect(await api(httpUrl, 'users?limit=2')).toMatchObject(users);

  expect(await api(httpUrl, 'connections?user=ann', { method: 'DELETE' })).toEqual({ closed: 2 });
  expect(await api(httpUrl, `connections/${listed[3].id}`, { method: 'DELETE' })).toEqual({ closed: 1 });
  for (const at of [0, 1, 3]) expect((await clients[at].refusal()).code).toBe('closed-by-operator');
  expect((await get(`${httpUrl}/metrics`)).text).toMatch(/^hoofbeat_workers 2$.*^hoofbeat_connections 2$/ms);
});

test('a worker that dies is replaced, and costs only its own connections, and them no retry', async () => {
  const { broker, workers } = await serve({
    destinations: [{ match: '/queue/>', redelivery: { maximumRedeliveries: 0 } }],
  });
  const lost = await logInAt(workers[0], workers, broker.tcpUrl);
  const kept = await logInAt(workers[1], workers, broker.tcpUrl);
  await lost.subscribe('/queue/jobs', { ack: 'client' });
  await kept.send('/queue/jobs', 'job');
  await lost.receive();
  process.kill(workers[0], 'SIGKILL');
  await kept.subscribe('/queue/jobs', { ack: 'client' });
  expect(await kept.receive()).toMatchObject({ body: 'job', headers: { redelivered: 'true' } });
  expect(await broker.logged(/will be replaced/)).toMatchObject({ worker: workers[0], reason: 'SIGKILL' });
  await expect.poll(() => workersAt(broker.httpUrl), PATIENCE).toEqual([workers[1], expect.any(Number)]);
});

test.for(['SIGKILL', 'SIGTERM'] as const)(
  'workers end with their parent on %s, and leave nothing behind',
  async (signal) => {
    const TMPDIR = tempFolder();
    const { broker, workers } = await serve({}, { TMPDIR });
    const client = await logIn(broker.tcpUrl);
    client.socket.on('error', () => {});
    expect(readdirSync(TMPDIR)).toHaveLength(1);
    expect(await broker.kill(signal)).toBe(signal === 'SIGTERM' ? 0 : null);
    await expect.poll(() => workers.filter(isRunning), PATIENCE).toEqual([]);
    expect([await accepts(broker.ports.tcp), readdirSync(TMPDIR), broker.stderr]).toEqual([false, [], '']);
  },
);

test('workers drain with their parent, and serve until then, even if the signal reaches them too', async () => {
  const { broker, workers } = await serve({ drainMs: 600_000 });
  const [first, last] = [
    await logInAt(workers[0], workers, broker.tcpUrl),
    await logInAt(workers[0], workers, broker.tcpUrl),
  ];
  for (const pid of [...workers, broker.pid]) process.kill(pid, 'SIGTERM');
  expect((await first.refusal()).code).toBe('shutting-down');
  expect((await get(`${broker.httpUrl}/readyz`)).status).toBe(503);
  await expect.poll(() => accepts(broker.ports.ws), PATIENCE).toBe(false);
  await last.subscribe('/queue/a');
  await last.send('/queue/a', 'still served');
  expect(bodies([await last.receive()])).toEqual(['still served']);
  await last.disconnect();
  expect(await broker.exited).toBe(0);
});

test('a frozen worker does not keep its parent from stopping', async () => {
  const { broker, workers } = await serve();
  process.kill(workers[0], 'SIGSTOP');
  expect([await broker.kill('SIGTERM'), workers.filter(isRunning)]).toEqual([0, []]);
});

test('a reload reaches the workers before it resolves, and their replacements too', async () => {
  const folder = tempFolder();
  const { tls } = writeCertificate(folder);
  const ann = { name: 'ann', password: 'ann-password' };
  const { broker, config, urls, refusals } = await embed({
    workers: 1,
    ws: { port: 0, tls },
    auth: { users: [ROOT, ann] },
  });
  const asAnn = { login: ann.name, passcode: ann.password };
  const client = await logIn(urls.tcp, asAnn);
  const { ca } = writeCertificate(folder);
  expect(await broker.reload({ ...config, workers: 2, auth: { users: [ROOT] } })).toEqual({ needRestart: ['workers'] });
  expect(await greeting(urls.ws, { ca, servername: 'localhost' })).toBe('ERROR');
  expect((await client.refusal()).code).toBe('login-failed');
  await expect.poll(refusals, PATIENCE).toContainEqual(expect.stringMatching(/no longer valid/));

  const [worker] = await workersAt(urls.http, basic(ROOT));
  process.kill(worker, 'SIGKILL');
  await expect.poll(() => isRunning(worker), PATIENCE).toBe(false);
  await logInSoon(urls.tcp, { login: ROOT.name, passcode: ROOT.password });
  await expect(logIn(urls.tcp, asAnn)).rejects.toMatchObject({ code: 'login-failed' });
});

test("a program's authorize function decides for its workers' clients, until a reload replaces it", async () => {
  const allowing = (name: string) => ({
    anonymous: true,
    authorize: { match: ['/topic/room.*'], url: ({ destination }) => ({ allow: destination === name }) },
  });
  const { broker, config, urls } = await embed({ workers: 1, auth: allowing('/topic/room.1') });
  const client = await logIn(urls.tcp);
  await client.subscribe('/topic/room.1');
  await broker.reload({ ...config, auth: allowing('/topic/room.2') });
  expect((await client.refusal()).code).toBe('forbidden');
  await (await logIn(urls.tcp)).subscribe('/topic/room.2');
});

test('a start that fails says why, and leaves no worker', async () => {
  await expect(embed({ workers: 1, server: createHttpServer() })).rejects.toThrow(/workers cannot go with server/);
  const port = await listening(createServer());
  const children = () => readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8');
  const before = children();
  await expect(embed({ workers: 1, tcp: { port } })).rejects.toThrow(/already in use.*--tcp-port/);
  expect(children()).toEqual(before);
});

test('a broker whose workers have all died is not ready until one is back', async () => {
  const { broker, urls } = await embed({ workers: 1 });
  const [worker] = await workersAt(urls.http);
  process.kill(worker, 'SIGKILL');
  await expect.poll(() => broker.state, { ...PATIENCE, interval: 1 }).toBe('recovering');
  // The port stays bound, so a client that comes meanwhile only waits.
  await logIn(urls.tcp);
  await expect.poll(() => broker.state, PATIENCE).toBe('serving');
  await broker.close();
  expect(await accepts(portOf(urls.tcp))).toBe(false);
});
