import { describe, expect, test, vi } from 'vitest';
import type { WriteLog } from '../../src/journal/store.ts';
import { attempts, DLQ, JOBS, KIB, NEWS, numbered, type World } from '../support/world.ts';
import { bury, operate, pick, problem } from './support.ts';

const destination = DLQ;

/** Lets `count` more writes through, and holds the rest until the function that it gives is called. */
function holdWritesAfter(world: World, count: number) {
  const log = world.store.log as WriteLog;
  const append = log.append.bind(log);
  let [left, release] = [count, () => {}];
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  vi.spyOn(log, 'append').mockImplementation((...given) =>
    left-- > 0 ? append(...given) : released.then(() => append(...given)),
  );
  return release;
}

describe('replay', () => {
  test('sends each dead letter back to its own queue, as new', async () => {
    const { world, api } = await operate();
    const large = 'large'.padEnd(100 * KIB);
    await bury(world, JOBS, ['a', 'b']);
    await bury(world, '/queue/other', [large]);
    const job = await api.post('replay', { destination });
    expect(job).toMatchObject({ state: 'done', total: 3, examined: 3, affected: 3, skipped: [] });
    expect(attempts(await world.drain(JOBS))).toEqual(['a 1', 'b 1']);
    await world.crash();
    expect([await world.waiting('/queue/other'), await world.waiting(DLQ)]).toEqual([[large], []]);
  });

  test('takes only what is chosen', async () => {
    const { world, api } = await operate();
    for (const n of numbered(5)) await bury(world, `/queue/q${n}`, [n], 'no stock', { n });
    const letters = await api.all('messages', { destination });
    await api.post('replay', { destination, id: [letters[0].id, letters[1].id] });
    await api.post('replay', { destination, selector: 'n = 2' });
    await api.post('replay', { destination, origin: '/queue/q3' });
    await api.post('replay', { destination, cause: '' });
    expect(await world.waiting(DLQ)).toEqual(['4']);
  });

  test('tells apart by position the dead letters that share an id, and keeps one whose subscription is gone', async () => {
    const { world, api } = await operate();
    const subscribe = (name: string) =>
      world.consumer(NEWS, { 'activemq.subscriptionName': name }, { 'client-id': name });
    const readers = [await subscribe('gone'), await subscribe('here')];
    await world.send(NEWS, 'story');
    for (const reader of readers) await reader.nack(await reader.receive(), { requeue: false });
    await api.delete('destination', { destination: '/durable//gone/gone' });
    const [gone, here] = await api.all('messages', { destination });
    expect(here.id).toBe(gone.id);

    const job = await api.post('replay', { destination, position: [here.position, here.position] });
    expect(job).toMatchObject({ affected: 1, skipped: [] });
    expect((await readers[1].receive()).body).toBe('story');
    await world.send(DLQ, 'stray');
    const { affected, skipped } = await api.post('replay', { destination });
    expect([affected, pick('reason', skipped)]).toEqual([0, ['origin-gone', 'no-origin']]);
    expect(await world.waiting(DLQ)).toEqual(['story', 'stray']);
  });

  test('ends, though all that it replays dies again at once', async () => {
    const { world, api } = await operate();
    await bury(world, JOBS, numbered(3000));
    const worker = await world.consumer(JOBS, { 'prefetch-count': 3000 });
    worker.inbox.push = ({ headers }) => {
      worker.post('NACK', { id: headers.ack, requeue: false });
      return 0;
    };
    expect(await api.post('replay', { destination })).toMatchObject({ state: 'done', affected: 3000 });
    await world.settle();
    expect(await world.waiting(DLQ)).toEqual(numbered(3000));
  });

  test.each([1, 2, 3])('loses and repeats nothing when the power fails after %i writes', async (writes) => {
    const { world, api } = await operate();
    await bury(world, JOBS, numbered(5000));
    await world.advance(10_000);
    holdWritesAfter(world, writes);
    const { id } = await api.post('replay', { destination, wait: false });
    await world.settle();
    const { affected } = await api.get(`jobs/${id}`);
    await world.crash();
    const [back, dead] = [await world.waiting(JOBS), await world.waiting(DLQ)];
    expect([...back, ...dead]).toEqual(numbered(5000));
    expect(back).toHaveLength(affected);
    expect(Math.min(back.length, dead.length)).toBeGreaterThan(0);
  });
});

test('a purge leaves what a consumer holds, and takes what waits for a retry', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, ['retrying', 'held', 'ready']);
  const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
  await worker.nack(await worker.receive());
  const job = await api.post('purge', { destination: JOBS });
  expect(job).toMatchObject({ affected: 2, skipped: [{ reason: 'in-flight', count: 1 }] });
  await world.crash();
  await world.advance(5000);
  expect(await world.waiting(JOBS)).toEqual(['held']);
});

test.each([{ selecter: 'n = 1' }, { id: '' }, { position: 'first' }, { selector: ['n = 1', 'n = 2'] }])(
  'a purge with the mistake %j deletes nothing',
  async (mistake) => {
    const { world, api } = await operate();
    await world.send(JOBS, 'kept');
    const refusal = problem(400, 'bad-request', `"${Object.keys(mistake)}"`);
    await expect(api.post('purge', { destination: JOBS, ...mistake })).rejects.toMatchObject(refusal);
    expect(await world.waiting(JOBS)).toEqual(['kept']);
  },
);

test('a move keeps ids and order, and goes only to one other queue', async () => {
  const { world, api } = await operate();
  await world.send(JOBS, ['a', 'b']);
  const ids = pick('id', await api.all('messages', { destination: JOBS }));
  for (const to of ['jobs', NEWS, '/queue/>', 'a,b', '/durable//a/b']) {
    await expect(api.post('move', { destination: JOBS, to })).rejects.toMatchObject(problem(400, 'bad-destination'));
  }
  await api.post('move', { destination: JOBS, to: 'parked' });
  const moved = ids.map((id) => ({ headers: { 'message-id': id, destination: '/queue/parked' } }));
  expect([await world.drain('/queue/parked'), await world.drain(JOBS)]).toMatchObject([moved, []]);
});

describe('a job', () => {
  async function heldPurge() {
    const { world, broker, api } = await operate();
    await world.send(JOBS, numbered(5000));
    await world.advance(10_000);
    const release = holdWritesAfter(world, 0);
    const response = await api.open('POST', 'purge', { destination: JOBS, wait: false });
    await world.settle();
    return { world, broker, api, release, status: response.status, path: `jobs/${(await response.json()).id}` };
  }

  test('stops after its present step when it is cancelled', async () => {
    const { world, api, release, status, path } = await heldPurge();
    expect([status, await api.get(path)]).toMatchObject([202, { state: 'running', total: 5000, affected: 0 }]);
    const cancelled = api.delete(path);
    // Its answer waits for the step, so only a later one shows that it has arrived.
    for (const _ of numbered(3)) await api.get('jobs');
    release();
    const { state, affected } = await cancelled;
    expect([state, await world.waiting(JOBS)]).toEqual(['cancelled', numbered(5000).slice(affected)]);
  });

  test('fails when the broker steps down, and says so', async () => {
    const { world, broker, api, release, path } = await heldPurge();
    broker.state = 'standby';
    release();
    await world.settle();
    expect(await api.get(path)).toMatchObject({ state: 'failed', error: expect.stringContaining('not serving') });
  });

  test('is one of only so many at once', async () => {
    const { world, api } = await operate();
    await world.send(numbered(9).join(), 'x');
    holdWritesAfter(world, 0);
    const start = (queue: string) => api.post('purge', { destination: queue, wait: false });
    for (const queue of numbered(8)) await start(queue);
    await expect(start('8')).rejects.toMatchObject(problem(429, 'too-many-jobs'));
  });

  test('is remembered among the latest hundred', async () => {
    const { api } = await operate();
    for (const number of numbered(101)) await api.post('purge', { destination: number });
    expect(pick('destination', await api.all('jobs', { limit: 40 }))).toEqual(
      numbered(101)
        .slice(1)
        .reverse()
        .map((number) => `/queue/${number}`),
    );
  });
});
