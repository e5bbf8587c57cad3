import { expect, test } from 'vitest';
import { DLQ, JOBS, NEWS, numbered } from '../support/world.ts';
import { bury, operate, problem } from './support.ts';

async function scrape(api): Promise<Record<string, number>> {
  const lines = (await (await api.open('GET', '/metrics')).text()).split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}

test('the metrics and the overview tell the same story', async () => {
  const { world, api } = await operate();
  await scrape(api);
  await bury(world, JOBS, ['dead']);
  await world.send(JOBS, ['first', 'repeat'], { 'idempotency-key': 'k' });
  await world.send(JOBS, ['second', 'third']);
  await world.send(JOBS, 'later', { AMQ_SCHEDULED_DELAY: 60_000 });
  const worker = await world.consumer(JOBS, { 'prefetch-count': 1 });
  await worker.nack(await worker.receive(), { delay: 0 });
  await worker.ack(await worker.receive());
  await world.advance(2000);

  const metrics = await scrape(api);
  expect(metrics).toMatchObject({
    'hoofbeat_state{state="serving"}': 1,
    hoofbeat_connections: 1,
    hoofbeat_published_total: 4,
    hoofbeat_delivered_total: 4,
    hoofbeat_acknowledged_total: 1,
    hoofbeat_redelivered_total: 1,
    hoofbeat_dead_lettered_total: 1,
    hoofbeat_dead_letters: 1,
    'hoofbeat_dropped_total{cause="duplicate"}': 1,
    'hoofbeat_dropped_total{cause="expired"}': 0,
    'hoofbeat_messages{state="scheduled"}': 1,
    [`hoofbeat_queue_ready{queue="${JOBS}"}`]: 1,
    [`hoofbeat_queue_in_flight{queue="${JOBS}"}`]: 1,
    [`hoofbeat_queue_oldest_age_seconds{queue="${DLQ}"}`]: 2,
  });
  const delay = 'hoofbeat_event_loop_delay_seconds';
  expect(Object.keys(metrics).filter((name) => name.startsWith(delay))).toEqual(
    ['{quantile="0.5"}', '{quantile="0.99"}', '{quantile="1"}', '_sum', '_count'].map((end) => delay + end),
  );
  expect(metrics.hoofbeat_flush_seconds_count).toBeGreaterThan(0);
  expect(Object.values(metrics).filter((value) => !(value >= 0))).toEqual([]);
  expect(await api.get('overview')).toMatchObject({
    totals: { queues: 2, connections: 1, ready: 2, inFlight: 1, scheduled: 1, deadLetters: 1 },
    counters: { published: 4, delivered: 4, acknowledged: 1, redelivered: 1, deadLettered: 1, dropped: 1 },
  });
});

test('only the hundred deepest queues are named, and no name that is private or could add a line', async () => {
  const { world, api } = await operate();
  await (
    await world.consumer(NEWS, { 'activemq.subscriptionName': 'a' }, { login: 'ann', 'client-id': 'a' })
  ).disconnect();
  await world.send(numbered(300).join(), 'x');
  await world.send(`/queue/z"} 1\nforged\\,/user/ann/queue/mail,${NEWS}`, ['a', 'b']);
  const series = Object.keys(await scrape(api));
  expect(series.filter((name) => name.startsWith('hoofbeat_queue_ready'))).toHaveLength(100);
  expect(series).toContain(String.raw`hoofbeat_queue_ready{queue="/queue/z\"} 1\nforged\\"}`);
  expect(series.filter((name) => /ann|^forged/.test(name))).toEqual([]);
});

test('a standby says that it is one, and has no figures to show', async () => {
  const { broker, api } = await operate();
  await scrape(api);
  broker.state = 'standby';
  const metrics = await scrape(api);
  expect(metrics).toMatchObject({ 'hoofbeat_state{state="standby"}': 1, 'hoofbeat_state{state="serving"}': 0 });
  expect(metrics).not.toHaveProperty('hoofbeat_dead_letters');
  expect(await api.get('overview')).toMatchObject({ state: 'standby', totals: null, counters: null, disk: null });
  await expect(api.get('destinations')).rejects.toMatchObject(problem(503, 'not-serving', 'standby'));
  await expect(api.post('messages', { destination: JOBS })).rejects.toMatchObject(problem(503, 'not-serving'));
});

test('dead letters are counted by a bounded number of origins, none private, and logged within a limit', async () => {
  const { world, api } = await operate({
    destinations: [{ match: '/user/queue/>', deadLetter: { processExpired: true } }],
  });
  await bury(world, JOBS, ['a', 'b']);
  await world.send(['/user/ann/queue/mail', ...numbered(150)].join(), 'late', { expiration: 1 });
  await world.advance(60_000);
  await bury(world, JOBS, ['c']);

  const counts = Object.entries(await scrape(api)).filter(([name]) => name.includes('by_origin'));
  const from = (origin: string) => counts.find(([name]) => name.endsWith(`"${origin}"}`))?.[1];
  expect([counts.length, from(JOBS), from('/user/queue/>'), from('other')]).toEqual([101, 3, 1, 52]);
  const lines = world.log.lines.filter(({ msg }) => msg === 'a message became a dead letter');
  expect(lines).toHaveLength(21);
  expect(lines[20]).toMatchObject({
    origin: JOBS,
    destination: DLQ,
    cause: expect.stringContaining('no stock'),
    unlogged: 132,
  });
});
