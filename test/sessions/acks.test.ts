import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, KIB, NEWS, numbered, taken, World } from '../support/world.ts';

async function holding(texts: string[], ack: string, login = {}) {
  const world = await World.open();
  await world.send(JOBS, texts);
  const worker = await world.consumer(JOBS, { ack }, login);
  return { world, worker, messages: await worker.receiveMany(texts.length) };
}

describe('ack:auto', () => {
  test('a message is settled once it is written, and carries no ack', async () => {
    const { world, worker, messages } = await holding(['a'], 'auto');
    expect(messages[0].headers.ack).toBeUndefined();
    await worker.nack(messages[0]);
    worker.socket.drop();
    await world.advance(100);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test('a socket that is not draining is sent no more, and the rest go to others', async () => {
    const world = await World.open();
    const stuck = await world.consumer(JOBS, { ack: 'auto' });
    stuck.socket.stall();
    await world.send(JOBS, numbered(1000, 16 * KIB));
    const rest = await world.drain(JOBS);
    expect(rest.length).toBeGreaterThan(850);
    stuck.socket.unstall();
    await world.settle();
    expect([...taken(stuck), ...bodies(rest)].map(Number)).toEqual(numbered(1000).map(Number));
  });
});

describe('ack:client', () => {
  test('ACK covers that message and those before it, and no later one', async () => {
    const { world, worker, messages } = await holding(['a', 'b', 'c'], 'client');
    await worker.ack(messages[1]);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual(['c']);
  });

  test('NACK of the newest recovers them all, in order', async () => {
    const { world, worker, messages } = await holding(['a', 'b', 'c'], 'client');
    await worker.nack(messages[2]);
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['a 2*', 'b 2*', 'c 2*']);
  });

  test('"before" is the order of delivery, not of sending', async () => {
    const { world, worker, messages } = await holding(['a', 'b'], 'client');
    await worker.nack(messages[0], { delay: 0 });
    await worker.ack(messages[1]);
    await worker.disconnect();
    expect(await world.waiting(JOBS)).toEqual(['a']);
  });

  test('it does not reach into another subscription', async () => {
    const { world, worker } = await holding(['a'], 'client');
    await worker.subscribe('/queue/other', { ack: 'client' });
    await worker.send('/queue/other', 'b');
    await worker.ack(await worker.receive());
    await worker.disconnect();
    expect([await world.waiting(JOBS), await world.waiting('/queue/other')]).toEqual([['a'], []]);
  });

  test('it passes over what a transaction holds', async () => {
    const { world, worker, messages } = await holding(['a', 'b'], 'client');
    const tx = await worker.begin();
    await worker.ack(messages[0], tx);
    await worker.ack(messages[1]);
    await worker.abort(tx);
    await world.advance(1000);
    expect(attempts(worker.inbox)).toEqual(['a 2*']);
  });
});

describe('ack:client-individual', () => {
  test('ACK and NACK cover only that message', async () => {
    const { world, worker, messages } = await holding(['a', 'b', 'c'], 'client-individual');
    await worker.ack(messages[1]);
    await worker.nack(messages[2], { delay: 0 });
    expect(attempts(worker.inbox)).toEqual(['c 2*']);
    await worker.disconnect();
    expect(await world.waiting(JOBS)).toEqual(['a', 'c']);
  });

  test.each<[string, (headers: Record<string, string>) => Record<string, string>]>([
    ['its ack as id', (headers) => ({ id: headers.ack })],
    ['its message-id as id', (headers) => ({ id: headers['message-id'] })],
    ['its message-id', (headers) => ({ 'message-id': headers['message-id'] })],
    ['message-id and subscription', (headers) => ({ 'message-id': headers['message-id'], subscription: JOBS })],
  ])('a message can be named by %s', async (_, naming) => {
    const { world, worker, messages } = await holding(['a'], 'client-individual');
    await worker.confirm('ACK', naming(messages[0].headers));
    await worker.disconnect();
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test('of two deliveries with one message-id the older is meant, unless a subscription is named', async () => {
    const world = await World.open();
    const client = await world.connect();
    for (const id of ['x', 'y', 'z']) await client.subscribe(NEWS, { id, ack: 'client', 'prefetch-count': 1 });
    await world.send(NEWS, ['first', 'second']);
    const [{ headers }] = await client.receiveMany(3);
    await client.confirm('ACK', { 'message-id': headers['message-id'], subscription: 'z' });
    await client.confirm('ACK', { 'message-id': headers['message-id'] });
    expect(client.inbox.map((message) => message.headers.subscription)).toEqual(['z', headers.subscription]);
  });
});

describe('an ACK or NACK that does nothing', () => {
  test.each(['client', 'client-individual'])('under %s: unknown, or settled already', async (ack) => {
    const { world, worker, messages } = await holding(['a', 'b'], ack);
    await worker.ack(messages[0]);
    await worker.ack(messages[0]);
    await worker.nack(messages[0]);
    for (const id of ['unknown', '99999999', '0', '-1']) await worker.confirm('ACK', { id });
    await world.advance(2000);
    await worker.disconnect();
    expect(attempts(await world.drain(JOBS))).toEqual(['b 1*']);
  });

  test("another connection's delivery", async () => {
    const { world, worker, messages } = await holding(['a'], 'client');
    const other = await world.consumer(JOBS);
    await other.ack(messages[0]);
    await other.confirm('ACK', { 'message-id': messages[0].headers['message-id'] });
    await worker.disconnect();
    expect(taken(other)).toEqual(['a']);
  });
});

describe('prefetch', () => {
  test.each([
    [{}, 1000],
    [{ 'activemq.prefetchSize': 0 }, 1000],
    [{ 'activemq.prefetchSize': 3 }, 3],
    [{ 'prefetch-count': 1100 }, 1100],
  ])('%j allows %i unacknowledged, and each ACK one more', async (fields, count) => {
    const world = await World.open();
    await world.send(JOBS, numbered(1200));
    const worker = await world.consumer(JOBS, fields);
    expect(worker.inbox).toHaveLength(count);
    await worker.ack(worker.inbox[0]);
    expect(worker.inbox).toHaveLength(count + 1);
  });

  test('an ACK inside a transaction frees its place, once', async () => {
    const world = await World.open();
    await world.send(JOBS, ['a', 'b', 'c', 'd']);
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
    const tx = await worker.begin();
    await worker.ack(await worker.receive(), tx);
    await worker.ack(await worker.receive(), tx);
    await worker.commit(tx);
    expect(taken(worker)).toEqual(['c']);
  });

  test('holds on a topic too, where NACK only drops the copy', async () => {
    const world = await World.open();
    const reader = await world.consumer(NEWS, { 'prefetch-count': 1 });
    await world.send(NEWS, ['a', 'b', 'c']);
    await reader.nack(await reader.receive());
    await world.advance(10_000);
    expect(taken(reader)).toEqual(['b']);
    expect(await world.waiting('/queue/ActiveMQ.DLQ')).toEqual([]);
  });
});
