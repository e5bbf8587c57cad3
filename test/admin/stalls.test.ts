// The API's figures, and the label that the console gives them.
import { expect, test } from 'vitest';
import { diagnose } from '../../web-console/src/diagnosis.ts';
import { JOBS, numbered } from '../support/world.ts';
import { operate } from './support.ts';

const LONG_MS = 16_000;
const where = { destination: JOBS };

async function watch(config = {}) {
  const { world, api } = await operate(config);
  return { world, api, label: async () => diagnose(await api.get('destination', where))?.label };
}

test('a consumer that holds a whole queue is stalled until it finishes a message, after a restart too', async () => {
  const { world, label } = await watch();
  await world.send(JOBS, numbered(3));
  await world.restart();
  const worker = await world.consumer(JOBS);
  expect(await label()).toBeUndefined();
  await world.advance(LONG_MS);
  expect(await label()).toBe('Stalled');
  await worker.ack(await worker.receive());
  expect(await label()).toBeUndefined();
  await world.advance(LONG_MS);
  expect(await label()).toBe('Stalled');
});

test('a consumer is not stalled just after a long pause', async () => {
  const { world, api, label } = await watch();
  await world.consumer(JOBS, { 'prefetch-count': 1 });
  await api.post('pause', where);
  await world.send(JOBS, numbered(3));
  await world.advance(10 * LONG_MS);
  await api.post('resume', where);
  await world.settle();
  expect(await api.get('destination', where)).toMatchObject({ ready: 2, inFlight: 1, stalledMs: 0 });
  expect(await label()).toBeUndefined();
});

test('a consumer that has just come to an old backlog, or has just found a message to take, is not stalled', async () => {
  const { world, label } = await watch();
  await world.send(JOBS, numbered(3));
  await world.advance(LONG_MS);
  await world.consumer(JOBS, { selector: 'n = 1' });
  expect(await label()).toBeUndefined();
  await world.advance(LONG_MS);
  expect(await label()).toBe('Not taken');
  await world.send(JOBS, 'wanted', { n: 1 });
  expect(await label()).toBeUndefined();
});

test('messages that the policy holds back are not blamed on the consumers', async () => {
  const { world, label } = await watch({ destinations: [{ match: JOBS, rateLimit: { messages: 1, per: 600_000 } }] });
  await world.send(JOBS, numbered(3));
  await world.consumer(JOBS, { ack: 'auto' });
  await world.advance(LONG_MS);
  expect(await label()).toBe('Limited');
});

test('a message that a prepared transaction has acknowledged stalls no consumer', async () => {
  const { world, api, label } = await watch();
  await world.send(JOBS, 'a');
  const worker = await world.consumer(JOBS);
  await worker.begin('t');
  await worker.ack(await worker.receive(), { transaction: 't' });
  await worker.send('/xa/prepare', '', { transaction: 't', xid: 'x' });
  await world.advance(LONG_MS);
  expect(await api.get('destination', where)).toMatchObject({ inFlight: 1, stalledMs: 0 });
  expect(await label()).toBeUndefined();
});
