import { describe, expect, it } from 'vitest';
import { bodies, type Client, type Fields } from '../support/client.ts';
import { ADMIN, attempts, DLQ, JOBS, NEWS, refused, taken, valuesOf, World } from '../support/world.ts';
import { AT_ONCE, decide, INVOICES, listed, prepare, prepareJob } from './two-phase-support.ts';

const user = (name: string) => ({ name, password: 'a long enough password', groups: ['staff'] });
const login = (name: string) => ({ login: name, passcode: 'a long enough password' });
const RULES = [{ match: '/queue/>', read: ['staff', 'anonymous'], write: ['staff', 'anonymous'] }];

describe.each([
  ['with no restart', async () => {}],
  ['through a restart', (world: World) => world.restart()],
  ['through a crash', (world: World) => world.crash()],
])('a prepared transaction, %s,', (_name, interrupt) => {
  async function prepared() {
    const world = await World.with(AT_ONCE);
    await world.send(JOBS, 'order');
    await (await prepareJob(world, 'x1')).disconnect();
    await interrupt(world);
    return world;
  }

  it('shows nothing until it is committed, and then settles and sends', async () => {
    const world = await prepared();
    const [jobs, invoices] = [await world.consumer(JOBS), await world.consumer(INVOICES)];
    await world.advance(3_600_000);
    expect([taken(jobs), taken(invoices), await listed(world)]).toEqual([[], [], ['x1']]);
    expect(await decide(world, 'commit', 'x1')).toBe('committed');
    expect([taken(jobs), taken(invoices), await listed(world)]).toEqual([[], ['for order'], []]);
    expect(world.core.queues.find(JOBS)?.counts.messages).toBe(0);
  });

  it('fails its job and drops its sends when it is rolled back', async () => {
    const world = await prepared();
    expect(await decide(world, 'rollback', 'x1')).toBe('rolled-back');
    expect(attempts(await world.drain(JOBS))).toEqual(['order 2*']);
    expect(await world.drain(INVOICES)).toEqual([]);
  });

  it.each([
    ['commit', 'committed'],
    ['rollback', 'rolled-back'],
  ] as const)('remembers a %s for dedupWindow', async (decision, outcome) => {
    const world = await prepared();
    await decide(world, decision, 'x1');
    await interrupt(world);
    await world.advance(599_000);
    expect([await decide(world, 'commit', 'x1'), await decide(world, 'rollback', 'x1')]).toEqual([outcome, outcome]);
    await expect(prepare(await world.connect(), 'x1')).rejects.toMatchObject(refused('duplicate-xid', 'x1'));
    await world.advance(1000);
    expect(await decide(world, 'commit', 'x1')).toBe('unknown');
    await prepare(await world.connect(), 'x1');
    expect(await listed(world)).toEqual(['x1']);
  });

  it("applies its NACKs at the commit, under the subscription's own retry policy", async () => {
    const world = await World.with(AT_ONCE);
    await world.send(JOBS, ['bad', 'late']);
    const worker = await world.consumer(JOBS, { 'jms.redeliveryPolicy.maximumRedeliveries': 0 });
    const tx = await worker.begin();
    await worker.nack(await worker.receive(), { ...tx, reason: 'no such customer' });
    await worker.ack(await worker.receive(), tx);
    await worker.send('/xa/prepare', '', { ...tx, xid: 'x1' });
    await interrupt(world);
    expect(await world.waiting(DLQ)).toEqual([]);
    await decide(world, 'commit', 'x1');
    const letters = await world.drain(DLQ);
    expect(bodies(letters)).toEqual(['bad']);
    expect(letters[0].headers.dlqDeliveryFailureCause).toContain('no such customer');
  });

  it('keeps the headers and bodies of its sends, also of those that are not persistent', async () => {
    const world = await World.open();
    const large = 'é'.repeat(10_000);
    const fields = { priority: 7, 'x-note': 'a:b\n', JMSXGroupID: 'g' };
    await prepare(await world.connect(), 'x1', [INVOICES, large, fields], [INVOICES, '', { persistent: false }]);
    await interrupt(world);
    await decide(world, 'commit', 'x1');
    const [first, second] = await world.drain(INVOICES);
    expect(first).toMatchObject({ body: large, headers: { ...fields, priority: '7', persistent: 'true' } });
    expect([second.body, second.headers.persistent]).toEqual(['', undefined]);
  });
});

describe('a decision', () => {
  it('about an xid that was never prepared is unknown, and uses nothing up', async () => {
    const world = await World.open();
    expect([await decide(world, 'commit', 'x1'), await decide(world, 'rollback', 'x1')]).toEqual([
      'unknown',
      'unknown',
    ]);
    await prepare(await world.connect(), 'x1');
    expect(await decide(world, 'commit', 'x1')).toBe('committed');
  });

  it('is made once when two connections decide together', async () => {
    const world = await World.open();
    await prepare(await world.connect(), 'x1', [INVOICES, 'keyed', { 'idempotency-key': 'k' }]);
    const clients = [await world.connect(), await world.connect(), await world.connect()];
    // A commit reads its keys first, so the rollback overtakes both.
    const receipts = ['commit', 'commit', 'rollback'].map((how, at) =>
      clients[at].send(`/xa/${how}`, '', { xid: 'x1' }),
    );
    expect(valuesOf('outcome', await Promise.all(receipts))).toEqual(['rolled-back', 'rolled-back', 'rolled-back']);
    expect(await world.drain(INVOICES)).toEqual([]);
  });

  it('shows not even a message that is not persistent before it is on disk', async () => {
    const world = await World.open();
    const reader = await world.consumer(INVOICES, { ack: 'auto' });
    const client = await world.connect();
    await prepare(client, 'x1', [INVOICES, 'fleeting', { persistent: false }]);
    world.disk.writes.hold();
    client.post('SEND', { destination: '/xa/commit', xid: 'x1' });
    await world.settle();
    expect(taken(reader)).toEqual([]);
    await world.crash();
    expect(await listed(world)).toEqual(['x1']);
  });

  it("gives a rollback's reason to the dead letter", async () => {
    const world = await World.with({ redelivery: { maximumRedeliveries: 0 } });
    await world.send(JOBS, 'order');
    const worker = await prepareJob(world, 'x1');
    await worker.send('/xa/rollback', '', { xid: 'x1', reason: 'deadlock detected' });
    expect(valuesOf('dlqDeliveryFailureCause', await world.drain(DLQ))).toEqual([
      'Delivery 1 failed, and no retries are left. The prepared transaction was rolled back: deadlock detected',
    ]);
  });
});

describe('an xid', () => {
  const auth = { users: [ADMIN, user('ann'), user('bob')], rules: RULES, anonymous: true };

  it('belongs to the user who prepared it', async () => {
    const world = await World.open({ auth });
    await prepare(await world.connect(login('ann')), 'x1', [INVOICES, 'from ann']);
    await prepare(await world.connect(login('bob')), 'x2');
    expect([await listed(world, login('ann')), await listed(world, login('bob'))]).toEqual([['x1'], ['x2']]);
    expect(await decide(world, 'rollback', 'x1', login('bob'))).toBe('unknown');
    await prepare(await world.connect(login('bob')), 'x1');
    expect(await decide(world, 'commit', 'x1', login('ann'))).toBe('committed');
    expect(await decide(world, 'rollback', 'x1', login('bob'))).toBe('rolled-back');
    expect(valuesOf('JMSXUserID', await world.drain(INVOICES))).toEqual(['ann']);
  });

  it('is out of reach of visitors, even one that was prepared before there was any auth', async () => {
    const world = await World.open();
    await prepare(await world.connect(), 'x1');
    await world.reload({ auth });
    await expect(prepare(await world.connect(), 'x2')).rejects.toMatchObject(refused('forbidden', 'Visitors'));
    expect([await listed(world), await decide(world, 'commit', 'x1')]).toEqual([[], 'unknown']);
    expect(world.core.prepared.byId.size).toBe(1);
  });

  it('is any text of up to 256 characters', async () => {
    const world = await World.open();
    const xids = ['a:b\\c\nd', '🐎'.repeat(256)];
    for (const xid of xids) await prepare(await world.connect(), xid);
    await world.restart();
    expect(await listed(world)).toEqual(xids);
    await expect(prepare(await world.connect(), 'x'.repeat(257))).rejects.toMatchObject(refused('bad-header', '256'));
  });
});

describe('the list', () => {
  it('has the time of each prepare, however many there are, and ends with a lasting name for its user', async () => {
    const world = await World.open({ auth: { users: [ADMIN, user('ann')] } });
    const client = await world.connect(login('ann'));
    const xids = Array.from({ length: 600 }, (_, n) => `x${n}`);
    for (const xid of xids) {
      client.post('BEGIN', { transaction: 't' });
      client.post('SEND', { destination: '/xa/prepare', transaction: 't', xid });
    }
    await client.sync();
    const preparedAt = String(world.clock.now());
    await world.advance(5000);
    const list = async (name: string) => {
      const reader = await world.consumer('/xa/prepared', {}, login(name));
      await reader.sync();
      return reader.inbox.map(({ headers }) => headers);
    };
    const before = await list('ann');
    expect(before.slice(0, -1)).toMatchObject(xids.map((xid) => ({ xid, timestamp: preparedAt })));
    await world.crash();
    expect((await list('ann')).at(-1)).toMatchObject({ browser: 'end', owner: before[600].owner });
    expect((await list('admin'))[0].owner).not.toBe(before[600].owner);
  });
});

describe('a prepare that is refused', () => {
  const frames: [string, Fields, string][] = [
    ['/xa/prepare', { xid: 'x1' }, 'missing-header'],
    ['/xa/prepare', { transaction: 't' }, 'missing-header'],
    ['/xa/prepare', { transaction: 'other', xid: 'x1' }, 'unknown-transaction'],
    ['/xa/commit', {}, 'missing-header'],
    ['/xa/commit', { xid: 'x1', transaction: 't' }, 'bad-header'],
    ['/xa/comit', { xid: 'x1' }, 'bad-destination'],
    ['/xa/prepared', {}, 'bad-destination'],
    ['/queue/a,/xa/commit', { xid: 'x1' }, 'bad-destination'],
  ];
  it.each(frames)('%s with %j is %s', async (destination, fields, code) => {
    const client = await (await World.open()).connect();
    await client.begin('t');
    await expect(client.send(destination, '', fields)).rejects.toMatchObject({ code });
  });

  it('ends its transaction as a refused COMMIT does, and does not use up the xid', async () => {
    const world = await World.open({ destinations: [{ match: INVOICES, maxMessages: 1 }] });
    await world.send(INVOICES, 'full');
    await world.send(JOBS, 'order');
    const worker = await prepareJob(world, 'x1', { refusals: 'receipt' });
    expect(worker.frames.at(-1)?.headers.refused).toBe('destination-full');
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['order 1*']);
    expect((await prepare(worker, 'x1')).headers.refused).toBeUndefined();
  });

  it('is one whose delivery has timed out', async () => {
    const world = await World.with({ ackTimeout: 1000 });
    await world.send(JOBS, 'order');
    const worker = await world.consumer(JOBS);
    const tx = await worker.begin();
    await worker.ack(await worker.receive(), tx);
    await world.advance(1000);
    await expect(worker.send('/xa/prepare', '', { ...tx, xid: 'x1' })).rejects.toMatchObject({
      code: 'delivery-not-held',
    });
  });

  it.each([
    ['sends to', (client: Client, tx: Fields) => client.send('/temp-topic/t', '', tx)],
    ['acknowledges from', async (client: Client, tx: Fields) => client.ack(await client.receive(), tx)],
  ])('is one that %s a temporary destination', async (_name, use) => {
    const client = await (await World.open()).consumer('/temp-queue/t');
    await client.send('/temp-queue/t', 'reply');
    const tx = await client.begin();
    await use(client, tx);
    await expect(client.send('/xa/prepare', '', { ...tx, xid: 'x1' })).rejects.toMatchObject(
      refused('bad-destination', 'temporary'),
    );
  });
});

it('a queue whose name begins with /xa/ is reached under /queue/', async () => {
  const world = await World.open();
  await world.send('/queue//xa/prepared', 'old');
  await world.restart();
  expect(await listed(world)).toEqual([]);
  await expect(world.consumer('/xa/other')).rejects.toMatchObject(refused('bad-destination', 'put /queue/ before it'));
  expect(bodies(await world.drain('/queue//xa/prepared'))).toEqual(['old']);
});

it("a topic's plain subscribers are those at the commit, and noLocal still knows the sender", async () => {
  const world = await World.open();
  const sender = await world.consumer(NEWS, { 'activemq.noLocal': true });
  await prepare(sender, 'x1', [NEWS, 'headline']);
  const late = await world.consumer(NEWS);
  await decide(world, 'commit', 'x1');
  expect([taken(sender), taken(late)]).toEqual([[], ['headline']]);
});
