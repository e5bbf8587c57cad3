import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Destination, Job, Page } from '../../src/admin/api/types.ts';
import { CLI } from '../harness/broker.ts';
import { probed } from '../harness/probe.ts';
import { type Figures, secondsFor } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';
import { type Clients, times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { QUEUE } from './workloads.ts';

const BULK = { ...QUEUE, window: 500 };
const DEAD_LETTERS = '/queue/ActiveMQ.DLQ';
const TRIES = 5;

type Query = Record<string, string>;

async function ask(stage: Stage, method: string, path: string, query: Query = {}): Promise<string> {
  const response = await fetch(`${stage.broker.urls.http}${path}?${new URLSearchParams(query)}`, { method });
  if (response.ok) return response.text();
  throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
}

const sorted = async (work: () => Promise<unknown>): Promise<number[]> =>
  (await times(TRIES, () => secondsFor(work), 1)).map((seconds) => 1000 * seconds).sort((a, b) => a - b);

/** The slowest of the first few pages, each of them asked for only once. */
async function slowestPage(stage: Stage, path: string, query: Query = {}): Promise<number | undefined> {
  let next: string | null | undefined;
  const page = async (): Promise<void> => {
    const text = await ask(stage, 'GET', path, next ? { ...query, after: next } : query);
    next = /"next":"([\w-]+)"/.exec(text.slice(-200))?.[1];
  };
  return (await sorted(page)).at(-1);
}

async function medianRun(...args: string[]): Promise<number | undefined> {
  return (await sorted(() => promisify(execFile)(process.execPath, args)))[TRIES >> 1];
}

async function readyIn(stage: Stage, search: string): Promise<number> {
  const { items }: Page<Destination> = JSON.parse(await ask(stage, 'GET', '/api/destinations', { search }));
  return items[0]?.ready ?? 0;
}

/** Times an action that must take all `count` messages of its queue. */
async function bulkAction(
  stage: Stage,
  clients: Clients,
  count: number,
  action: string,
  query: { destination: string },
): Promise<Figures> {
  const work = async (): Promise<number> => {
    const { affected }: Job = JSON.parse(await ask(stage, 'POST', `/api/${action}`, query));
    const left = await readyIn(stage, query.destination);
    if (affected === count && left === 0) return count;
    throw new Error(`The ${action} took ${affected} messages of ${count}, and left ${left}.`);
  };
  // The first request loads the API's code.
  await readyIn(stage, query.destination);
  const before = stage.broker.usage().peakRssMb;
  const figures = await probed(clients.target, () => clients.rateOf('msg', work));
  return { ...figures, 'MB peak RSS before': before, 'MB peak RSS': stage.broker.usage().peakRssMb };
}

export const OPERATIONS: Scenarios = {
  pages: {
    about: 'the API and the CLI, with 100,000 queues of one message and one of 1,000,000, all of 1 KiB',
    async run(stage) {
      const clients = await stage.start();
      const deep = new Flow(clients, BULK);
      const destination = deep.destinations[0] as string;
      await new Flow(clients, { ...BULK, destinations: stage.scaled(100_000) }).fill(stage.scaled(100_000));
      await deep.fill(stage.scaled(1_000_000));
      const cli = stage.options.cli ?? CLI;
      const slowest = (path: string, query?: Query) => slowestPage(stage, path, query);
      return probed(clients.target, async () => ({
        'ms first request': 1000 * (await secondsFor(() => ask(stage, 'GET', '/api/whoami'))),
        'ms overview': await slowest('/api/overview'),
        'ms by name': await slowest('/api/destinations'),
        'ms by depth': await slowest('/api/destinations', { sort: 'depth' }),
        'ms search': await slowest('/api/destinations', { search: '.77' }),
        'ms by kind': await slowest('/api/destinations', { kind: 'dead-letter' }),
        'ms 1,000 destinations': await slowest('/api/destinations', { limit: '1000' }),
        'ms one destination': await slowest('/api/destination', { destination }),
        'ms messages': await slowest('/api/messages', { destination }),
        'ms 1,000 messages': await slowest('/api/messages', { destination, limit: '1000' }),
        'ms no match': await slowest('/api/messages', { destination, selector: "region = 'eu'" }),
        'ms causes': await slowest('/api/dead-letters', { destination }),
        'ms metrics': await slowest('/metrics'),
        'ms bare node': await medianRun('--eval', ''),
        'ms --help': await medianRun(cli, '--help'),
        'ms send': await medianRun(cli, 'send', '/queue/sent', 'x', '--url', stage.broker.urls.http),
        'ms ls': await medianRun(cli, 'ls', '-n', '20', '--url', stage.broker.urls.http),
      }));
    },
  },
  replay: {
    about: '1,000,000 dead letters of 1 KiB replayed, and then drained',
    async run(stage) {
      const count = stage.scaled(1_000_000);
      const clients = await stage.start();
      const flow = new Flow(clients, BULK);
      const worker = await clients.connect();
      let left = count;
      worker.onMessage = (job) => {
        worker.send('NACK', { id: job.header('ack'), requeue: false, reason: 'no stock' });
        left--;
      };
      await worker.subscribe(flow.destinations[0] as string, { ack: 'client-individual' });
      await flow.fill(count);
      await clients.until(() => left);
      await worker.close();
      const figures = await bulkAction(stage, clients, count, 'replay', { destination: DEAD_LETTERS });
      await flow.drain();
      return figures;
    },
  },
  purge: {
    about: '1,000,000 messages of 1 KiB purged',
    async run(stage) {
      const clients = await stage.start();
      const flow = new Flow(clients, BULK);
      const count = await flow.fill(stage.scaled(1_000_000));
      return bulkAction(stage, clients, count, 'purge', { destination: flow.destinations[0] as string });
    },
  },
};
