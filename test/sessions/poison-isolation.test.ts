import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, DLQ, JOBS, numbered, type Peer, taken, World } from '../support/world.ts';

const AT_ONCE = { initialRedeliveryDelay: 0, redeliveryDelay: 0 };

/** Fails all that the worker has been sent, in one stroke. */
const WAYS = {
  'a NACK under ack:client': (worker: Peer) => worker.nack(worker.inbox.splice(0).pop()),
  'an ABORT': async (worker: Peer) => {
    const tx = await worker.begin();
    await worker.ack(worker.inbox.splice(0).pop(), tx);
    await worker.abort(tx);
  },
};

/** Two messages that have twice failed together, and are due again in a second. */
async function suspects() {
  const world = await World.open();
  await world.send(JOBS, ['a', 'b']);
  const worker = await world.consumer(JOBS, { ack: 'client' });
  await WAYS['an ABORT'](worker);
  await world.advance(1000);
  await WAYS['an ABORT'](worker);
  return { world, worker };
}

describe('a poison message reaches the dead-letter queue, and its neighbours do not', () => {
  test.each(Object.entries(WAYS))('when it fails each batch by %s', async (_, failAll) => {
    const world = await World.with({ redelivery: { maximumRedeliveries: 2 } });
    await world.send(JOBS, ['a', 'poison', 'b', 'c']);
    const worker = await world.consumer(JOBS, { ack: 'client' });
    const done: string[] = [];
    for (let round = 0; round < 12; round++, await world.advance(1000)) {
      if (bodies(worker.inbox).includes('poison')) await failAll(worker);
      else if (worker.inbox.length > 0) {
        const newest = worker.inbox.at(-1);
        done.push(...taken(worker));
        await worker.ack(newest);
      }
    }
    expect([done, await world.waiting(DLQ)]).toEqual([['a', 'b', 'c'], ['poison']]);
  });

  test('when it kills each worker that so much as receives it', async () => {
    const world = await World.with({ redelivery: { maximumRedeliveries: 2 } });
    await world.send(JOBS, ['a', 'b', 'poison', 'c']);
    const done: string[] = [];
    for (let life = 0; life < 12; life++) {
      const worker = await world.consumer(JOBS);
      while (worker.inbox.length > 0 && !bodies(worker.inbox).includes('poison')) {
        const message = await worker.receive();
        done.push(message.body);
        await worker.ack(message);
      }
      worker.socket.drop();
      await world.settle();
    }
    expect([done, await world.waiting(DLQ)]).toEqual([['a', 'b', 'c'], ['poison']]);
  });
});

describe('a message that has twice failed in company', () => {
  test('waits until its subscription holds nothing, and nothing joins it', async () => {
    const { world, worker } = await suspects();
    await world.send(JOBS, 'earlier');
    await world.advance(1000);
    await world.send(JOBS, 'later');
    for (const expected of ['earlier 1', 'a 3*', 'b 3*', 'later 1']) {
      expect(attempts(worker.inbox)).toEqual([expected]);
      await worker.ack(await worker.receive());
    }
  });

  test('holds up one subscription only', async () => {
    const { world, worker } = await suspects();
    await world.advance(1000);
    await worker.ack(await worker.receive());
    const other = await world.consumer(JOBS);
    await world.send(JOBS, numbered(4));
    expect([taken(worker), taken(other)]).toEqual([['b'], numbered(4)]);
  });

  test('waits at most 30 seconds for the subscription to empty, and holds it at most 30 more', async () => {
    const { world, worker } = await suspects();
    await world.send(JOBS, 'never acknowledged');
    await world.advance(1000 + 29_000);
    expect(taken(worker)).toEqual(['never acknowledged']);
    await world.advance(2000);
    expect(taken(worker)).toEqual(['a']);
    await world.send(JOBS, 'later');
    await world.advance(3 * 31_000);
    expect(taken(worker)).toEqual(['b', 'later']);
  });

  test('is still sent alone after a crash', async () => {
    const { world } = await suspects();
    await world.crash();
    await world.advance(1000);
    expect(attempts((await world.consumer(JOBS)).inbox)).toEqual(['a 3*']);
  });

  test('goes to another subscription when the one that was emptying for it ends', async () => {
    const { world, worker } = await suspects();
    await world.send(JOBS, 'held');
    await world.advance(1000);
    await worker.disconnect();
    expect(bodies(await world.drain(JOBS)).sort()).toEqual(['a', 'b', 'held']);
  });
});

test('a message that fails by itself is never sent alone', async () => {
  const world = await World.with({ redelivery: AT_ONCE });
  await world.send(JOBS, ['held', 'failing']);
  const worker = await world.consumer(JOBS);
  await worker.receive();
  for (let n = 0; n < 4; n++) await worker.nack(await worker.receive());
  await world.send(JOBS, 'later');
  expect(attempts(worker.inbox)).toEqual(['failing 5*', 'later 1']);
});

test('a hold for a suspect that has expired does not shorten the next one', async () => {
  const world = await World.with({ redelivery: AT_ONCE });
  const worker = await world.consumer(JOBS);
  await world.send(JOBS, 'held');
  await worker.receive();
  const failTwiceTogether = async (fields = {}) => {
    await world.send(JOBS, ['a', 'b'], fields);
    for (let n = 0; n < 2; n++) {
      const tx = await worker.begin();
      for (const message of await worker.receiveMany(2)) await worker.ack(message, tx);
      await worker.abort(tx);
    }
  };
  await failTwiceTogether({ expiration: 10_000 });
  await world.advance(60_000);
  await failTwiceTogether();
  expect(taken(worker)).toEqual([]);
  await world.advance(30_000);
  expect(taken(worker)).toEqual(['a']);
});
