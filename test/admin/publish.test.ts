import { describe, expect, test } from 'vitest';
import { JOBS, MIB, NEWS, numbered } from '../support/world.ts';
import { basic, operate, pick, problem } from './support.ts';

const destination = JOBS;
const sendBatch = (api, messages, init = {}) =>
  api.post('messages/batch', {}, { body: JSON.stringify({ messages }), ...init });

test('asked for its result, a publication says where it went, or that it was a duplicate', async () => {
  const { world, api } = await operate();
  await world.consumer('/topic/>');
  const publish = async (query) =>
    (await api.post('messages', query, { body: 'a', headers: { Prefer: 'return=representation' } })).destinations;
  const [first] = await publish({ destination: 'jobs', 'idempotency-key': 'k' });
  const [{ id }] = await api.all('messages', { destination });
  expect(first).toEqual({ name: JOBS, outcome: 'published', id, hasSubscribers: false });
  expect(await publish({ destination: `${JOBS},${NEWS}`, 'idempotency-key': 'k' })).toMatchObject([
    { name: JOBS, outcome: 'duplicate', id: null },
    { name: NEWS, outcome: 'published', hasSubscribers: true },
  ]);
  expect(await publish({ destination, AMQ_SCHEDULED_DELAY: 5000 })).toMatchObject([{ outcome: 'scheduled' }]);
  expect(await world.waiting(JOBS)).toEqual(['a']);
});

describe('a batch', () => {
  test('is on disk when it is answered, in order, with its headers and bytes', async () => {
    const { world, api } = await operate();
    const { messages } = await sendBatch(api, [
      { destination, body: '马', headers: { note: 'a\nb', n: 7, JMSXUserID: 'root' } },
      { destination: '/queue/other', body: '/wA=', encoding: 'base64' },
      { destination },
    ]);
    await world.crash();
    const stored = await api.all('messages', { destination });
    expect(stored).toMatchObject([{ body: '马', headers: { note: 'a\nb', n: '7' } }, { body: '' }]);
    expect(stored[0].headers.JMSXUserID).toBeUndefined();
    expect(pick('id', stored)).toEqual([0, 2].map((at) => messages[at].destinations[0].id));
    expect(await api.all('messages', { destination: 'other' })).toMatchObject([{ body: '/wA=', encoding: 'base64' }]);
  });

  test('drops the keys that it repeats, and those of an earlier try', async () => {
    const { world, api } = await operate();
    const outcomes = async (keys: string) => {
      const keyed = [...keys].map((key) => ({ destination, body: key, headers: { 'idempotency-key': key } }));
      return (await sendBatch(api, keyed)).messages.map(({ destinations }) => destinations[0].outcome);
    };
    expect(await outcomes('aab')).toEqual(['published', 'duplicate', 'published']);
    const { usedBytes } = world.core.memory;
    expect(await outcomes('bc')).toEqual(['duplicate', 'published']);
    expect(await outcomes('')).toEqual([]);
    expect(world.core.memory.usedBytes).toBe(usedBytes);
    expect(await world.waiting(JOBS)).toEqual(['a', 'b', 'c']);
  });

  test('may declare and cancel schedules among its messages', async () => {
    const { api } = await operate();
    const { messages } = await sendBatch(api, [
      { destination: 'a,b', headers: { 'schedule-key': 'k', AMQ_SCHEDULED_DELAY: 5000 } },
      { destination: 'a', headers: { 'schedule-key': 'k', 'schedule-cancel': true } },
      { destination: 'c' },
    ]);
    const outcomes = messages.map(({ destinations }) => pick('outcome', destinations));
    expect(outcomes).toEqual([['scheduled', 'scheduled'], ['cancelled'], ['published']]);
    expect(pick('destination', await api.all('scheduled'))).toEqual(['/queue/b']);
  });

  test.each([
    [[{ destination, headers: { priority: 'high' } }], problem(400, 'bad-header', 'messages[1]')],
    [[{ destination: '/queue/*' }], problem(400, 'bad-destination', 'messages[1]')],
    [[{ body: 'a' }], problem(400, 'bad-request', 'messages[1].destination')],
    [[{ destination, body: { id: 7 } }], problem(400, 'bad-request', 'messages[1].body')],
    [[{ destination, header: {} }], problem(400, 'bad-request', 'unknown field, "header"')],
    [[{ destination, body: 'a b', encoding: 'base64' }], problem(400, 'bad-request', 'base64')],
    [Array(3).fill({ destination: '/queue/small' }), problem(429, 'destination-full', 'maxMessages')],
    [Array(1000).fill({ destination }), problem(413, 'transaction-too-large', 'Split it')],
    [Array(500).fill({ destination: 'a,b' }), problem(413, 'transaction-too-large', 'each destination')],
    [[{ destination, body: 'x'.repeat(4 * MIB) }], problem(413, 'transaction-too-large', 'Split it')],
  ])('with mistake %# stores nothing, and uses no key', async (wrong, refusal) => {
    const { world, api } = await operate({ destinations: [{ match: '/queue/small', maxMessages: 2 }] });
    const good = { destination, body: 'good', headers: { 'idempotency-key': 'k' } };
    await expect(sendBatch(api, [good, ...wrong])).rejects.toMatchObject(refusal);
    expect((await api.get('overview')).totals.ready).toBe(0);
    await sendBatch(api, [good]);
    expect(await world.waiting(JOBS)).toEqual(['good']);
  });

  test.each([
    [{}, '{"messages":'],
    [{}, 'null'],
    [{}, Buffer.from('{"messages":[{"destination":"a","body":"\xff"}]}', 'latin1')],
    [{ priority: 9 }, '{"messages":[]}'],
  ])('that is malformed in way %# is refused', async (query, body) => {
    const { api } = await operate();
    await expect(api.post('messages/batch', query, { body })).rejects.toMatchObject(problem(400, 'bad-request'));
  });

  test('needs the right to every destination, and counts each message towards the quota', async () => {
    const shop = { name: 'shop', password: 'pass', groups: ['shops'] };
    const rules = [{ match: JOBS, write: ['shops'] }];
    const { world, api } = await operate({
      auth: { users: [shop], rules, quotas: [{ group: 'shops', framesPerSecond: 10 }] },
    });
    const send = (names: string[]) =>
      sendBatch(
        api,
        names.map((name) => ({ destination: name })),
        { headers: basic(shop) },
      );
    await expect(send([JOBS, '/queue/payroll'])).rejects.toMatchObject(problem(403, 'forbidden', 'payroll'));
    expect(world.core.queues.find(JOBS)).toBeUndefined();
    await send(numbered(100).fill(JOBS));
    await expect(send([JOBS])).rejects.toMatchObject(problem(429, 'quota-exceeded', 'framesPerSecond'));
    expect(world.core.queues.find(JOBS).counts.messages).toBe(100);
  });
});
