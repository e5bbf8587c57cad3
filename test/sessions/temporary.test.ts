import { describe, expect, test } from 'vitest';
import type { Client } from '../support/client.ts';
import { attempts, JOBS, KIB, numbered, refused, taken, World } from '../support/world.ts';

/** Sends a request, and gives the address that its receiver is to answer. */
async function ask(world: World, caller: Client, replyTo: string) {
  await caller.send(JOBS, 'question', { 'reply-to': replyTo });
  return (await world.drain(JOBS))[0].headers['reply-to'];
}

describe.each(['/temp-queue/replies', '/temp-topic/replies'])('%s', (own) => {
  test('is private to each connection, which goes on seeing its own name', async () => {
    const world = await World.open();
    const callers = [await world.consumer(own), await world.consumer(own)];
    for (const [n, caller] of callers.entries()) await world.send(await ask(world, caller, own), `answer ${n}`);
    await world.send(own, "a third connection's own");
    expect(callers.map(({ inbox }) => inbox)).toMatchObject(
      numbered(2).map((n) => [{ body: `answer ${n}`, headers: { destination: own } }]),
    );
  });

  test('has one name for its receivers, which cannot be worked out or subscribed to', async () => {
    const world = await World.open();
    const caller = await world.consumer(own);
    const address = await ask(world, caller, own);
    expect(await ask(world, caller, own)).toBe(address);
    expect(address).toMatch(/[\w-]{22}/);
    expect(address).not.toMatch(/[:\\]/);
    await expect(world.consumer(address)).rejects.toMatchObject(refused('forbidden'));
    const snoop = await world.consumer('/queue/>,/topic/>');
    await world.send(address, 'answer');
    expect([taken(caller), taken(snoop)]).toEqual([['answer'], []]);
  });

  test.each(['disconnect', 'crash'])('after a %s a reply is dropped, and its transaction stands', async (end) => {
    const world = await World.open();
    const caller = await world.connect();
    const address = await ask(world, caller, own);
    await world.send(address, numbered(5, KIB));
    await (end === 'crash' ? world.crash() : caller.disconnect());
    const [again, server] = [await world.consumer(own), await world.connect()];
    const tx = await server.begin();
    await server.sendAll(address, numbered(5, KIB), tx);
    await server.send('/queue/audit', 'done', tx);
    await server.commit(tx);
    expect([taken(again), await world.drain('/queue/audit')]).toMatchObject([[], [{ body: 'done' }]]);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('a reply is dropped if its caller leaves before the COMMIT', async () => {
    const world = await World.open();
    const [caller, server] = [await world.consumer(own), await world.connect()];
    const tx = await server.begin();
    await server.send(await ask(world, caller, own), 'x'.repeat(2 * KIB), tx);
    await caller.disconnect();
    await server.commit(tx);
    expect(await world.storedBytes()).toBeLessThan(KIB);
  });

  test('a WebSocket that has not subscribed gets its replies under that name', async () => {
    const world = await World.open();
    const page = await (await world.webSocket()).logIn();
    const address = await ask(world, page, own);
    await world.send(address, 'first');
    await page.subscribe(own, { id: 'explicit' });
    await world.send(address, 'second');
    expect(page.inbox).toMatchObject([
      { body: 'first', headers: { subscription: own } },
      { body: 'second', headers: { subscription: 'explicit' } },
    ]);
  });
});

test('over TCP a reply waits in a temporary queue for the SUBSCRIBE, and is retried like any other', async () => {
  const world = await World.open();
  const caller = await world.connect();
  await world.send(await ask(world, caller, '/temp-queue/replies'), 'answer');
  expect(taken(caller)).toEqual([]);
  await caller.subscribe('/temp-queue/replies', { ack: 'client' });
  await caller.nack(await caller.receive());
  await world.advance(1000);
  expect(attempts(caller.inbox)).toEqual(['answer 2*']);
});

test('a schedule ends with the temporary destination that it sends to', async () => {
  const world = await World.open();
  const caller = await world.consumer('/temp-queue/ticks', { ack: 'auto' });
  await caller.send('/temp-queue/ticks', 'x'.repeat(2 * KIB), { AMQ_SCHEDULED_CRON: '* * * * *' });
  await world.advance(120_000);
  expect(caller.inbox).toHaveLength(2);
  await caller.disconnect();
  await world.advance(60_000);
  expect(await world.storedBytes()).toBeLessThan(KIB);
});

test('an owner is closed once its temporary queues together hold more than maxPendingBytes', async () => {
  const world = await World.open({ limits: { maxPendingBytes: 100 * KIB } });
  const [reading, hoarding] = [await world.consumer('/temp-queue/a', { ack: 'auto' }), await world.connect()];
  const address = await ask(world, reading, '/temp-queue/a');
  for (const body of numbered(30, 10 * KIB)) await world.send(address, body);
  expect([reading.isClosed, reading.inbox.length]).toEqual([false, 30]);
  for (const own of ['/temp-queue/a', '/temp-queue/b']) {
    await world.send(await ask(world, hoarding, own), numbered(8, 10 * KIB));
  }
  expect(await hoarding.refusal()).toMatchObject(refused('slow-consumer', 'limits.maxPendingBytes'));
  expect(await world.storedBytes()).toBeLessThan(KIB);
});

test('temporary destinations count towards memoryBytes', async () => {
  const world = await World.open({ limits: { memoryBytes: 1024 * KIB } });
  const client = await world.connect();
  for (const n of numbered(2000)) client.post('SEND', { destination: '/topic/ask', 'reply-to': `/temp-queue/${n}` });
  expect(await client.refusal()).toMatchObject(refused('memory-full'));
  expect(world.core.memory.usedBytes).toBe(0);
});
