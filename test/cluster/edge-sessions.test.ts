import { describe, expect, test } from 'vitest';
import { createAccess } from '../../src/access/create-access.ts';
import { withDefaults } from '../../src/config/defaults.ts';
import { StompError } from '../../src/runtime/errors.ts';
import { AS_ADMIN, as, FORBIDDEN, guarded } from '../access/guarded.ts';
import { expectAllGivenBack, IN_RECEIPTS, worldWithQuota } from '../support/quotas.ts';
import { socketPair } from '../support/socket-pair.ts';
import { attempts, JOBS, KIB, labels, MIB, NEWS, numbered, refused, taken, World } from '../support/world.ts';

const EACH = { ack: 'client-individual' };
const UNAVAILABLE = refused('store-unavailable');
const commandsOf = ({ frames }) => frames.slice(1).map(({ command, headers }) => headers['receipt-id'] ?? command);
const allowing = (match: string) => guarded({ rules: [{ match, read: ['everyone'], write: ['everyone'] }] });

describe('a lost edge', () => {
  test("spends none of its clients' retries, and they are told to come back", async () => {
    const world = await World.open();
    const { wire, edge, connect } = await world.addEdge();
    await world.send(JOBS, ['held', 'in a transaction']);
    const worker = await connect();
    await worker.subscribe(JOBS, EACH);
    await worker.ack(worker.inbox[1], await worker.begin());
    wire.drop();
    expect(await worker.refusal()).toMatchObject(UNAVAILABLE);
    await edge.failed;
    await expect(connect()).rejects.toMatchObject(UNAVAILABLE);
    expect(attempts(await world.drain(JOBS))).toEqual(['held 1*', 'in a transaction 1*']);
    await expectAllGivenBack(world);
  });

  test('confirms no DISCONNECT that the leader has not', async () => {
    const world = await World.open();
    const { wire, connect } = await world.addEdge();
    const client = await connect();
    wire.peer.stall();
    client.post('SEND', { destination: JOBS }, 'never stored');
    client.post('DISCONNECT', { receipt: 'bye' });
    await world.settle();
    wire.drop();
    await client.closed();
    expect([commandsOf(client), await world.waiting(JOBS)]).toEqual([['ERROR'], []]);
  });

  test('returns the ack:auto messages that were in its stream', async () => {
    const world = await World.open();
    const { wire, connect } = await world.addEdge();
    const page = await connect();
    await page.subscribe(JOBS);
    await world.send(JOBS, 'written');
    wire.stall();
    await world.send(JOBS, 'in the stream');
    wire.drop();
    await page.closed();
    expect([taken(page), attempts(await world.drain(JOBS))]).toEqual([['written'], ['in the stream 1*']]);
  });
});

describe('a lost edge with very many clients', () => {
  async function crowd(world: World, count: number) {
    const edge = await world.addEdge();
    for (const n of numbered(count)) {
      const page = await edge.connect({ login: `user${n}` });
      page.post('SUBSCRIBE', { id: 0, destination: `/topic/page.${n}` });
      page.post('BEGIN', { transaction: 'open' });
    }
    await world.settle();
    return edge;
  }

  test('is given up a few hundred sessions, users and topics in each turn of the event loop', async () => {
    const world = await World.open();
    const { wire, linked } = await crowd(world, 400);
    const countLeft = () => linked.connections.size + [...linked.users.names].length;
    const left = [countLeft()];
    const note = () => left.push(countLeft()) < 20 && world.clock.nextTurn(note);
    wire.drop();
    world.clock.nextTurn(note);
    await world.settle();
    expect([left[0], left.at(-1)]).toEqual([800, 0]);
    expect(Math.max(...left.slice(1).map((count, at) => left[at] - count))).toBeLessThanOrEqual(512);
    await expectAllGivenBack(world);
  });

  test('blames no client that waits for its turn, and handles no more of its frames', async () => {
    const world = await World.open();
    const { wire, linked, connect } = await crowd(world, 300);
    await world.send(JOBS, 'held');
    await (await connect()).subscribe(JOBS, EACH);
    await (await connect()).begin();
    const [worker, sender] = [...linked.connections.values()].slice(-2);
    wire.drop();
    await linked.stream.ended;
    expect([worker.isOpen, sender.isOpen]).toEqual([true, true]);
    worker.refuse(new StompError('slow-consumer', 'Too slow.'), undefined, 'lost');
    sender.handleFrame({
      command: 'SEND',
      headers: new Map([['destination', JOBS]]),
      body: Buffer.from('late'),
      size: 30,
    });
    await world.settle();
    expect(attempts(await world.drain(JOBS))).toEqual(['held 1*']);
  });
});

describe('what waits in a stream', () => {
  const LIMITS = { limits: { memoryBytes: 16 * MIB, maxFrameBytes: 4 * MIB } };

  async function stalledEdges(world: World, count: number) {
    const edges = [];
    for (const _ of numbered(count)) {
      const edge = await world.addEdge();
      const page = await edge.connect();
      await page.subscribe(NEWS);
      edge.wire.stall();
      edges.push({ ...edge, page });
    }
    return edges;
  }

  test('is charged beyond its first MiB, until it is taken or the edge is lost', async () => {
    const world = await World.open(LIMITS);
    const [taking, lost] = await stalledEdges(world, 2);
    const chargedMib = () => Math.round(world.core.memory.clients.bytes / MIB);
    for (const _ of numbered(4)) await world.send(NEWS, numbered(256, 4 * KIB));
    expect(chargedMib()).toBe(6);
    taking.wire.unstall();
    await world.settle();
    expect([chargedMib(), taking.page.inbox.length]).toEqual([3, 1024]);
    lost.wire.drop();
    await world.settle();
    expect(world.core.memory.clients.bytes).toBe(0);
  });

  test('is charged once for a large body that goes to many edges', async () => {
    const world = await World.open(LIMITS);
    const edges = await stalledEdges(world, 8);
    await world.send(NEWS, numbered(1, 3 * MIB));
    expect(Math.round(world.core.memory.clients.bytes / MIB)).toBe(3);
    for (const { wire } of edges) wire.unstall();
    await world.settle();
    expect(edges.map(({ page }) => page.inbox.length)).toEqual(edges.map(() => 1));
  });

  test('costs slow edges their links once memory is full, and not a client that holds less', async () => {
    const world = await World.open(LIMITS);
    const edges = await stalledEdges(world, 4);
    const client = await world.dial(world.engine).logIn();
    const transaction = await client.begin();
    await client.send(JOBS, numbered(1, MIB)[0], transaction);
    for (const _ of numbered(24)) {
      await world.send(NEWS, numbered(64, 4 * KIB));
      expect(world.core.memory.freeBytes).toBeGreaterThanOrEqual(0);
    }
    const dropped = edges.filter(({ linked }) => linked.stream.hasEnded);
    expect([dropped.length, client.isClosed]).toEqual([2, false]);
    expect((await dropped[0].linked.closed).message).toContain('limits.memoryBytes is used up');
  });
});

describe('the stream', () => {
  test('is cut by both ends after its silence, and not while it is merely idle', async () => {
    const world = await World.open();
    const { wire, edge, linked, connect } = await world.addEdge({ silenceMs: 4000 });
    const page = await connect();
    await world.advance(60_000);
    for (const end of [wire, wire.peer]) end.stall();
    await world.advance(3999);
    expect(page.isClosed).toBe(false);
    await world.advance(1001);
    expect(await page.refusal()).toMatchObject(UNAVAILABLE);
    for (const reason of [await edge.failed, await linked.closed])
      expect(reason.message).toContain('silent for 4000 ms');
  });

  test('is cut when an edge falls too far behind its topics, and no one else waits for it', async () => {
    const world = await World.open({ limits: { memoryBytes: 8 * MIB, maxFrameBytes: MIB } });
    const [slow, quick] = [await world.addEdge(), await world.addEdge()];
    const pages = [await slow.connect(), await quick.connect()];
    for (const page of pages) await page.subscribe(NEWS);
    slow.wire.stall();
    for (const _ of numbered(10)) await world.send(NEWS, numbered(5, 100 * KIB));
    expect((await slow.linked.closed).message).toContain(`more than ${4 * MIB} bytes wait`);
    slow.wire.unstall();
    expect(await pages[0].refusal()).toMatchObject(UNAVAILABLE);
    expect(pages[1].inbox).toHaveLength(50);
  });

  test('takes only so much from queues while it is stalled, however many consume', async () => {
    const world = await World.open();
    const { wire, connect } = await world.addEdge();
    const workers = [];
    for (const _ of numbered(20)) workers.push(await connect());
    for (const worker of workers) await worker.subscribe(JOBS);
    wire.stall();
    await world.send(JOBS, numbered(1000, 4 * KIB));
    expect(world.core.queues.find(JOBS)?.inFlight).toBeLessThan(200);
    wire.unstall();
    await world.settle();
    expect(workers.flatMap(taken)).toHaveLength(1000);
  });

  test('holds back a sender while the leader is not reading, and loses nothing', async () => {
    const world = await World.open();
    const { wire, connect } = await world.addEdge();
    const sender = await connect();
    wire.peer.stall();
    for (const body of numbered(500, 4 * KIB)) sender.post('SEND', { destination: JOBS }, body);
    await world.settle();
    expect(wire.writableLength).toBeLessThan(32 * KIB);
    expect(sender.socket.writableLength).toBeGreaterThan(MIB);
    wire.peer.unstall();
    await sender.sync();
    expect(labels(await world.drain(JOBS)).slice(0, 3)).toEqual(['0', '1', '2']);
    expect(world.core.counters.published).toBe(500);
  });

  test('carries nothing once the leader is unsure of its lease', async () => {
    const world = await World.open();
    const page = await (await world.addEdge()).connect();
    await page.subscribe(NEWS);
    world.store.isHeld = () => false;
    page.post('SEND', { destination: NEWS, receipt: 'sent' }, 'hello');
    await world.advance(1000);
    expect(commandsOf(page)).toEqual(['r1']);
    world.store.isHeld = () => true;
    await world.advance(100);
    expect(commandsOf(page)).toEqual(['r1', 'MESSAGE', 'sent']);
  });

  test("takes the leader's questions to the edge, and brings back answers and failures", async () => {
    const world = await World.open();
    const { wire, linked } = await world.addEdge({ answer: (question: string) => question.toUpperCase() });
    const answers = Promise.allSettled([linked.ask('who?'), linked.ask(7)]);
    await world.settle();
    wire.stall();
    const late = Promise.allSettled([linked.ask('late')]);
    await world.advance(10_000);
    expect([...(await answers), ...(await late)]).toMatchObject([
      { value: 'WHO?' },
      { reason: { message: expect.stringContaining('not a function') } },
      { reason: { message: expect.stringContaining('did not answer') } },
    ]);
  });

  test.each([
    ['another version', '\x09\0\0\0\x01\0\0\0\0\x63\0\0\0', 'has version 99'],
    ['no version', 'GET / HTTP/1.1\r\n\r\n', 'too many'],
  ])('ends at once for a peer with %s', async (_, bytes, reason) => {
    const world = await World.open();
    const { client, server } = socketPair();
    const linked = world.leader.accept(server, { isWorker: false });
    client.on('error', () => {}).write(Buffer.from(bytes, 'latin1'));
    expect((await linked.closed).message).toContain(reason);
  });
});

describe('what the edge answers itself', () => {
  test('waits behind the receipts of the frames before it', async () => {
    const world = await worldWithQuota({ messageBytes: KIB });
    const ann = await (await world.addEdge()).connect({ ...(await as('ann')), ...IN_RECEIPTS });
    ann.post('SEND', { destination: JOBS, receipt: 'stored' });
    ann.post('SEND', { destination: JOBS, receipt: 'too large' }, 'x'.repeat(KIB));
    ann.post('SEND', { destination: '/auth/renew', receipt: 'renewed' }, (await as('ann')).passcode);
    ann.post('SEND', { destination: JOBS, receipt: 'stored too' });
    ann.post('DISCONNECT', { receipt: 'bye' });
    await ann.closed();
    expect(commandsOf(ann)).toEqual(['stored', 'too large', 'renewed', 'stored too', 'bye']);
  });

  test('is not sent after the leader has refused an earlier frame', async () => {
    const world = await World.open();
    const client = await (await world.addEdge()).connect();
    client.write('COMMIT\ntransaction:none\n\n\0DISCONNECT\nreceipt:bye\n\n\0');
    expect(await client.refusal()).toMatchObject(refused('unknown-transaction'));
    expect(commandsOf(client)).toEqual(['ERROR']);
  });

  test.each(['#recheck\n\n{"user":"admin","groups":["admins"]}', 'BEGIN\r\r\ntransaction:t\n\n'])(
    'and %j is no command there either',
    async (frame) => {
      const world = await World.open();
      const client = await (await world.addEdge()).connect();
      await client.sync();
      client.write(`${frame}\0`);
      expect(await client.refusal()).toMatchObject(refused('unknown-command'));
    },
  );
});

describe('closing', () => {
  test.each([
    [true, 'shutting-down'],
    [false, 'store-unavailable'],
  ])('the leader confirms what it has stored, and ends its edges (a worker: %s)', async (isWorker, code) => {
    const world = await World.open();
    const { connect } = await world.addEdge({ isWorker });
    const [sender, page] = [await connect(), await connect()];
    await page.subscribe(NEWS);
    world.disk.writes.delayMs = () => 5;
    sender.post('SEND', { destination: JOBS, receipt: 'stored' });
    await world.settle();
    const closed = world.engine.close();
    await world.advance(100);
    await closed;
    for (const client of [sender, page]) expect(await client.refusal()).toMatchObject(refused(code));
    expect(commandsOf(sender)).toEqual(['stored', 'ERROR']);
  });

  test('an edge sends the receipts that it owes, and gives back unwritten messages as never sent', async () => {
    const world = await World.open();
    const { edge, connect } = await world.addEdge();
    const [sender, stalled] = [await connect(), await connect()];
    await stalled.subscribe(JOBS);
    stalled.socket.stall();
    await world.send(JOBS, numbered(100, 10 * KIB));
    world.disk.writes.delayMs = () => 5;
    sender.post('SEND', { destination: '/queue/other', receipt: 'stored' });
    await world.settle();
    const closed = edge.close();
    await world.advance(100);
    await closed;
    world.disk.writes.delayMs = () => 0;
    expect(await sender.refusal()).toMatchObject(refused('shutting-down'));
    expect(commandsOf(sender)).toEqual(['stored', 'ERROR']);
    const returned = await world.drain(JOBS);
    stalled.socket.unstall();
    await stalled.closed();
    const unmarked = returned.filter(({ headers }) => !headers.redelivered);
    expect(labels([...stalled.inbox, ...unmarked])).toEqual(numbered(100));
  });
});

describe('rules', () => {
  test("are each broker's own, also for what a wildcard over queues takes", async () => {
    const world = await World.open(allowing('/queue/leader.>'));
    const { connect } = await world.addEdge({ config: allowing('/queue/edge.>') });
    const ann = await connect(await as('ann'));
    await ann.subscribe('/queue/edge.*');
    await world.send('/queue/edge.a', 'allowed here');
    expect(taken(ann)).toEqual(['allowed here']);
    await expect(ann.send('/queue/leader.a')).rejects.toMatchObject(FORBIDDEN);
    await expect((await world.connect(await as('ann'))).send('/queue/edge.a')).rejects.toMatchObject(FORBIDDEN);
  });

  test('that an edge reloads end its listeners and its consumers, and no others', async () => {
    const world = await World.open(guarded({ rules: [NEWS, JOBS].map((match) => ({ match, read: ['everyone'] })) }));
    const { edge, connect } = await world.addEdge();
    const clients = [await connect(await as('ann')), await connect(await as('bob'))];
    const others = [await connect(AS_ADMIN), await world.connect(await as('ann'))];
    await clients[1].subscribe(JOBS);
    for (const client of [clients[0], ...others]) await client.subscribe(NEWS);
    const settings = withDefaults(guarded({}));
    edge.reload(settings, await createAccess(settings, world.clock, edge.shared.access));
    for (const client of clients) expect(await client.refusal()).toMatchObject(FORBIDDEN);
    await world.send(NEWS, 'still');
    expect(others.map(taken)).toEqual([['still'], ['still']]);
  });
});
