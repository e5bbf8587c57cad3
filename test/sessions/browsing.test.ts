import { expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { attempts, JOBS, numbered, taken, valuesOf, World } from '../support/world.ts';

const BROWSE = { browser: true };

test('a browser gets copies of what waits, then an end mark, and then nothing', async () => {
  const world = await World.open();
  await world.send(JOBS, ['in flight', 'a']);
  await world.send(JOBS, 'b', { persistent: false });
  await world.send(JOBS, 'not yet', { AMQ_SCHEDULED_DELAY: 60_000 });
  await world.consumer(JOBS, { 'prefetch-count': 1 });
  const browser = await world.consumer(JOBS, { ...BROWSE, id: 'peek' });
  await world.send(JOBS, 'later');
  expect(bodies(browser.inbox)).toEqual(['a', 'b', '']);
  expect(browser.inbox[2].headers).toMatchObject({ browser: 'end', subscription: 'peek', destination: JOBS });
  const ids = browser.inbox.map(({ headers }) => headers['message-id']);
  expect(new Set(ids.filter(Boolean)).size).toBe(3);
});

test('it consumes and marks nothing, whatever it answers and however it ends', async () => {
  const world = await World.open();
  await world.send(JOBS, ['a', 'b', 'c']);
  const browser = await world.consumer(JOBS, BROWSE);
  await browser.ack(await browser.receive());
  await browser.nack(await browser.receive(), { requeue: false });
  browser.socket.drop();
  expect(attempts(await world.drain(JOBS))).toEqual(['a 1', 'b 1', 'c 1']);
});

test('an empty queue gives only the end mark, after the receipt', async () => {
  const browser = await (await World.open()).consumer(JOBS, BROWSE);
  expect(browser.frames.map(({ command }) => command)).toEqual(['CONNECTED', 'RECEIPT', 'MESSAGE']);
});

test('it takes a selector and a wildcard, and ends once', async () => {
  const world = await World.open();
  for (const name of ['q.a', 'q.b']) for (const n of [1, 2]) await world.send(name, `${name} ${n}`, { n });
  const copies = await world.drain('q.*', { ...BROWSE, selector: 'n = 2' });
  expect(valuesOf('browser', copies)).toEqual([undefined, undefined, 'end']);
  expect(bodies(copies).sort()).toEqual(['', 'q.a 2', 'q.b 2']);
});

test('it shows a retry that is due, with its count', async () => {
  const world = await World.open();
  await world.send(JOBS, ['failed', 'fresh']);
  const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
  worker.post('NACK', { id: (await worker.receive()).headers.ack });
  await worker.disconnect();
  await world.advance(1000);
  expect(attempts(await world.drain(JOBS, BROWSE))[0]).toBe('failed 2*');
});

test('it has no turn among the consumers, and sees what an exclusive one has yet to take', async () => {
  const world = await World.open();
  await world.consumer(JOBS, BROWSE);
  const worker = await world.consumer(JOBS, { 'activemq.exclusive': true, 'prefetch-count': 2 });
  await world.send(JOBS, numbered(4));
  expect([taken(worker), await world.waiting(JOBS)]).toEqual([numbered(2), ['2', '3']]);
});
