import { expect, test } from 'vitest';
import { AS_ADMIN } from '../access/guarded.ts';
import { visit, withQuota } from '../support/quotas.ts';
import { ADMIN, attempts, JOBS, NEWS, numbered, taken } from '../support/world.ts';
import { basic, operate, pick, problem } from './support.ts';

const START = Date.UTC(2030, 0, 1);
const later = (key: string) => ({ 'schedule-key': key, AMQ_SCHEDULED_DELAY: 5000 });

test('a message shows its failures and when it is due, and can be retried now', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, 'job');
  const worker = await world.consumer(JOBS);
  const { headers } = await worker.receive();
  await worker.confirm('NACK', { id: headers.ack, reason: 'boom', delay: 60_000 }, 'Error: boom\n  at work');
  const message = { destination: JOBS, id: headers['message-id'] };
  expect(await api.all('messages', { destination: JOBS })).toMatchObject([{ dueAt: START + 60_000, failureCount: 1 }]);
  expect((await api.get('message', message)).failures).toEqual([
    { at: START, attempt: 1, cause: 'NACK: boom', reason: 'boom', body: 'Error: boom\n  at work' },
  ]);

  await api.post('message/retry', message);
  await expect(api.post('message/retry', message)).rejects.toMatchObject(problem(409, 'message-in-flight'));
  expect(attempts(worker.inbox)).toEqual(['job 2*']);
  // The first wait's timer must not end this one.
  await worker.nack(await worker.receive(), { delay: 120_000 });
  await world.advance(119_999);
  expect(taken(worker)).toEqual([]);
});

test('a bulk retry takes the chosen messages that wait, and no others', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, ['a', 'b'], { customer: 'ann' });
  await world.send(JOBS, 'c');
  const worker = await world.consumer(JOBS, { ack: 'client' });
  await worker.nack((await worker.receiveMany(3))[2], { defer: true, delay: 60_000 });
  await worker.disconnect();
  await world.send(JOBS, 'ready', { customer: 'ann' });
  expect(await api.get('count', { destination: JOBS, delayed: true })).toMatchObject({ count: 3 });
  const job = await api.post('retry', { destination: JOBS, selector: "customer = 'ann'" });
  expect(job).toMatchObject({ action: 'retry', affected: 2, skipped: [] });
  await world.crash();
  expect(attempts(await world.drain(JOBS))).toEqual(['a 1*', 'b 1*', 'ready 1*']);
});

test('schedules are found by their key, in pages, and cancelled by it', async () => {
  const { world, api } = await operate();
  const queues = numbered(5).map((n) => `/queue/${n}`);
  await world.send(queues.join(), 'keyed', later('a'));
  await world.send(JOBS, 'other', { 'schedule-key': 'b', AMQ_SCHEDULED_CRON: '0 9 * * *', 'schedule-timezone': 'UTC' });
  expect(pick('destination', await api.all('scheduled', { key: 'a', limit: 2 }))).toEqual(queues);
  expect(await api.all('scheduled', { key: 'b' })).toMatchObject([
    { key: 'b', visitor: null, dueAt: START + 9 * 3_600_000, headers: { 'schedule-timezone': 'UTC' } },
  ]);

  await api.delete('scheduled', { destination: queues[0], key: 'a' });
  const again = api.delete('scheduled', { destination: queues[0], key: 'a' });
  await expect(again).rejects.toMatchObject(problem(404, 'not-found'));
  await api.delete(`scheduled/${(await api.all('scheduled', { key: 'a' }))[0].id}`);
  await world.send(queues[1], 'anew', later('a'));
  expect(pick('body', await api.all('scheduled'))).toEqual(['keyed', 'keyed', 'keyed', 'other', 'anew']);
  expect(world.core.schedules.count).toBe(5);
});

test("an operator finds a visitor's key, and cancels it by naming the visitor", async () => {
  const { world, api } = await operate(withQuota({ schedules: 1 }));
  const init = { headers: basic(ADMIN) };
  await (await visit(world)).send(JOBS, 'own', later('a'));
  await (await world.connect(AS_ADMIN)).send(JOBS, 'shared', later('a'));
  expect(pick('visitor', (await api.get('scheduled', { key: 'a' }, init)).items)).toEqual(['ann', null]);
  await api.delete('scheduled', { destination: JOBS, key: 'a', visitor: 'ann' }, init);
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual(['shared']);
});

test('a publish over HTTP says what a key did at each destination', async () => {
  const { world, api } = await operate();
  const outcomes = async (fields: object) => {
    const query = { destination: `${JOBS},${NEWS}`, ...fields };
    const { destinations } = await api.post('messages', query, { headers: { Prefer: 'return=representation' } });
    return [...pick('outcome', destinations), world.core.schedules.count];
  };
  expect(await outcomes(later('a'))).toEqual(['scheduled', 'scheduled', 2]);
  expect(await outcomes({ 'schedule-key': 'a', 'schedule-cancel': true })).toEqual(['cancelled', 'cancelled', 0]);
});

test('a destination shows its limits, and which of them holds it up', async () => {
  const policy = { match: JOBS, rateLimit: { messages: 2, per: 60_000 }, maxInFlight: 1 };
  const { world, api } = await operate({ destinations: [policy] });
  const limits = async (destination = JOBS) => (await api.get('destination', { destination })).limits;
  await world.send(`${JOBS},/queue/free`, [...'abc']);
  const worker = await world.consumer(JOBS);
  expect(await limits()).toEqual({
    rateLimit: { messages: 2, per: 60_000, used: 1 },
    maxInFlight: 1,
    reached: 'maxInFlight',
  });
  for (let n = 0; n < 2; n++) await worker.ack(await worker.receive());
  expect(await limits()).toMatchObject({ rateLimit: { used: 2 }, reached: 'rateLimit' });
  expect(await limits('/queue/free')).toBeNull();
});
