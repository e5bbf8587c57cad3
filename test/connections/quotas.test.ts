import { describe, expect, test, vi } from 'vitest';
import { AS_ADMIN, as } from '../access/guarded.ts';
import { sign } from '../access/support.ts';
import {
  declined,
  durable,
  expectAllGivenBack,
  IN_RECEIPTS,
  loggedReasons,
  overQuota,
  refusalIn,
  visit,
  withQuota,
  worldWithQuota,
} from '../support/quotas.ts';
import { IS_THROUGH_EDGE, JOBS, KIB, MIB, NEWS, numbered, refused, taken } from '../support/world.ts';

const LATER = { AMQ_SCHEDULED_DELAY: 60_000 };
const TOO_MANY = refused('too-many-connections');

describe('connections', () => {
  test('are counted for each user, and a refused login leaves nothing', async () => {
    const world = await worldWithQuota({ connections: 2 });
    const [first, second, bob] = [await visit(world), await visit(world), await visit(world, 'bob')];
    await expect(visit(world)).rejects.toMatchObject(refused('too-many-connections', 'quota connections, which is 2'));
    expect(world.connections.context.users.exceeded.connections).toBe(1);
    expect(loggedReasons(world)).toEqual([expect.stringContaining('raise it in auth.quotas')]);
    await first.disconnect();
    for (const client of [second, bob, await visit(world)]) await client.disconnect();
    await expectAllGivenBack(world);
  });

  test('each anonymous one is a user of its own', async () => {
    const world = await worldWithQuota({ connections: 1, subscriptions: 1 });
    for (const _ of numbered(3)) await world.consumer(NEWS);
    expect(world.connections.context.users.visitors.connections).toBe(3);
  });

  test('a lower quota keeps those that are open, and refuses the next', async () => {
    const world = await worldWithQuota({ connections: 3 });
    const open = [await visit(world), await visit(world)];
    await world.reload(withQuota({ connections: 1 }));
    await expect(visit(world)).rejects.toMatchObject(TOO_MANY);
    for (const client of open) await client.disconnect();
    await expectAllGivenBack(world);
  });
});

describe('subscriptions', () => {
  test('count each name of a composite, over all connections', async () => {
    const world = await worldWithQuota({ subscriptions: 3 });
    const [one, other] = [await visit(world), await visit(world, 'ann', IN_RECEIPTS)];
    await one.subscribe('/topic/a,/queue/b', { id: 'two' });
    expect(await other.subscribe('/topic/c,/topic/d')).toMatchObject(declined('quota-exceeded', 'subscriptions'));
    expect(await refusalIn(other.subscribe('/topic/c'))).toBeUndefined();
    expect(await refusalIn(other.subscribe('/topic/d'))).toBe('quota-exceeded');
    await one.unsubscribe('two');
    expect(await refusalIn(other.subscribe('/topic/d,/topic/e'))).toBeUndefined();
    expect(world.engine.connections.context.users.exceeded.subscriptions).toBe(2);
  });

  test('count each queue of a wildcard, which is ended when it outgrows them', async () => {
    const world = await worldWithQuota({ subscriptions: 3 });
    const keeper = await visit(world);
    const ann = await visit(world);
    await ann.subscribe('/queue/w.*', { ack: 'client' });
    for (const name of ['a', 'b', 'c']) await world.send(`/queue/w.${name}`, name);
    expect(taken(ann)).toEqual(['a', 'b', 'c']);
    await world.send('/queue/w.d', 'd');
    expect(await ann.refusal()).toMatchObject(overQuota('subscriptions'));
    await expect((await visit(world)).subscribe('/queue/w.*')).rejects.toMatchObject(overQuota('subscriptions'));
    await keeper.subscribe('/topic/a,/topic/b,/topic/c');
    expect((await world.drain('/queue/w.*')).map(({ headers }) => headers.JMSXDeliveryCount)).toEqual([
      '1',
      '1',
      '1',
      '1',
    ]);
  });

  test('a wildcard gives back a queue that is forgotten', async () => {
    const world = await worldWithQuota({ subscriptions: 2 });
    const ann = await visit(world);
    await ann.subscribe('/queue/w.*');
    for (const name of numbered(6)) {
      await world.send(`/queue/w.${name}`, name);
      await world.advance(1000);
    }
    expect(taken(ann)).toEqual(numbered(6));
  });

  test('follow a renewed token and a reload', async () => {
    const world = await worldWithQuota({ subscriptions: 1 });
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    const add = (name: string) => refusalIn(ann.subscribe(`/topic/${name}`));
    expect([await add('a'), await add('b')]).toEqual([undefined, 'quota-exceeded']);
    await ann.send('/auth/renew', await sign({ sub: 'ann', groups: ['gold'] }));
    expect(await add('b')).toBeUndefined();
    await ann.send('/auth/renew', await sign({ sub: 'ann' }));
    expect(await add('c')).toBe('quota-exceeded');
    await world.reload(withQuota({ subscriptions: 3 }));
    expect([await add('c'), await add('d')]).toEqual([undefined, 'quota-exceeded']);
  });
});

describe('durable subscriptions', () => {
  test('count whether attached or not, across a restart, until one is deleted', async () => {
    const world = await worldWithQuota({ durableSubscriptions: 2 });
    await (await visit(world)).subscribe(NEWS, durable('a'));
    await (await visit(world, 'ann', { 'client-id': 'phone' })).subscribe(NEWS, durable('b'));
    await world.crash();
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    expect(await ann.subscribe(NEWS, durable('c'))).toMatchObject(declined('quota-exceeded', 'durableSubscriptions'));
    expect(await refusalIn(ann.subscribe(NEWS, durable('a')))).toBeUndefined();
    await (await visit(world, 'bob')).subscribe(NEWS, durable('c'));
    await ann.unsubscribe('a', durable('a'));
    expect(await refusalIn(ann.subscribe(NEWS, durable('c')))).toBeUndefined();
  });

  test("attaching one does not look at the user's others", async () => {
    const world = await worldWithQuota({ durableSubscriptions: 100 });
    const ann = await visit(world);
    for (const name of numbered(50)) await ann.subscribe(NEWS, durable(name));
    await ann.unsubscribe('7');
    const costOf = vi.spyOn(world.core.queues.bindings, 'costOf');
    await ann.subscribe(NEWS, durable('7'));
    expect(new Set(costOf.mock.calls.map(([queue]) => queue.name))).toEqual(new Set(['/durable/ann/page/7']));
  });

  test('an anonymous client has none', async () => {
    const client = await (await worldWithQuota({})).connect({ 'client-id': 'page' });
    await expect(client.subscribe(NEWS, durable('a'))).rejects.toMatchObject(overQuota('durableSubscriptions'));
  });
});

describe('searches', () => {
  const TWO = { selector: "a LIKE '%x%y%' OR b LIKE '%z%' OR c LIKE 'start%' OR d LIKE '%end'" };

  test("are counted over a user's connections, however long those have been idle, and given back", async () => {
    const world = await worldWithQuota({ searches: 3 });
    const [first, second] = [await visit(world), await visit(world, 'ann', IN_RECEIPTS)];
    await first.subscribe(NEWS, TWO);
    await world.advance(60_000);
    expect(await second.subscribe(NEWS, TWO)).toMatchObject(declined('quota-exceeded', 'searches'));
    await first.disconnect();
    expect(await refusalIn(second.subscribe(NEWS, TWO))).toBeUndefined();
  });

  test('text with a _ counts as 16', async () => {
    const ann = await visit(await worldWithQuota({ searches: 16 }), 'ann', IN_RECEIPTS);
    expect(await refusalIn(ann.subscribe(NEWS, { selector: "a LIKE '%x_y%'" }))).toBeUndefined();
    expect(await ann.subscribe(JOBS, { selector: "a LIKE '%x%'" })).toMatchObject(
      declined('quota-exceeded', 'searches'),
    );
  });

  test('those of durable subscriptions count while the user is away', async () => {
    const world = await worldWithQuota({ searches: 3 });
    await (await visit(world)).subscribe(NEWS, { ...durable('a'), ...TWO });
    await world.crash();
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    expect(await ann.subscribe(NEWS, { ...durable('b'), ...TWO })).toMatchObject(
      declined('quota-exceeded', 'searches'),
    );
    expect(await refusalIn(ann.subscribe(NEWS, { ...durable('a'), ...TWO }))).toBeUndefined();
  });

  test('a durable subscription gives its own back when its selector changes, and when it is deleted', async () => {
    const ann = await visit(await worldWithQuota({ searches: 3 }), 'ann', IN_RECEIPTS);
    const leave = async (name: string, fields = {}) => {
      const refusal = await refusalIn(ann.subscribe(NEWS, { ...durable(name), ...fields }));
      if (!refusal) await ann.unsubscribe(name);
      return refusal;
    };
    expect([await leave('a', TWO), await leave('b', TWO)]).toEqual([undefined, 'quota-exceeded']);
    expect([await leave('a'), await leave('b', TWO)]).toEqual([undefined, undefined]);
    await ann.unsubscribe('b', durable('b'));
    expect(await leave('c', TWO)).toBeUndefined();
  });
});

describe('schedules', () => {
  test.each([LATER, { AMQ_SCHEDULED_CRON: '* * * * *' }, { AMQ_SCHEDULED_REPEAT: 1, AMQ_SCHEDULED_PERIOD: 10 }])(
    'a visitor has none by default: %j',
    async (timing) => {
      const world = await worldWithQuota({});
      await expect((await visit(world)).send(JOBS, '', timing)).rejects.toMatchObject(overQuota('schedules'));
      expect(world.core.schedules.count).toBe(0);
    },
  );

  test('count until their last delivery, across a crash', async () => {
    const world = await worldWithQuota({ schedules: 1 });
    await (await visit(world)).send(JOBS, 'twice', { ...LATER, AMQ_SCHEDULED_REPEAT: 1, AMQ_SCHEDULED_PERIOD: 5000 });
    await world.crash();
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    await world.advance(60_000);
    expect(await refusalIn(ann.send(JOBS, '', LATER))).toBe('quota-exceeded');
    await world.advance(5000);
    expect(await refusalIn(ann.send(JOBS, '', LATER))).toBeUndefined();
  });

  test("a transaction's are counted together", async () => {
    const world = await worldWithQuota({ schedules: 2 });
    const ann = await visit(world);
    const tx = await ann.begin();
    await ann.sendAll(JOBS, numbered(3), { ...LATER, ...tx });
    await expect(ann.commit(tx)).rejects.toMatchObject(overQuota('schedules'));
    await (await visit(world)).sendAll(JOBS, numbered(2), LATER);
    expect(world.core.schedules.count).toBe(2);
  });
});

describe('messageBytes', () => {
  test('refuses a frame as soon as its length is known', async () => {
    const ann = await visit(await worldWithQuota({ messageBytes: KIB }));
    await ann.send(JOBS, 'x'.repeat(900));
    ann.write(`SEND\ndestination:${JOBS}\ncontent-length:2000\n\n`);
    expect(await ann.refusal()).toMatchObject(overQuota('messageBytes'));
  });

  test.each([
    ['with', `content-length:${64 * KIB}\n`, '\0'],
    ['without', '', 'x'],
  ])('a frame %s content-length is discarded as it comes, and the next is read', async (_, length, filler) => {
    const world = await worldWithQuota({ messageBytes: 8 * KIB });
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    ann.write(`SEND\ndestination:${JOBS}\nreceipt:big\n${length}\n`);
    for (const _ of numbered(16)) {
      ann.write(filler.repeat(4 * KIB));
      await world.settle();
    }
    expect(world.core.memory.clients.bytes).toBe(0);
    ann.write('\0');
    await ann.send(JOBS, 'small');
    expect(ann.frames.filter(({ headers }) => headers['receipt-id'] === 'big')).toMatchObject([
      declined('quota-exceeded', 'messageBytes'),
    ]);
    expect(await world.waiting(JOBS)).toEqual(['small']);
  });

  test('a frame that is discarded dooms its transaction', async () => {
    const world = await worldWithQuota({ messageBytes: KIB });
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    const tx = await ann.begin();
    await ann.send(JOBS, 'small', tx);
    ann.write(`SEND\ndestination:${JOBS}\ntransaction:${tx.transaction}\n\n${'x'.repeat(2 * KIB)}`);
    await world.settle();
    ann.write('\0');
    expect(await ann.commit(tx)).toMatchObject(declined('quota-exceeded', 'messageBytes'));
    expect(await world.waiting(JOBS)).toEqual([]);
  });
});

describe('memoryBytes', () => {
  const QUOTA = { memoryBytes: 64 * KIB };
  const BODY = 'x'.repeat(40 * KIB);

  test('counts transactions over all connections, until they end', async () => {
    const world = await worldWithQuota(QUOTA);
    const [one, other] = [await visit(world), await visit(world, 'ann', IN_RECEIPTS)];
    const tx = await one.begin();
    await one.send(JOBS, BODY, tx);
    expect(await other.send(JOBS, BODY, await other.begin())).toMatchObject(declined('quota-exceeded', 'memoryBytes'));
    await one.commit(tx);
    expect(await refusalIn(other.send(JOBS, BODY, await other.begin()))).toBeUndefined();
  });

  test('counts partial frames', async () => {
    const world = await worldWithQuota(QUOTA);
    const [one, other] = [await visit(world), await visit(world)];
    for (const client of [one, other])
      client.write(`SEND\ndestination:${JOBS}\ncontent-length:${BODY.length + 1}\n\n${BODY}`);
    expect(await other.refusal()).toMatchObject(overQuota('memoryBytes'));
    one.write('x\0');
    await one.disconnect();
    await expectAllGivenBack(world);
  });

  test.each([
    ['selectors', (n: number) => ['/topic/a', { id: n, selector: `a = '${String(n).padEnd(4000, 'x')}'` }]],
    ['temporary destinations', (n: number) => [`/temp-queue/${n}`, {}]],
  ])('counts %s', async (_, nth) => {
    const world = await worldWithQuota(QUOTA);
    const ann = await visit(world);
    for (let n = 0; n < 64; n++) ann.post('SUBSCRIBE', { id: n, destination: nth(n)[0], ...nth(n)[1] });
    expect(await ann.refusal()).toMatchObject(overQuota('memoryBytes'));
    await expectAllGivenBack(world);
  });

  test('a user who has used it all can still commit, though the frame comes in two reads', async () => {
    const world = await worldWithQuota(QUOTA);
    const ann = await visit(world);
    const tx = await ann.begin();
    await ann.send(JOBS, BODY, tx);
    await world.reload(withQuota({ memoryBytes: world.engine.connections.context.users.visitors.heldBytes }));
    ann.write(`COMMIT\ntransaction:${tx.transaction}\nrece`);
    await world.settle();
    ann.write('ipt:done\n\n\0');
    await ann.receipt('done');
    expect(await world.waiting(JOBS)).toEqual([BODY]);
  });

  test.each(['disconnects', 'is lost', 'is refused', 'becomes an admin'])(
    'all is given back when a visitor %s',
    async (how) => {
      const config = withQuota({});
      Object.assign(config.auth.jwt, { adminGroups: ['admins'] });
      const world = await worldWithQuota({}, config);
      const [ann, noOne] = [await visit(world), await world.connect()];
      await world.send('/queue/w.a', numbered(4, KIB));
      await world.send('/queue/w.b', numbered(4, 100 * KIB));
      for (const client of [ann, noOne]) {
        await client.subscribe('/queue/w.*', { ack: 'client-individual', 'prefetch-count': 4, selector: 'a IS NULL' });
        await client.send('/temp-queue/replies', 'unread');
        const tx = await client.begin();
        await client.ack(await client.receive(), tx);
        await client.send(JOBS, BODY, tx);
      }
      const { user } = [...world.connections.all].find(({ login }) => login.identity.user === 'ann').login.account;
      if (how === 'becomes an admin') await ann.send('/auth/renew', await sign({ sub: 'ann', groups: ['admins'] }));
      for (const client of [ann, noOne]) {
        if (how === 'disconnects') await client.disconnect();
        else client.write(how === 'is refused' ? 'NONSENSE\n\n\0' : `SEND\ndestination:${JOBS}\n\n${BODY}`);
        await world.settle();
        client.socket.destroy();
      }
      await expectAllGivenBack(world);
      expect(user).toMatchObject({ connections: 0, accounts: 0, subscriptions: 0, heldBytes: 0, inFlightBytes: 0 });
    },
  );

  test('a temporary queue that is deleted as its owner leaves is given back once', async () => {
    const world = await worldWithQuota({});
    const ann = await visit(world);
    await ann.sendAll('/temp-queue/replies', numbered(3, KIB));
    const { queues } = world.core;
    world.disk.writes.hold();
    await world.connect().then((client) => client.post('SEND', { destination: JOBS }));
    await world.settle();
    queues.delete([...queues.byName.values()].find(({ address }) => address.scope === 'temporary'));
    for (const session of world.connections.all) session.end('orderly');
    world.disk.writes.release();
    await expectAllGivenBack(world);
  });
});

describe('all visitors together', () => {
  test('leave a tenth of the connections', async () => {
    const world = await worldWithQuota({}, { limits: { maxConnections: 10 } });
    for (const _ of numbered(9)) await world.connect();
    await expect(visit(world)).rejects.toMatchObject(refused('too-many-connections', 'Visitors'));
    await world.connect(AS_ADMIN);
  });

  test('leave a tenth of the destinations', async () => {
    const world = await worldWithQuota({}, { limits: { maxDestinations: 10 } });
    const ann = await visit(world, 'ann', IN_RECEIPTS);
    for (const name of numbered(9)) await ann.send(`/queue/${name}`);
    const attempts = [
      ann.send(JOBS),
      ann.subscribe(NEWS),
      ann.subscribe('/temp-queue/a'),
      ann.subscribe(NEWS, durable('a')),
    ];
    for (const attempt of attempts) expect(await refusalIn(attempt)).toBe('too-many-destinations');
    await world.send(JOBS, 'from the shop');
  });

  test.each([
    ['visitors', 0.9, (n: string) => as(`user${n}`)],
    ['anonymous clients', 0.25, () => ({})],
  ])('%s hold at most %d of the memory', async (_, share, login) => {
    const world = await worldWithQuota({}, { limits: { memoryBytes: 4 * MIB } });
    const codes = new Set();
    for (const n of numbered(40)) {
      const client = await world.connect({ ...(await login(n)), ...IN_RECEIPTS });
      codes.add(await refusalIn(client.send(JOBS, 'x'.repeat(120 * KIB), await client.begin())));
    }
    expect([...codes]).toEqual([undefined, 'memory-full']);
    expect(world.engine.connections.context.users.visitors.heldBytes / (4 * MIB)).toBeLessThanOrEqual(share);
    expect(world.engine.connections.context.users.visitors.heldBytes / (4 * MIB)).toBeGreaterThan(share - 0.05);
    await world.send(JOBS, 'x'.repeat(200 * KIB));
  });
});

describe('when memory is short', () => {
  test('the user who holds most pays, though each of their connections holds less than another', async () => {
    const world = await worldWithQuota({}, { limits: { memoryBytes: 4 * MIB } });
    const hold = async (client, bytes) =>
      client.sendAll(JOBS, numbered(bytes / (64 * KIB), 64 * KIB), await client.begin());
    const leaks = [];
    for (const _ of numbered(6)) leaks.push(await visit(world));
    for (const leak of leaks) await hold(leak, 512 * KIB);
    const shop = await world.connect(AS_ADMIN);
    await hold(shop, 1280 * KIB);
    const closed = leaks.filter(({ isClosed }) => isClosed);
    // An edge holds the frames that are still coming in, which leaves the leader more room.
    expect([shop.isClosed, closed.length]).toEqual([false, IS_THROUGH_EDGE ? 1 : 2]);
    expect(await closed[0].refusal()).toMatchObject(refused('memory-full', 'held most'));
  });

  test("open transactions cut no one else's prefetch", async () => {
    const world = await worldWithQuota({}, { limits: { memoryBytes: 4 * MIB } });
    const ann = await visit(world);
    await ann.sendAll(NEWS, numbered(50, 64 * KIB), await ann.begin());
    await world.send(JOBS, numbered(200));
    expect(taken(await world.consumer(JOBS, {}, AS_ADMIN))).toEqual(numbered(200));
    expect(ann.isClosed).toBe(false);
  });
});
