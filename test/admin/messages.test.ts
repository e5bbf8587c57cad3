import { once } from 'node:events';
import { request } from 'node:http';
import { describe, expect, test, vi } from 'vitest';
import { DLQ, JOBS, KIB, MIB, NEWS, numbered } from '../support/world.ts';
import { bury, operate, pick, problem } from './support.ts';

const destination = JOBS;

describe('browsing', () => {
  test('pages through a queue in the order of delivery, and consumes nothing', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(2500));
    await world.advance(10_000);
    await world.send(JOBS, 'last');
    await world.send(JOBS, 'urgent', { priority: 9 });
    const expected = ['urgent', ...numbered(2500), 'last'];
    const pages = await api.pages('messages', { destination, limit: 1000 });
    expect(pick('length', pages)).toEqual([1000, 1000, 502]);
    expect(pick('body', pages.flat())).toEqual(expected);
    expect(await world.waiting(JOBS)).toEqual(expected);
  });

  test('tells the state of each message, and chooses by selector', async () => {
    const { world, api } = await operate();
    for (const n of [1, 2, 3]) await world.send(JOBS, `m${n}`, { n });
    const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
    await worker.nack(await worker.receive());
    expect(await api.all('messages', { destination })).toMatchObject([
      { state: 'delayed', headers: { JMSXDeliveryCount: '2', redelivered: 'true' } },
      { state: 'in-flight' },
      { state: 'ready' },
    ]);
    expect(pick('body', await api.all('messages', { destination, selector: 'n > 2' }))).toEqual(['m3']);
    await expect(api.get('messages', { destination, selector: 'n >' })).rejects.toMatchObject(
      problem(400, 'bad-selector'),
    );
  });

  test('a search ends its page when time is up, and goes on in the next', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(3000));
    await world.send(JOBS, 'needle', { rare: true });
    let uptime = world.clock.uptime();
    vi.spyOn(world.clock, 'uptime').mockImplementation(() => (uptime += 2000));
    const pages = await api.pages('messages', { destination, selector: 'rare IS NOT NULL' });
    expect(pages[0]).toEqual([]);
    expect(pick('body', pages.flat())).toEqual(['needle']);
  });

  test('a page of large messages is short', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, numbered(12, MIB));
    const pages = await api.pages('messages', { destination, bodyBytes: 2 });
    expect(pick('length', pages)).toEqual([4, 4, 4]);
    expect(pick('body', pages.flat())).toEqual(numbered(12, 2));
    expect((await api.get('messages', { destination, bodyBytes: 0 })).items).toMatchObject(
      Array(12).fill({ body: '', size: MIB, truncated: true }),
    );
  });

  test('a queue that is not in use is empty', async () => {
    const { api } = await operate();
    expect(await api.get('messages', { destination })).toEqual({ items: [], next: null });
    expect(await api.all('destinations')).toEqual([]);
  });

  test('dead letters are grouped by origin and cause', async () => {
    const { world, api } = await operate();
    await bury(world, '/queue/a', ['1'], 'slow');
    await bury(world, '/queue/b', ['2', '3'], 'slow');
    await bury(world, '/queue/a', ['4', '5', '6'], 'broken');
    const groups = await api.all('dead-letters', { destination: DLQ });
    expect(groups).toMatchObject([
      { origin: '/queue/a', cause: expect.stringContaining('broken'), count: 3 },
      { origin: '/queue/b', count: 2 },
      { origin: '/queue/a', count: 1 },
    ]);
    expect(pick('length', await api.pages('dead-letters', { destination: DLQ, limit: 2 }))).toEqual([2, 1]);
    const { origin, cause } = groups[2];
    expect(pick('body', await api.all('messages', { destination: DLQ, origin, cause }))).toEqual(['1']);
  });
});

describe('one message', () => {
  test.each([
    ['text cut within a character', Buffer.from('马马'), { body: '马', encoding: 'utf8', truncated: true }],
    ['binary', Buffer.from([0xff, 0]), { body: '/wA=', encoding: 'base64', truncated: false }],
    ['nothing', Buffer.alloc(0), { body: '', encoding: 'utf8', truncated: false }],
  ])('may hold %s', async (_, body, shown) => {
    const { api } = await operate();
    await api.post('messages', { destination }, { body });
    const [{ id }] = await api.all('messages', { destination });
    expect(await api.get('message', { destination, id, bodyBytes: 4 })).toMatchObject({ ...shown, size: body.length });
  });

  test('downloads whole, and never as a page', async () => {
    const { world, api } = await operate();
    const html = '<script>alert(1)</script>'.padEnd(100 * KIB);
    await world.send(JOBS, html, { 'content-type': 'text/html' });
    await world.restart();
    const [{ id, position }] = await api.all('messages', { destination });
    const response = await api.open('GET', 'message/body', { destination, id, position });
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': 'application/octet-stream',
      'content-disposition': 'attachment',
      'x-content-type-options': 'nosniff',
      'cache-control': 'no-store',
    });
    expect(await response.text()).toBe(html);
  });

  test('is deleted for good, unless a consumer holds it', async () => {
    const { world, api } = await operate();
    await world.send(JOBS, ['held', 'unwanted', 'kept']);
    await world.consumer(JOBS, { 'prefetch-count': 1 });
    const [held, unwanted, kept] = await api.all('messages', { destination });
    const remove = (id: string, position?: string) => api.delete('message', { destination, id, position });
    await expect(remove(held.id)).rejects.toMatchObject(problem(409, 'message-in-flight'));
    await expect(remove(unwanted.id, kept.position)).rejects.toMatchObject(problem(404, 'not-found'));
    await remove(unwanted.id);
    await world.crash();
    expect(await world.waiting(JOBS)).toEqual(['held', 'kept']);
  });
});

describe('publishing', () => {
  test('is on disk when it is answered, with the query as its headers', async () => {
    const { world, api } = await operate();
    const query = { destination, priority: 9, note: ['a\nb:马', 'second'], JMSXUserID: 'root' };
    await api.post('messages', query, { body: '{}', headers: { 'Content-Type': 'application/json' } });
    await world.crash();
    const [{ body, headers }] = await world.drain(JOBS);
    expect({ body, ...headers }).toMatchObject({
      body: '{}',
      priority: '9',
      note: 'a\nb:马',
      'content-type': 'application/json',
    });
    expect(headers.JMSXUserID).toBeUndefined();
  });

  test('drops a repeat of an idempotency key, even one that comes at the same time', async () => {
    const { world, api } = await operate();
    await Promise.all(
      numbered(5).map(() => api.post('messages', { destination, 'idempotency-key': 'k' }, { body: 'a' })),
    );
    expect(await world.waiting(JOBS)).toEqual(['a']);
  });

  test.each([
    [{ priority: 'high' }, '', problem(400, 'bad-header', 'priority')],
    [{ '': 'nameless' }, '', problem(400, 'bad-header')],
    [{ destination: '/queue/*' }, '', problem(400, 'bad-destination')],
    [{ destination: undefined }, '', problem(400, 'bad-request', '"destination"')],
    [{ destination: '/queue/full' }, 'xx', problem(429, 'destination-full', 'maxBytes')],
    [{ long: 'x'.repeat(2 * KIB) }, '', problem(431, 'headers-too-large', 'maxHeaderBytes')],
    [{}, 'x'.repeat(65 * KIB), problem(413, 'frame-too-large', 'maxFrameBytes')],
  ])('refuses mistake %#, and stores nothing', async (query, body, refusal) => {
    const limits = { maxFrameBytes: 64 * KIB, maxHeaderBytes: 2 * KIB };
    const { api } = await operate({ limits, destinations: [{ match: '/queue/full', maxBytes: 1 }] });
    await expect(api.post('messages', { destination, ...query }, { body })).rejects.toMatchObject(refusal);
    expect((await api.get('overview')).totals.ready).toBe(0);
  });

  test.each([
    ['a length that is too great, before the body comes', { 'Content-Length': 100 * MIB }, 1, 413],
    ['a body of no stated length, once it is too long', {}, 65 * KIB, 413],
  ])('refuses %s', async (_, headers, sent, status) => {
    const { world, api } = await operate({ limits: { maxFrameBytes: 64 * KIB } });
    const upload = request(`${api.url}/api/messages?destination=a`, { method: 'POST', headers }).on('error', () => {});
    upload.write(Buffer.alloc(sent));
    expect((await api.served(once(upload, 'response')))[0].statusCode).toBe(status);
    expect(world.core.memory.usedBytes).toBe(0);
  });

  test('uploads that stall cannot take the memory that clients need', async () => {
    const { world, api } = await operate({ limits: { memoryBytes: MIB } });
    const upload = request(`${api.url}/api/messages?destination=jobs`, { method: 'POST' });
    upload.write(Buffer.alloc(300 * KIB));
    await vi.waitUntil(() => world.core.memory.usedBytes === 300 * KIB, 10_000);
    const publish = () => api.post('messages', { destination }, { body: 'a' });
    await expect(publish()).rejects.toMatchObject(problem(503, 'memory-full'));
    expect((await api.served(once(upload.end(), 'response')))[0].statusCode).toBe(204);
    await publish();
  });

  test('a body that is cut off is not published, and gives its memory back', async () => {
    const { world, api } = await operate();
    const upload = request(`${api.url}/api/messages?destination=jobs`, { method: 'POST' }).on('error', () => {});
    upload.write('half');
    await vi.waitUntil(() => world.core.memory.usedBytes === 4, 10_000);
    upload.destroy();
    await vi.waitUntil(() => world.core.memory.usedBytes === 0, 10_000);
    expect(await world.waiting(JOBS)).toEqual([]);
    expect(world.log.lines).toEqual([]);
  });
});

test('scheduled messages are listed, and a cancelled one never comes', async () => {
  const { world, api } = await operate();
  const dueAt = world.clock.now() + 60_000;
  await world.send(JOBS, ['a', 'b', 'c'], { AMQ_SCHEDULED_DELAY: 60_000, note: 'a:b' });
  await world.send(NEWS, 'daily', { AMQ_SCHEDULED_CRON: '0 9 * * *' });
  expect(pick('repeats', await api.all('scheduled', { limit: 3 }))).toEqual([false, false, false, true]);
  const [, b, c] = await api.all('scheduled', { destination, limit: 2 });
  expect(c).toMatchObject({ body: 'c', destination, dueAt, headers: { note: 'a:b' } });
  await api.delete(`scheduled/${b.id}`);
  for (const id of [b.id, 'b'])
    await expect(api.delete(`scheduled/${id}`)).rejects.toMatchObject(problem(404, 'not-found'));
  await world.crash();
  await world.advance(61_000);
  expect(await world.waiting(JOBS)).toEqual(['a', 'c']);
});

describe('a tail', () => {
  test('copies what matches, takes nothing, and stops looking when its reader leaves', async () => {
    const { world, api } = await operate();
    const next = await api.tail({ destination: `/queue/*,${NEWS}`, selector: 'n > 1' });
    await world.send(JOBS, 'small n', { n: 1 });
    await world.send('/topic/other', 'elsewhere', { n: 2 });
    await world.send(JOBS, 'job', { n: 2 });
    await world.send(NEWS, 'news', { n: 2 });
    expect([await next(), await next()]).toMatchObject([
      { body: 'job' },
      { body: 'news', headers: { destination: NEWS } },
    ]);
    expect(await world.waiting(JOBS)).toEqual(['small n', 'job']);
    await next.close();
    await vi.waitUntil(() => world.advance(250).then(() => world.core.taps.size === 0), 10_000);
  });

  test('reads the large body of a dead letter from the store', async () => {
    const { world, api } = await operate();
    const next = await api.tail({ destination: DLQ });
    await bury(world, JOBS, numbered(1, 100 * KIB));
    expect((await next()).body).toBe(numbered(1, 100 * KIB)[0]);
  });

  test('ends with the reason when it falls behind', async () => {
    const { world, api } = await operate({ limits: { maxPendingBytes: 64 * KIB } });
    const next = await api.tail({ destination });
    await world.send(JOBS, numbered(1000, KIB));
    expect([await next(), await next()]).toMatchObject([{ code: 'slow-consumer' }, null]);
  });

  test('is charged for what it holds, and ends before that fills the memory', async () => {
    const { world, api } = await operate({ limits: { memoryBytes: 4096 * KIB } });
    const { memory } = world.core;
    const next = await api.tail({ destination: NEWS });
    // As when its reader has stopped.
    let goOn = () => {};
    const stopped = new Promise<never[]>((resolve) => (goOn = () => resolve([])));
    vi.spyOn(world.core, 'loadBodies').mockReturnValueOnce(stopped);
    await world.send(NEWS, 'first');
    await world.send(NEWS, numbered(10, 100 * KIB));
    expect(memory.clients.bytes).toBeGreaterThan(1000 * KIB);
    await world.send(NEWS, numbered(10, 100 * KIB));
    expect(memory.clients.bytes).toBe(0);
    goOn();
    await world.advance(250);
    expect(await next()).toMatchObject({ code: 'slow-consumer', message: expect.stringContaining('memoryBytes') });
  });

  test('ends when the broker steps down', async () => {
    const { world, broker, api } = await operate();
    const next = await api.tail({ destination });
    broker.state = 'standby';
    await world.advance(1000);
    expect(await next()).toMatchObject({ code: 'not-serving' });
  });

  test('is one of only so many', async () => {
    const { api } = await operate();
    const tails = await Promise.all(numbered(16).map(() => api.tail({ destination })));
    await expect(api.get('tail', { destination })).rejects.toMatchObject(problem(429, 'too-many-streams'));
    await Promise.all(tails.map(({ close }) => close()));
  });
});
