import { describe, expect, test } from 'vitest';
import { settingsFrom } from '../../src/config/load.ts';
import { as, FORBIDDEN, guardedWorld } from '../access/guarded.ts';
import { operate } from '../admin/support.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, refused, taken, valuesOf, World } from '../support/world.ts';

const SHOP = { 'client-id': 'shop' };
const BAD = refused('bad-destination');

test('on TCP a line feed follows each frame, whatever its size', async () => {
  const world = await World.open();
  await world.send(JOBS, ['small', 'x'.repeat(100 * KIB)]);
  const client = world.dial();
  let wire = '';
  client.socket.on('data', (bytes) => {
    wire += bytes;
  });
  await (await client.logIn()).subscribe(JOBS);
  expect(client.inbox.map(({ body }) => body.length)).toEqual([5, 100 * KIB]);
  expect(wire.match(/\0.?/gs)).toEqual(Array(4).fill('\0\n'));
});

test('no value in CONNECTED has a space or a colon', async () => {
  const { headers } = (await (await World.open()).connect()).frames[0];
  expect(Object.values(headers).join()).not.toMatch(/[ :]/);
  expect(headers.server).toContain('ActiveMQ');
});

describe('destination options', () => {
  test('are no part of the name, and do what their headers do', async () => {
    const world = await World.open();
    const options = `consumer.exclusive=true&consumer.prefetchSize=2&consumer.selector=${encodeURIComponent("n IN ('1','2')")}`;
    const [other, exclusive] = [await world.consumer(JOBS), await world.consumer(`${JOBS}?${options}`)];
    await world.send(`${JOBS}?consumer.exclusive=true`, ['a', 'b', 'c'], { n: 1 });
    expect([taken(exclusive), taken(other)]).toEqual([['a', 'b'], []]);
  });

  test('one with no counterpart, or that contradicts a header, is refused', async () => {
    const world = await World.open();
    await expect(world.consumer(`${JOBS}?consumer.priority=5`)).rejects.toMatchObject(
      refused('bad-destination', 'consumer.priority'),
    );
    await expect(world.send(`${JOBS}?x=1`, 'a')).rejects.toMatchObject(BAD);
    await expect(world.consumer(`${JOBS}?consumer.selector=a`, { selector: 'b' })).rejects.toMatchObject(
      refused('bad-header'),
    );
  });

  test.each(['consumer.exclusive=true,other', 'consumer.selector=a,/queue/other'])(
    'a destination after ?%s is refused, and not silently left out',
    async (rest) => {
      const world = await World.open();
      await expect(world.send(`${JOBS}?${rest}`, 'a')).rejects.toMatchObject(refused('bad-destination', 'last'));
    },
  );

  test("a user's name may have a question mark", async () => {
    const world = await World.open();
    const page = await world.consumer('/user/queue/inbox', {}, { login: 'who?' });
    await world.send('/user/who?/queue/inbox', 'hello');
    expect(taken(page)).toEqual(['hello']);
  });
});

describe("RabbitMQ's names", () => {
  test.each(['/exchange/amq.topic/a.#', '/exchange/amq.direct/a.b', '/topic/#'])(
    'each subscriber of %s gets a copy',
    async (name) => {
      const world = await World.open();
      const readers = [await world.consumer(name), await world.consumer(name)];
      await world.send('/exchange/amq.topic/a.b', 'tick');
      expect(readers.map(({ inbox }) => valuesOf('destination', inbox))).toEqual([['/topic/a.b'], ['/topic/a.b']]);
    },
  );

  test('/amq/queue/X is /queue/X, and in a queue "#" is no wildcard', async () => {
    const world = await World.open();
    await world.send('/amq/queue/a.#,/queue/a.b', 'job');
    expect(valuesOf('destination', await world.drain('/queue/a.#'))).toEqual(['/queue/a.#']);
  });

  test.each(['/exchange/shop/a', '/exchange/amq.fanout', '/exchange/amq.topic', '/amq/x', '/topic/#.a'])(
    '%s is refused',
    async (name) => {
      const world = await World.open();
      await expect(world.consumer(name)).rejects.toMatchObject(BAD);
      await expect(world.send(name, 'x')).rejects.toMatchObject(BAD);
    },
  );

  test('come under the rules of the names that they stand for', async () => {
    const world = await guardedWorld({
      rules: [
        { match: '/queue/>', read: ['everyone'] },
        { match: '/topic/a.*', read: ['everyone'] },
      ],
    });
    await world.consumer('/exchange/amq.topic/a.b', {}, await as('ann'));
    for (const name of ['/exchange/amq.topic/b', '/topic/a.#'])
      await expect(world.consumer(name, {}, await as('ann'))).rejects.toMatchObject(FORBIDDEN);
  });

  test.each(['/topic/a.#', '/exchange/amq.topic/a', '/amq/queue/a'])(
    'a config with %s stops the start',
    async (match) => {
      await expect(async () => settingsFrom({ destinations: [{ match }] })).rejects.toThrow('Write');
    },
  );

  test('queues that were stored under such names can be read and moved', async () => {
    const { world, api } = await operate();
    await world.send('/queue//exchange/x', 'one');
    await world.send(JOBS, 'two');
    await api.post('move', { destination: JOBS, to: '/queue/old?x=1' });
    await api.post('move', { destination: '/queue/old?x=1', to: '/exchange/x' });
    expect(await world.waiting('/queue//exchange/x')).toEqual(['one', 'two']);
  });
});

describe('durable subscriptions', () => {
  test.each([
    [NEWS, { 'durable-subscriber-name': 'n' }, { 'durable-subscriber-name': 'n' }],
    [NEWS, { 'activemq.subcriptionName': 'n' }, { 'activemq.subcriptionName': 'n' }],
    ['news', { 'durable-subscription-name': 'n' }, { 'durable-subscription-name': 'n' }],
    [NEWS, { persistent: true, 'auto-delete': false }, { persistent: true }],
    [NEWS, { durable: true, 'auto-delete': false }, { durable: true }],
  ])('%s with %j is durable until an UNSUBSCRIBE with %j', async (name, fields, toDelete) => {
    const world = await World.open();
    await (await world.consumer(name, fields, SHOP)).disconnect();
    await world.send(NEWS, 'missed');
    const reader = await world.consumer(name, fields, SHOP);
    expect(taken(reader)).toEqual(['missed']);
    await reader.unsubscribe(name, toDelete);
    expect([...world.core.queues.byName.keys()]).toEqual([]);
  });

  test.each([
    [JOBS, { 'activemq.subscriptionName': 'n' }],
    [`${JOBS},${NEWS}`, { durable: true, 'auto-delete': false }],
    ['/temp-topic/t', { 'activemq.subscriptionName': 'n' }],
    [JOBS, { 'subscription-type': 'MULTICAST' }],
    [NEWS, { 'subscription-type': 'ANYCAST' }],
  ])('%s with %j is refused', async (name, fields) => {
    await expect((await World.open()).consumer(name, fields, SHOP)).rejects.toMatchObject(BAD);
  });

  test.each([
    ['/topic/other', {}],
    [NEWS, { selector: 'a = 1' }],
  ])('a name in use is refused for %s with %j, and the first carries on', async (name, fields) => {
    const world = await World.open();
    const NAMED = { 'activemq.subscriptionName': 'n' };
    const reader = await world.consumer(NEWS, NAMED, { ...SHOP, refusals: 'receipt' });
    expect((await reader.subscribe(name, { id: 2, ...NAMED, ...fields })).headers.refused).toBe(
      'duplicate-subscription',
    );
    await world.send(NEWS, 'news');
    expect(taken(reader)).toEqual(['news']);
  });
});

describe("RabbitMQ's queue properties", () => {
  const DURABLE = { durable: true, 'auto-delete': false };

  test('x-queue-name names a durable subscription, whatever its id', async () => {
    const world = await World.open();
    const join = (name, id) => world.consumer(NEWS, { ...DURABLE, 'x-queue-name': name, id });
    const [billing, ...mailers] = [
      await join('billing', 'sub-0'),
      await join('mail', 'sub-0'),
      await join('mail', 'sub-1'),
    ];
    await world.send(NEWS, ['a', 'b']);
    expect([taken(billing), ...mailers.map(taken)]).toEqual([['a', 'b'], ['a'], ['b']]);
    await billing.unsubscribe('sub-0', { ...DURABLE, 'x-queue-name': 'billing' });
    expect([...world.core.queues.byName.keys()]).toEqual([expect.stringMatching(/mail$/)]);
  });

  test('exclusive:true gives one subscriber all of a queue', async () => {
    const world = await World.open();
    const readers = [await world.consumer(JOBS), await world.consumer(JOBS, { exclusive: true })];
    await world.send(JOBS, ['a', 'b']);
    expect(readers.map(taken)).toEqual([[], ['a', 'b']]);
  });

  test.each([
    [NEWS, { 'x-queue-name': 'shared' }, 'durable:true'],
    [NEWS, { 'x-queue-name': 'shared', durable: true }, 'auto-delete:false'],
    [NEWS, { 'auto-delete': false }, 'durable:true'],
    [JOBS, { 'x-queue-type': 'stream' }, 'history'],
    ['/amq/queue/jobs', { 'x-stream-offset': 'first' }, 'history'],
  ])('%s with %j is refused', async (name, fields, cure) => {
    await expect((await World.open()).consumer(name, fields)).rejects.toMatchObject(refused('bad-header', cure));
  });

  test.each([
    [NEWS, { 'x-queue-name': 'mine', exclusive: true }],
    [NEWS, { durable: false, 'auto-delete': true, exclusive: false }],
    [JOBS, { ...DURABLE, 'x-queue-name': 'jobs', 'x-queue-type': 'quorum', 'x-max-priority': 5, 'x-priority': 1 }],
  ])('%s with %j is a plain subscription', async (name, fields) => {
    const world = await World.open();
    const reader = await world.consumer(name, fields);
    await world.send(name, 'a');
    expect(taken(reader)).toEqual(['a']);
  });
});

describe("ActiveMQ's and Artemis's other spellings", () => {
  test('activemq.selector selects, and activemq.browser consumes nothing', async () => {
    const world = await World.open();
    for (const n of [1, 2]) await world.send(JOBS, `job ${n}`, { n });
    const browser = await world.consumer(JOBS, { ack: 'auto', 'activemq.browser': true, 'activemq.selector': 'n = 2' });
    expect((await browser.receiveMany(2)).map(({ body }) => body)).toEqual(['job 2', '']);
    expect(await world.waiting(JOBS)).toEqual(['job 1', 'job 2']);
  });

  test("no-local leaves out the connection's own messages", async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS, { 'no-local': true });
    await reader.send(NEWS, 'own');
    await world.send(NEWS, 'other');
    expect(taken(reader)).toEqual(['other']);
  });

  test.each([
    [0, ['a']],
    [-1, ['a', 'b']],
  ])('consumer-window-size:%i lets %j through unacknowledged', async (size, sent) => {
    const world = await World.open();
    await world.send(JOBS, ['a', 'b']);
    expect(taken(await world.consumer(JOBS, { ack: 'client', 'consumer-window-size': size }))).toEqual(sent);
  });

  test('JMSPriority and JMSExpiration count', async () => {
    const world = await World.open();
    await world.send(JOBS, 'plain', { JMSExpiration: 0 });
    await world.send(JOBS, 'stale', { JMSExpiration: 1 });
    await world.send(JOBS, 'low', { priority: 1, JMSPriority: 9 });
    await world.send(JOBS, 'urgent', { JMSPriority: 9 });
    expect((await world.drain(JOBS)).map(({ body }) => body)).toEqual(['urgent', 'plain', 'low']);
  });

  test('_AMQ_GROUP_ID makes a group', async () => {
    const world = await World.open();
    const workers = [await world.consumer(JOBS, { ack: 'auto' }), await world.consumer(JOBS, { ack: 'auto' })];
    await world.send(JOBS, ['a', 'b'], { _AMQ_GROUP_ID: 'g' });
    expect(workers.map(taken)).toEqual([['a', 'b'], []]);
  });

  test('address::queue is refused if a routing type shows that it is meant for Artemis', async () => {
    const world = await World.open();
    await expect(world.consumer('news::mail', { 'subscription-type': 'MULTICAST' })).rejects.toMatchObject(BAD);
    await world.send('/queue/Mail::Job', 'job');
    expect(await world.waiting('/queue/Mail::Job')).toEqual(['job']);
  });

  test("an order for ActiveMQ's scheduler is refused, since it would cancel nothing", async () => {
    const order = { AMQ_SCHEDULER_ACTION: 'REMOVEALL' };
    await expect((await World.open()).send('/topic/ActiveMQ.Scheduler.Management', '', order)).rejects.toMatchObject(
      refused('bad-header', '/api/scheduled'),
    );
  });
});

test('MULTICAST makes a name with no prefix a topic', async () => {
  const world = await World.open();
  const readers = [await world.consumer('news', { 'subscription-type': 'MULTICAST' }), await world.consumer(NEWS)];
  await world.send('news', 'all', { 'destination-type': 'MULTICAST' });
  await world.send('news', 'one', { 'destination-type': 'ANYCAST' });
  expect([...readers.map(taken), await world.waiting('/queue/news')]).toEqual([['all'], ['all'], ['one']]);
});

test('a SUBSCRIBE with no id goes by its destination', async () => {
  const world = await World.open();
  const client = await world.connect();
  await client.confirm('SUBSCRIBE', { destination: NEWS });
  await world.send(NEWS, 'first');
  await client.confirm('UNSUBSCRIBE', { destination: NEWS });
  await world.send(NEWS, 'second');
  expect(valuesOf('subscription', client.inbox)).toEqual([NEWS]);
});

test.each([
  [true, ['reply']],
  [false, []],
])(
  'with tcp.autoSubscribeReplies %s, a client that never subscribed gets %j',
  async (autoSubscribeReplies, replies) => {
    const world = await World.open({ tcp: { autoSubscribeReplies } });
    const client = await world.connect();
    await client.send(JOBS, 'request', { 'reply-to': '/temp-queue/r' });
    await world.send((await world.drain(JOBS))[0].headers['reply-to'], 'reply');
    expect(taken(client)).toEqual(replies);
  },
);

describe('an ACK after an ABORT', () => {
  async function aborted(ack: string, texts: string[], login = {}) {
    const world = await World.open();
    await world.send(JOBS, texts);
    const worker = await world.consumer(JOBS, { ack }, login);
    const last = (await worker.receiveMany(texts.length)).at(-1);
    const acknowledge = async () => {
      const tx = await worker.begin();
      await worker.ack(last, tx);
      return tx;
    };
    await worker.abort(await acknowledge());
    return { world, worker, acknowledge };
  }

  test.each(['1.1', '1.2'])('takes back all that it covers, again and again, in %s', async (version) => {
    const { world, worker, acknowledge } = await aborted('client', ['a', 'b'], { 'accept-version': version });
    await worker.abort(await acknowledge());
    await worker.commit(await acknowledge());
    await world.advance(5000);
    expect([worker.inbox, world.core.queues.find(JOBS).counts.messages]).toEqual([[], 0]);
  });

  test('leaves alone an earlier message that another ABORT gave back', async () => {
    const world = await World.open();
    await world.send(JOBS, ['given up', 'retried']);
    const worker = await world.consumer(JOBS, { ack: 'client' });
    const messages = await worker.receiveMany(2);
    for (const message of messages) {
      const tx = await worker.begin();
      await worker.ack(message, tx);
      await worker.abort(tx);
    }
    await worker.ack(messages[1]);
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['given up 2*']);
  });

  test('dooms its transaction if another consumer holds an earlier message of the batch', async () => {
    const { world, worker, acknowledge } = await aborted('client', ['a', 'b']);
    await worker.unsubscribe(JOBS);
    const other = await world.consumer(JOBS, { 'prefetch-count': 1 });
    await world.advance(1000);
    expect(taken(other)).toEqual(['a']);
    await expect(worker.commit(await acknowledge())).rejects.toMatchObject(refused('delivery-not-held'));
  });

  test('dooms its transaction if the batch was too large to remember', async () => {
    const world = await World.open();
    await world.send(JOBS, numbered(1100));
    const worker = await world.consumer(JOBS, { ack: 'client', 'prefetch-count': 1100 });
    const last = (await worker.receiveMany(1100)).at(-1);
    const [first, second] = [await worker.begin(), await worker.begin()];
    await worker.ack(last, first);
    await worker.abort(first);
    await worker.ack(last, second);
    await expect(worker.commit(second)).rejects.toMatchObject(refused('delivery-not-held'));
  });

  test('takes nothing from a queue that a reload has forbidden', async () => {
    const world = await guardedWorld({ rules: [{ match: JOBS, read: ['everyone'] }] });
    await world.send(JOBS, 'job');
    const worker = await world.consumer(JOBS, {}, await as('ann'));
    const [job, tx] = [await worker.receive(), await worker.begin()];
    await worker.ack(job, tx);
    await worker.abort(tx);
    await worker.unsubscribe(JOBS);
    await world.reload({ auth: { ...world.settings.auth, rules: [] } });
    await worker.ack(job);
    expect(world.core.queues.find(JOBS).counts.messages).toBe(1);
  });

  test('spends a retry at each ABORT', async () => {
    const { world, worker, acknowledge } = await aborted('client-individual', ['a']);
    await worker.abort(await acknowledge());
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['a 3*']);
  });

  test.each(['holds', 'has failed', 'has given back'])(
    'dooms its transaction if another consumer %s the message',
    async (what) => {
      const { world, worker, acknowledge } = await aborted('client-individual', ['a']);
      await worker.unsubscribe(JOBS);
      const other = await world.consumer(JOBS);
      await world.advance(1000);
      if (what === 'has failed') await other.nack(await other.receive());
      if (what === 'has given back') await other.disconnect();
      await expect(worker.commit(await acknowledge())).rejects.toMatchObject(refused('delivery-not-held'));
    },
  );
});

test('JMSXGroupSeq:-1 frees a group from its consumer', async () => {
  const world = await World.open();
  const workers = [await world.consumer(JOBS, { ack: 'auto' }), await world.consumer(JOBS, { ack: 'auto' })];
  for (const seq of [1, 2, -1, 1]) await world.send(JOBS, String(seq), { JMSXGroupID: 'g', JMSXGroupSeq: seq });
  expect(workers.map(taken)).toEqual([['1', '2', '-1'], ['1']]);
});

test('selectors know JMSDestination and JMSReplyTo', async () => {
  const world = await World.open();
  const reader = await world.consumer('/topic/>', {
    selector: "JMSDestination = 'topic://news' AND JMSReplyTo LIKE 'queue://r%'",
  });
  await world.send(`${NEWS},/topic/other`, 'yes', { 'reply-to': '/queue/replies' });
  await world.send(NEWS, 'no', { 'reply-to': '/topic/replies' });
  expect(taken(reader)).toEqual(['yes']);
});

test("each delivery of a schedule has its scheduledJobId, in place of the sender's", async () => {
  const { world, api } = await operate();
  await world.send(JOBS, 'job', {
    AMQ_SCHEDULED_DELAY: 1000,
    AMQ_SCHEDULED_REPEAT: 1,
    AMQ_SCHEDULED_PERIOD: 1000,
    scheduledJobId: 'copied',
  });
  const [{ id }] = await api.all('scheduled');
  await world.advance(2000);
  const messages = await world.drain(JOBS);
  expect(valuesOf('scheduledJobId', messages)).toEqual([id, id]);
  expect(messages[0].head).not.toContain('copied');
});

test('persistent:1 is persistent, and persistent:0 is not', async () => {
  const world = await World.open();
  for (const persistent of [0, 1]) await world.send(JOBS, String(persistent), { persistent });
  await world.crash();
  expect(await world.waiting(JOBS)).toEqual(['1']);
});

describe('a dead letter from another broker', () => {
  const DEAD = { 'original-destination': JOBS, dlqDeliveryFailureCause: 'poison' };

  test('can be replayed if an admin sent it', async () => {
    const { world, api } = await operate();
    await world.send(DLQ, ['small', 'x'.repeat(10 * KIB)], DEAD);
    expect(await api.post('replay', { destination: DLQ, cause: 'poison' })).toMatchObject({ affected: 2 });
    expect((await world.waiting(JOBS)).map(({ length }) => length)).toEqual([5, 10 * KIB]);
  });

  test('has no origin if another user did', async () => {
    const world = await guardedWorld({ rules: [{ match: DLQ, write: ['everyone'] }] });
    await (await world.connect(await as('eve'))).send(DLQ, 'forged', DEAD);
    expect(valuesOf('original-destination', await world.drain(DLQ))).toEqual([undefined]);
  });
});
