import { setTimeout as sleep } from 'node:timers/promises';
import type { Figures } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import type { Connection } from '../stomp/connection.ts';

const DAY_MS = 86_400_000;
const BODY = 'x'.repeat(256);
const BATCH = 500;
const REPLACEMENTS = 100_000;
// Flat out, 1,000 keys are replaced many times between two checkpoints, and so never reach the store. After a pause
// that is longer than a checkpoint's interval, each replacement reads and writes the store at either size.
const PACED = { rounds: 10, replacements: 1000, pauseMs: 3500 };
// A prime, so that steps of it visit every key in a scattered order.
const STRIDE = 7919;

/** Schedules `count` messages for tomorrow, and waits for a receipt after each batch. */
async function schedule(connection: Connection, count: number, keyOf: (index: number) => number): Promise<number> {
  for (let index = 0; index < count; index++) {
    const headers = { destination: '/queue/reminders', 'schedule-key': keyOf(index), AMQ_SCHEDULED_DELAY: DAY_MS };
    if (index % BATCH === BATCH - 1 || index === count - 1) await connection.request('SEND', headers, BODY);
    else connection.send('SEND', headers, BODY);
  }
  return count;
}

async function replaceAmong(stage: Stage, size: number): Promise<Figures> {
  const clients = await stage.start();
  const connection = await clients.connect();
  const replace = (count: number, from: number) =>
    schedule(connection, count, (index) => ((from + index) * STRIDE) % size);
  await schedule(connection, size, (index) => index);
  await replace(REPLACEMENTS / 10, REPLACEMENTS);
  await sleep(stage.options.warmup * 1000);
  const figures = await clients.rateOf('replacement', () => replace(REPLACEMENTS, 0));
  await sleep(stage.options.warmup * 1000 + PACED.pauseMs);
  const paced = await clients.rateOf('replacement', async () => {
    for (let round = 0; round < PACED.rounds; round++) {
      await replace(PACED.replacements, 2 * REPLACEMENTS + round * PACED.replacements);
      await sleep(PACED.pauseMs);
    }
    return PACED.rounds * PACED.replacements;
  });
  const overview = await fetch(new URL('/api/overview', stage.broker.urls.http));
  const { totals } = (await overview.json()) as { totals: { scheduled: number } };
  if (totals.scheduled !== size) throw new Error(`There are ${totals.scheduled} schedules, and not ${size}.`);
  return { ...figures, 'µs CPU/paced replacement': paced['µs CPU/replacement'], 'MB RSS': clients.usage()?.rssMb };
}

/** Each queue has a consumer, and has made one delivery. Under a limit, a second message waits in each. */
async function idleWith(stage: Stage, isLimited: boolean): Promise<Figures> {
  const count = stage.scaled(10_000);
  const destinations = isLimited ? [{ match: '/queue/>', rateLimit: { messages: 1, per: DAY_MS } }] : [];
  const clients = await stage.start({ config: { destinations, limits: { maxSubscriptions: count } } });
  const connection = await clients.connect();
  let received = 0;
  connection.onMessage = () => received++;
  await times(count, async (index) => {
    const destination = `/queue/customer.${index}`;
    await connection.subscribe(destination);
    if (isLimited) connection.send('SEND', { destination }, BODY);
    await connection.request('SEND', { destination }, BODY);
  });
  const { warmup, seconds } = stage.options;
  await sleep(warmup * 1000);
  const before = stage.broker.usage();
  await sleep(seconds * 1000);
  const after = stage.broker.usage();
  if (received !== count) throw new Error(`${received} messages were delivered, and not ${count}.`);
  return { 'ms CPU/s': (after.cpuMs - before.cpuMs) / seconds, 'MB RSS': after.rssMb };
}

/** Runs each case on a broker of its own, and puts the case's name after the names of its figures. */
async function compare(stage: Stage, cases: Record<string, () => Promise<Figures>>): Promise<Figures> {
  const all: Figures = {};
  for (const [name, run] of Object.entries(cases)) {
    for (const [unit, figure] of Object.entries(await run())) all[`${unit} ${name}`] = figure;
    await stage.clear();
  }
  return all;
}

export const JOBS: Scenarios = {
  'keyed-schedules': {
    about: 'replacing a keyed schedule among 1,000, and among 1,000,000: flat out, and 1,000 to a checkpoint',
    run: (stage) =>
      compare(stage, {
        'among few': () => replaceAmong(stage, 1000),
        'among many': () => replaceAmong(stage, stage.scaled(1_000_000)),
      }),
  },
  'idle-limits': {
    about: '10,000 idle queues with consumers, with no limit and each held up by its rate limit',
    run: (stage) =>
      compare(stage, { 'with no limit': () => idleWith(stage, false), limited: () => idleWith(stage, true) }),
  },
};
