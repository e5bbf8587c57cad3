import { setTimeout as sleep } from 'node:timers/promises';
import { type Figures, noted } from '../harness/report.ts';
import type { Scenario, Scenarios, Stage } from '../harness/stage.ts';
import type { Clients } from '../harness/target.ts';
import { MB, totalUsageOf, usageOf } from '../harness/usage.ts';
import type { AudienceName } from '../load/audiences.ts';
import { Crowd, type CrowdOptions, PAGES_A_PROCESS } from '../load/crowd.ts';
import { Flow } from '../load/flow.ts';
import type { Load } from '../load/load.ts';
import { tokenLogin, withAuth } from './parts.ts';
import { FANOUT, PUSH, QUEUE } from './workloads.ts';

// These pay for compiling the code, and for the inboxes that stay awake.
const WARMUP_SHARE = 1 / 3;
const HEART_BEAT_MS = 10_000;
const BROADCASTS = 3;
// A page with an inbox has its session at the leader, where all its subscriptions count towards `limits.memoryBytes`.
const CHARGED_BYTES_A_PAGE = 8192;

/** Measures on a broker of one process, and then on one with a worker. `compared` is given as a percentage of the first. */
function bothWays(
  about: string,
  compared: string,
  measure: (stage: Stage, workers: number) => Promise<Figures>,
): Scenario {
  return {
    about,
    async run(stage) {
      const direct = await measure(stage, 0);
      await stage.clear();
      const edge = await measure(stage, 1);
      const percent = (100 * (edge[compared] as number)) / (direct[compared] as number);
      return { [`% of the direct ${compared}`]: percent, ...noted('direct', direct), ...noted('edge', edge) };
    },
  };
}

function workload(name: string, compared: string, load: Partial<Load>): Scenario {
  return bothWays(`the \`${name}\` workload, directly and through a worker`, compared, async (stage, workers) =>
    new Flow(await stage.start({ config: { workers } }), load).run(stage.options),
  );
}

async function withCrowd(
  stage: Stage,
  workers: number,
  options: Omit<CrowdOptions, 'loginOf'>,
  work: (crowd: Crowd, clients: Clients) => Promise<Figures>,
): Promise<Figures> {
  const { config, connectHeaders } = withAuth(10);
  const limits = { memoryBytes: 256 * MB + options.size * CHARGED_BYTES_A_PAGE };
  const clients = await stage.start({ config: { ...config, workers, limits }, connectHeaders });
  const crowd = new Crowd(clients, { ...options, loginOf: (user) => tokenLogin(`user${user}`) });
  try {
    const figures = await work(crowd, clients);
    await crowd.check();
    return figures;
  } finally {
    crowd.drop();
  }
}

/** What each page after the warm-up adds, in CPU time and in the leader's memory. */
async function grow(stage: Stage, crowd: Crowd, size: number): Promise<Figures> {
  const warm = Math.floor(Math.min(size, PAGES_A_PROCESS) * WARMUP_SHARE);
  await crowd.growTo(warm);
  const before = await stage.broker.liveBytes();
  const figures = await crowd.growTo(size);
  return { ...figures, 'live bytes/page': ((await stage.broker.liveBytes()) - before) / (size - warm) };
}

function pages(doing: string, audiences: AudienceName[]): Scenario {
  return bothWays(
    `15,000 pages with tokens ${doing}, directly and through a worker`,
    'µs CPU/page',
    (stage, workers) => {
      const size = stage.scaled(PAGES_A_PROCESS);
      return withCrowd(stage, workers, { size, audiences }, (crowd) => grow(stage, crowd, size));
    },
  );
}

function memoryOf({ target: { pid, workerPids = [] } }: Clients, crowd: Crowd): Figures {
  return {
    'MB RSS': usageOf(pid as number).rssMb,
    'MB RSS of the workers': totalUsageOf(workerPids).rssMb,
    'MB RSS of the largest worker': Math.max(...workerPids.map((worker) => usageOf(worker).rssMb)),
    'MB RSS of the load': totalUsageOf(crowd.pids).rssMb,
  };
}

function manyPages(doing: string, audiences: AudienceName[]): Scenario {
  return {
    about: `100,000 pages with tokens ${doing}, with a worker for each 15,000`,
    run(stage) {
      const size = stage.scaled(100_000);
      const workers = Math.ceil(size / PAGES_A_PROCESS);
      return withCrowd(stage, workers, { size, audiences }, async (crowd, clients) => {
        const service = await clients.connect();
        const joined = { ...(await grow(stage, crowd, size)), ...memoryOf(clients, crowd) };
        const figures = { pages: size, workers, ...noted('join', joined) };
        for (const audience of audiences) {
          const reached = await crowd.reach(audience, service, audience === 'everyone' ? BROADCASTS : 1);
          Object.assign(figures, noted(audience, reached));
        }
        return { ...figures, ...noted('end', memoryOf(clients, crowd)) };
      });
    },
  };
}

export const EDGES: Scenarios = {
  'edge-queue': workload('queue', 'msg/s', QUEUE),
  'edge-fanout': workload('fanout', 'µs CPU/msg', FANOUT),
  'edge-push': workload('push', 'µs CPU/msg', PUSH),
  'edge-groups': {
    about: '300 topics with ten subscribers each, who are spread over 7 workers',
    async run(stage) {
      const load = { ...FANOUT, destinations: 300, consumers: 3000, size: 256, lag: 5000 };
      return new Flow(await stage.start({ config: { workers: 7 } }), load).run(stage.options);
    },
  },
  'edge-logins': pages('log in', []),
  'edge-listeners': pages('listen to a shared topic', ['everyone']),
  'edge-inboxes': pages('have a topic and an inbox each', ['own topic', 'inbox']),
  'edge-heart-beats': {
    about: '15,000 idle pages at a worker, with a heart-beat each way every 10 seconds',
    run(stage) {
      const size = stage.scaled(PAGES_A_PROCESS);
      return withCrowd(
        stage,
        1,
        { size, audiences: ['everyone'], heartBeatMs: HEART_BEAT_MS },
        async (crowd, clients) => {
          await crowd.growTo(size);
          await sleep(HEART_BEAT_MS);
          return clients.rateOf('interval', () => sleep(2 * HEART_BEAT_MS, 2 * size));
        },
      );
    },
  },
  'many-listeners': manyPages('listen to a shared topic', ['everyone']),
  'many-inboxes': manyPages('have a shared topic, a group of ten, a topic and an inbox each', [
    'everyone',
    'group',
    'own topic',
    'inbox',
  ]),
};
