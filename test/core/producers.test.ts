import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KeyPrefix } from '../../src/journal/keys.ts';
import { ADMIN, JOBS, NEWS, type Peer, taken, World } from '../support/world.ts';

const connect = (world: World, login = {}) => world.connect({ refusals: 'receipt', ...login });

/** Sends the number as its own body, and gives the code of its refusal, if it has one. */
async function send(client: Peer, number: number, { id = 'p', ...fields } = {}) {
  const headers = { destination: JOBS, 'producer-sequence': `${id}.${number}`, ...fields };
  return (await client.confirm('SEND', headers, String(number))).headers.refused;
}

const records = (world: World) => [...world.disk.entries.keys()].filter((key) => key.startsWith(KeyPrefix.producers));

test('a repeat is confirmed and dropped, on another connection and after a crash, and the header is not passed on', async () => {
  const world = await World.open();
  for (const numbers of [
    [1, 2],
    [2, 3],
    [1, 3, 4],
  ]) {
    const client = await connect(world);
    for (const number of numbers) expect(await send(client, number)).toBeUndefined();
    if (numbers[0] === 2) await world.crash();
  }
  const messages = await world.drain(JOBS);
  expect(messages.map(({ body, headers }) => [String(body), headers['producer-sequence']])).toEqual(
    [...'1234'].map((body) => [body, undefined]),
  );
});

test('a number that a crash lost together with its message is taken again', async () => {
  const world = await World.open();
  const client = await connect(world);
  await send(client, 1);
  world.disk.writes.hold();
  client.post('SEND', { destination: JOBS, 'producer-sequence': 'p.2' }, '2');
  await world.advance(1000);
  await world.crash();
  world.disk.writes.release();
  await send(await connect(world), 2);
  expect(await world.waiting(JOBS)).toEqual(['1', '2']);
});

test('a refused send may be tried again until a later one is taken, and is never confirmed as a repeat', async () => {
  const world = await World.with({ maxMessages: 1 });
  let client = await connect(world);
  expect([await send(client, 1), await send(client, 2)]).toEqual([undefined, 'destination-full']);
  await world.drain(JOBS);
  expect([await send(client, 2), await send(client, 3)]).toEqual([undefined, 'destination-full']);
  await send(client, 4, { destination: 'other' });
  await world.crash();
  client = await connect(world);
  expect([await send(client, 2), await send(client, 3)]).toEqual([undefined, 'destination-full']);
  await world.drain(JOBS);
  expect([await send(client, 3), await world.waiting(JOBS)]).toEqual(['out-of-sequence', []]);
});

test('any run of numbers is stored in order, and only those that are stored are confirmed', async () => {
  const step = fc.oneof(fc.integer({ min: -6, max: 3 }), fc.constantFrom(4095, -4095, 4096, -4096, 'crash'));
  const property = fc.asyncProperty(fc.array(step, { maxLength: 25 }), async (steps) => {
    const world = await World.open();
    const stored = [0];
    let client = await connect(world);
    for (const step of steps) {
      if (step === 'crash') {
        await world.crash();
        client = await connect(world);
        continue;
      }
      const highest = stored.at(-1);
      const number = Math.max(1, highest + step);
      if (number > highest) stored.push(number);
      const refusal = stored.includes(number) ? undefined : 'out-of-sequence';
      expect(await send(client, number)).toBe(highest - number < 4096 ? refusal : 'sequence-too-old');
    }
    expect(await world.waiting(JOBS)).toEqual(stored.slice(1).map(String));
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("each id and each user's are apart, and an idempotency key still counts", async () => {
  const other = { ...ADMIN, name: 'other' };
  const world = await World.open({ auth: { users: [ADMIN, other] } });
  const logIn = ({ name, password }) => connect(world, { login: name, passcode: password });
  const [first, second] = [await logIn(ADMIN), await logIn(other)];
  await send(first, 1);
  await send(first, 1, { id: 'p.1' });
  await send(second, 1);
  for (const number of [2, 3]) await send(first, number, { 'idempotency-key': 'k' });
  expect(await world.waiting(JOBS)).toEqual(['1', '1', '1', '2']);
});

test('a send that stores nothing waits for no write, and its number is saved soon after', async () => {
  const world = await World.open();
  const client = await connect(world);
  world.disk.writes.hold();
  expect(await send(client, 1, { destination: NEWS })).toBeUndefined();
  world.disk.writes.release();
  await world.advance(200);
  await world.crash();
  const reader = await world.consumer(NEWS, { ack: 'auto' });
  for (const number of [1, 2]) await send(await connect(world), number, { destination: NEWS });
  expect(taken(reader)).toEqual(['2']);
});

test('a producer has one record, which goes a dedupWindow after its last send', async () => {
  const world = await World.with({ dedupWindow: 100_000 });
  for (const number of [1, 2]) {
    await send(await connect(world), number);
    await world.advance(90_000);
  }
  await world.restart();
  await send(await connect(world), 2);
  expect([records(world).length, await world.waiting(JOBS)]).toEqual([1, ['1', '2']]);
  await world.advance(20_000);
  expect([records(world), [...world.disk.entries.keys()].filter((key) => key.startsWith(KeyPrefix.timers))]).toEqual([
    [],
    [],
  ]);
});

test('a producer that has been pushed out of memory is read again', async () => {
  const world = await World.open();
  const client = await connect(world);
  await send(client, 1);
  for (let id = 0; id < 10_000; id++) client.post('SEND', { destination: NEWS, 'producer-sequence': `${id}.1` });
  await send(client, 1);
  expect(await world.waiting(JOBS)).toEqual(['1']);
});

test.each(['1', '.1', 'p.', 'p.0', 'p.-1', 'p.1e3', `${'p'.repeat(129)}.1`])('%j is refused', async (sequence) => {
  const client = await connect(await World.open());
  expect(await send(client, 1, { 'producer-sequence': sequence })).toBe('bad-header');
});

test('it is refused in a transaction', async () => {
  const client = await connect(await World.open());
  await client.confirm('BEGIN', { transaction: 't' });
  expect(await send(client, 1, { transaction: 't' })).toBe('bad-header');
});
