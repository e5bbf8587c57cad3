import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../src/config/config.ts';
import { Postgres } from '../../test/support/postgres.ts';
import { Broker } from '../harness/broker.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenario, Scenarios, Stage } from '../harness/stage.ts';
import { Clients } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { QUEUE } from './workloads.ts';

const STEADY = { ...QUEUE, rate: 5000 };
const TABLE_MB = `SELECT (pg_total_relation_size('hoofbeat_hoofbeat_entries') / 1e6)::float AS mb`;
const TAKEOVER_PATIENCE_MS = 60_000;

/** A scenario with a throw-away PostgreSQL, as installed and untuned, and the config for a broker on it. */
function onPostgres(
  about: string,
  run: (stage: Stage, config: Config, postgres: Postgres) => Promise<Figures>,
): Scenario {
  return {
    about,
    async run(stage) {
      const postgres = await Postgres.create();
      try {
        return await run(stage, { store: { postgres: postgres.url() } }, postgres);
      } finally {
        await stage.clear();
        await postgres.destroy();
      }
    },
  };
}

/** Waits until `standby` leads, and has delivered the first message from `queue`. */
async function firstDelivery(standby: Broker, queue: string): Promise<void> {
  const deadline = performance.now() + TAKEOVER_PATIENCE_MS;
  while (!standby.leads) {
    if (performance.now() > deadline) throw new Error('The standby did not take over.');
    await sleep(2);
  }
  const clients = new Clients({ url: standby.urls.ws });
  const connection = await clients.connect();
  let awaited = 1;
  connection.onMessage = () => awaited--;
  await connection.subscribe(queue, { ack: 'client-individual', 'prefetch-count': 1 });
  await clients.until(() => awaited);
  if (awaited > 0) throw new Error('Nothing was delivered after the takeover.');
  await connection.close();
}

async function takeovers(stage: Stage, config: Config): Promise<Figures> {
  const flow = new Flow(await stage.start({ config }), { ...QUEUE, window: 500 });
  const figures = noted('fill', await flow.clients.rateOf('msg', () => flow.fill(stage.scaled(1_000_000))));
  const second = new Broker(stage.options);
  let [leader, standby] = [stage.broker, second];
  try {
    for (const signal of ['SIGKILL', 'SIGSTOP', 'SIGTERM'] as const) {
      await standby.start(config);
      figures[`s from ${signal} to the next delivery`] = await secondsFor(() => {
        process.kill(leader.pid, signal);
        return firstDelivery(standby, flow.destinations[0] as string);
      });
      await leader.kill();
      [leader, standby] = [standby, leader];
    }
    const clients = new Clients({ url: leader.urls.ws, pid: leader.pid });
    flow.clients = clients;
    return { ...figures, ...noted('drain', await clients.rateOf('msg', () => flow.drain())) };
  } finally {
    await second.stop();
  }
}

async function tableSize(stage: Stage, config: Config, postgres: Postgres): Promise<Figures> {
  const flow = new Flow(await stage.start({ config }), STEADY);
  const seconds = stage.scaled(90);
  async function sample(): Promise<Figures> {
    const sizes: Figures = {};
    for (const third of [1, 2, 3]) {
      await sleep((seconds * 1000) / 3);
      sizes[`MB of table at ${third}/3`] = (await postgres.query<{ mb: number }>(TABLE_MB))[0]?.mb;
    }
    return sizes;
  }
  const [figures, sizes] = await Promise.all([flow.run({ warmup: 0, seconds }), sample()]);
  return { ...figures, 'MB sent': (flow.ledger.sent * STEADY.size) / 1e6, ...sizes };
}

/** These need a PostgreSQL server to be installed. CPU time is the broker's alone. */
export const FAILOVER: Scenarios = {
  'postgres-queue': onPostgres('the queue workload, stored in PostgreSQL', async (stage, config) =>
    new Flow(await stage.start({ config }), QUEUE).run(stage.options),
  ),
  'postgres-steady': onPostgres("the table's size through 90 s of 5,000 messages a second", tableSize),
  takeover: onPostgres('a standby takes over 1,000,000 waiting messages of 1 KiB, with the default lease', takeovers),
};
