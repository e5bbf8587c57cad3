import { describe, expect, test, vi } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, KIB, NEWS, numbered, taken, valuesOf, World } from '../support/world.ts';

describe('a queue', () => {
  test('gives each message to one subscriber, in turn', async () => {
    const world = await World.open();
    const workers = [await world.consumer(JOBS), await world.consumer(JOBS), await world.consumer(JOBS)];
    await world.send(JOBS, numbered(6));
    expect(workers.map((worker) => taken(worker).join()).sort()).toEqual(['0,3', '1,4', '2,5']);
  });

  test('passes over a subscriber that is full', async () => {
    const world = await World.open();
    const [busy, free] = [await world.consumer(JOBS, { 'prefetch-count': 1 }), await world.consumer(JOBS)];
    await world.send(JOBS, numbered(6));
    expect([busy.inbox.length, free.inbox.length]).toEqual([1, 5]);
  });

  test.each(['jobs', '/elsewhere/jobs', '/queues/jobs', '订单 1'])('is what %j names', async (name) => {
    const world = await World.open();
    await world.send(name, 'job');
    await world.crash();
    expect(valuesOf('destination', await world.drain(`/queue/${name}`))).toEqual([`/queue/${name}`]);
  });

  test.each(['crash', 'restart'] as const)('keeps only what is persistent across a %s', async (stop) => {
    const world = await World.open();
    await world.send(JOBS, 'by default');
    await world.send(JOBS, 'passing', { persistent: false });
    await world.send(JOBS, 'asked for', { persistent: true });
    await world[stop]();
    await world.send(JOBS, 'new');
    expect(bodies(await world.drain(JOBS))).toEqual(['by default', 'asked for', 'new']);
  });

  test("keeps a connection's order, so what needs no disk waits behind what does", async () => {
    const world = await World.open();
    const [worker, sender] = [await world.consumer(JOBS), await world.connect()];
    world.disk.writes.hold();
    for (const body of numbered(6)) sender.post('SEND', { destination: JOBS, persistent: Number(body) % 2 > 0 }, body);
    await world.settle();
    world.disk.writes.release();
    await sender.sync();
    expect(taken(worker)).toEqual(numbered(6));
  });

  describe('with a subscriber that needs no ACK', () => {
    const PASSING = { persistent: false };
    const AUTO = { ack: 'auto' };

    test('hands over what needs no disk in turn, and counts it', async () => {
      const world = await World.open();
      const workers = [await world.consumer(JOBS, AUTO), await world.consumer(JOBS, AUTO)];
      const add = vi.spyOn(world.core.journal, 'add');
      await world.send(JOBS, numbered(4), PASSING);
      expect(workers.map((worker) => taken(worker).join()).sort()).toEqual(['0,2', '1,3']);
      expect(add).not.toHaveBeenCalled();
      const { queues, counters } = world.core;
      expect(queues.byName.get(JOBS)).toMatchObject({ enqueued: 4, dequeued: 4, ready: 0 });
      expect(counters).toMatchObject({ published: 4, delivered: 4, acknowledged: 4 });
    });

    test('hands over nothing while it is paused, or that has expired', async () => {
      const world = await World.open();
      const worker = await world.consumer(JOBS, AUTO);
      const { queues } = world.core;
      await world.send(JOBS, 'expired', { ...PASSING, expires: 1 });
      queues.setPaused(queues.byName.get(JOBS), true);
      await world.send(JOBS, 'held', PASSING);
      expect(taken(worker)).toEqual([]);
      queues.setPaused(queues.byName.get(JOBS), false);
      await world.send(JOBS, 'later', PASSING);
      expect(taken(worker)).toEqual(['held', 'later']);
    });

    test('keeps to one subscriber if it is strictly ordered', async () => {
      const world = await World.open({ destinations: [{ match: JOBS, redelivery: { nonBlockingRedelivery: false } }] });
      const workers = [await world.consumer(JOBS, AUTO), await world.consumer(JOBS, AUTO)];
      for (const body of numbered(4)) await world.send(JOBS, body, PASSING);
      expect(workers.map((worker) => taken(worker).join()).sort()).toEqual(['', '0,1,2,3']);
    });

    test('hands over nothing ahead of an earlier send to another queue', async () => {
      const world = await World.open();
      const [worker, sender] = [await world.consumer('/queue/a,/queue/b', AUTO), await world.connect()];
      sender.post('SEND', { destination: '/queue/a' }, 'stored');
      sender.post('SEND', { destination: '/queue/b', ...PASSING }, 'passing');
      await sender.sync();
      expect(taken(worker)).toEqual(['stored', 'passing']);
    });
  });

  test('leaves nothing on disk once it is consumed', async () => {
    const world = await World.open();
    for (const name of numbered(50)) await world.send(`/queue/q.${name}`, numbered(5, KIB));
    expect(await world.drain('/queue/q.*')).toHaveLength(250);
    await world.restart();
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });
});

describe('a topic', () => {
  test('gives a copy to each subscriber that is present, and is no queue of the same name', async () => {
    const world = await World.open();
    await world.send(NEWS, 'before');
    const readers = [await world.consumer(NEWS), await world.consumer(NEWS), await world.consumer('/queue/news')];
    await world.send(NEWS, ['a', 'b']);
    expect(readers.map(taken)).toEqual([['a', 'b'], ['a', 'b'], []]);
  });

  test('stores nothing for plain subscribers, and what they leave is gone', async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS);
    await world.send(NEWS, numbered(10, KIB));
    expect(await world.storedBytes()).toBeLessThan(KIB);
    await reader.disconnect();
    expect(await world.drain(NEWS)).toEqual([]);
  });

  test('activemq.noLocal leaves out what its own connection sent, even in a transaction', async () => {
    const world = await World.open();
    const [local, other] = [await world.consumer(NEWS, { 'activemq.noLocal': true }), await world.consumer(NEWS)];
    await local.send(NEWS, 'mine');
    const tx = await local.begin();
    await local.send(NEWS, 'also mine', tx);
    await local.commit(tx);
    await other.send(NEWS, 'theirs');
    expect([taken(local), taken(other)]).toEqual([['theirs'], ['mine', 'also mine', 'theirs']]);
  });
});

describe.each([JOBS, NEWS])('a MESSAGE from %s', (destination) => {
  async function delivered(fields = {}, body: string | Buffer = '折扣', login = {}) {
    const world = await World.open();
    const reader = await world.consumer(destination, { id: 'mine' });
    await (await world.connect(login)).send(destination, body, fields);
    return { ...(await reader.receive()), now: String(world.clock.now()) };
  }

  test('has these headers and no others', async () => {
    const { headers, now } = await delivered({}, '折扣', { login: 'ann' });
    expect({ ...headers }).toEqual({
      destination,
      'message-id': expect.any(String),
      subscription: 'mine',
      ack: expect.any(String),
      'content-length': '6',
      timestamp: now,
      expires: '0',
      priority: '4',
      persistent: 'true',
      JMSXDeliveryCount: '1',
      JMSXUserID: 'ann',
    });
  });

  test('passes on the body and the other headers unchanged', async () => {
    const own = { 'content-type': 'a/b', 'correlation-id': ' 7 ', 'reply-to': 'anywhere', 名: 'a:b\n\\', empty: '' };
    const bytes = Buffer.from(numbered(256).map(Number));
    expect(await delivered(own, bytes)).toMatchObject({ headers: own, bytes });
  });

  test('has nothing that the sender claimed for the broker', async () => {
    const names = ['message-id', 'subscription', 'ack', 'redelivered', 'JMSXDeliveryCount', 'JMSXUserID', 'browser'];
    const { head } = await delivered(Object.fromEntries(names.map((name) => [name, 'forged'])));
    expect(head).not.toContain('forged');
  });

  test('has nothing that was only for the SEND', async () => {
    const { head } = await delivered({ persistent: false, expiration: 5000, AMQ_SCHEDULED_DELAY: 0 });
    expect(head).not.toMatch(/^(receipt|persistent|expiration|AMQ_SCHEDULED_\w+):/m);
  });
});

test('a message keeps its id and headers on each delivery, and no id comes twice, whatever the restarts', async () => {
  const world = await World.open();
  const ids: string[] = [];
  for (const stop of ['crash', 'restart', 'crash'] as const) {
    const reader = await world.consumer(`${NEWS},${JOBS}`, { ack: 'auto' });
    await world.send(NEWS, ['a', 'b']);
    await world.send(JOBS, ['a', 'b'], { persistent: false });
    ids.push(...valuesOf('message-id', reader.inbox));
    world.clock.jump(-60_000);
    await world[stop]();
  }
  await world.send(JOBS, 'job', { note: 'kept' });
  const { ack: _, ...first } = (await (await world.consumer(JOBS)).receive()).headers;
  await world.crash('forget', 5000);
  expect(await world.drain(JOBS)).toMatchObject([{ headers: first }]);
  expect(new Set([...ids, first['message-id']]).size).toBe(13);
});

describe('priority', () => {
  async function prioritised(fields = {}) {
    const world = await World.open();
    const sender = await world.connect();
    const tx = await sender.begin();
    for (const body of ['0a', '4a', '9a', '5a', '9b', '0b']) {
      await sender.send(JOBS, body, { priority: body[0], ...tx, ...fields });
    }
    await sender.commit(tx);
    await sender.send(JOBS, '4b');
    return world;
  }
  const ORDER = ['9a', '9b', '5a', '4a', '4b', '0a', '0b'];

  test.each([true, false])(
    'higher goes first, then older, and the default is 4 (persistent:%s)',
    async (persistent) => {
      expect(bodies(await (await prioritised({ persistent })).drain(JOBS))).toEqual(ORDER);
    },
  );

  test('holds across a crash, and for a browser', async () => {
    const world = await prioritised();
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual(ORDER);
    expect(bodies(await world.drain(JOBS))).toEqual(ORDER);
  });

  test('an urgent message goes ahead of a retry that is due', async () => {
    const world = await World.open();
    await world.send(JOBS, ['retried', 'busy', 'waiting']);
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
    await worker.nack(await worker.receive());
    await world.advance(1000);
    await world.send(JOBS, 'urgent', { priority: 9 });
    await worker.ack(await worker.receive());
    await worker.disconnect();
    expect([taken(worker), attempts(await world.drain(JOBS))]).toEqual([
      ['urgent'],
      ['urgent 1*', 'retried 2*', 'waiting 1'],
    ]);
  });
});

describe('activemq.exclusive', () => {
  const EXCLUSIVE = { 'activemq.exclusive': true };

  test('the first that asks gets all, even when it is full, and then the next does', async () => {
    const world = await World.open();
    const plain = await world.consumer(JOBS);
    const first = await world.consumer(JOBS, { ...EXCLUSIVE, 'prefetch-count': 2 });
    const second = await world.consumer(JOBS, EXCLUSIVE);
    await world.send(JOBS, ['a', 'b', 'c']);
    expect([plain, first, second].map(taken)).toEqual([[], ['a', 'b'], []]);
    await first.disconnect();
    expect([plain, second].map(taken)).toEqual([[], ['a', 'b', 'c']]);
    await second.unsubscribe(JOBS);
    expect(taken(plain)).toEqual(['a', 'b', 'c']);
  });

  test('it gets the retries too', async () => {
    const world = await World.open();
    const [owner, plain] = [await world.consumer(JOBS, EXCLUSIVE), await world.consumer(JOBS)];
    await world.send(JOBS, 'job');
    await owner.nack(await owner.receive(), { delay: 0 });
    expect([owner, plain].map(taken)).toEqual([['job'], []]);
  });
});
