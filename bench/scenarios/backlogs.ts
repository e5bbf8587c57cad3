import { setTimeout as sleep } from 'node:timers/promises';
import { probed } from '../harness/probe.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenario, Scenarios, Stage } from '../harness/stage.ts';
import type { Clients } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import type { Load } from '../load/load.ts';
import { durable, partitioned } from './parts.ts';
import { QUEUE } from './workloads.ts';

const BULK = { ...QUEUE, window: 500 };
const DEAD_LETTERS = (): string => '/queue/ActiveMQ.DLQ';
const DISK_WAIT_MS = 30_000;
// How fast a fill is counted on to be, when its messages must all be in before they fall due.
const FILLED_PER_MS = 18;

/** One step of a scenario: its rate, its pauses, and the most memory that the broker has had since it started. */
async function step(name: string, clients: Clients, work: () => Promise<number>, startAt = 0): Promise<Figures> {
  const figures = await probed(clients.target, async () => {
    await sleep(Math.max(0, startAt - Date.now()));
    return clients.rateOf('msg', work);
  });
  return noted(name, { ...figures, 'MB peak RSS': clients.usage()?.peakRssMb });
}

const fill = (flow: Flow, count: number): Promise<Figures> => step('fill', flow.clients, () => flow.fill(count));
const drain = (flow: Flow): Promise<Figures> => step('drain', flow.clients, () => flow.drain());

/** Kills the broker, and times it from its start to its first delivery from the flow's backlog. */
async function restart(stage: Stage, flow: Flow): Promise<Figures> {
  await stage.crash();
  const seconds = await secondsFor(async () => {
    flow.clients = await stage.start();
    const connection = await flow.clients.connect(flow.load.consumerLogin?.(0));
    let awaited = 1;
    connection.onMessage = () => awaited--;
    const headers = { ack: 'client-individual', 'prefetch-count': 1, ...flow.load.subscribeHeaders?.(0) };
    await connection.subscribe(flow.destinations[0] as string, headers);
    await flow.clients.until(() => awaited);
    if (awaited > 0) throw new Error('Nothing was delivered after the restart.');
    await connection.close();
  });
  return { 's to serve after kill -9': seconds };
}

/** Fills, kills, drains, and waits for the disk to be given back. */
function backlog(about: string, messages: number, shape: (stage: Stage) => Partial<Load>): Scenario {
  return {
    about,
    async run(stage) {
      const { broker } = stage;
      const flow = new Flow(await stage.start(), { ...BULK, ...shape(stage) });
      if (flow.load.consumerLogin) await flow.subscribe().then(() => flow.unsubscribe());
      const filled = { ...(await fill(flow, stage.scaled(messages))), 'MB on disk': broker.diskMb() };
      const figures = { ...filled, ...(await restart(stage, flow)), ...(await drain(flow)) };
      const deadline = performance.now() + DISK_WAIT_MS;
      while (broker.diskMb() > 10 && performance.now() < deadline) await sleep(250);
      return { ...figures, 'MB on disk within 30 s of draining': broker.diskMb() };
    },
  };
}

/** Messages whose `header` makes them all fall due at the same moment. */
function dueTogether(about: string, messages: number, header: string, shape: Partial<Load> = {}): Scenario {
  return {
    about,
    async run(stage) {
      const count = stage.scaled(messages);
      const clients = await stage.start();
      const dueAt = Date.now() + 2000 + Math.ceil(count / FILLED_PER_MS);
      const flow = new Flow(clients, { ...BULK, ...shape, sendHeaders: { [header]: dueAt } });
      const filled = await fill(flow, count);
      if (Date.now() > dueAt) throw new Error('The messages fell due before all were sent.');
      return { ...filled, ...(await step('due', clients, () => flow.drain(), dueAt)) };
    },
  };
}

export const BACKLOGS: Scenarios = {
  backlog: backlog('2,000,000 messages of 1 KiB in 4 queues, through kill -9', 2_000_000, () => ({ destinations: 4 })),
  'backlog-wide': backlog('500,000 in 10,000 queues', 500_000, (stage) => ({ destinations: stage.scaled(10_000) })),
  'backlog-mixed': backlog('500,000 with priorities, expiry times and idempotency keys', 500_000, () => ({
    sendHeaders: (message) => ({ priority: message % 10, expiration: 3_600_000, 'idempotency-key': message }),
  })),
  'backlog-groups': backlog('500,000 in groups of 100 that were sent one after another', 500_000, () => ({
    sendHeaders: (message) => ({ JMSXGroupID: Math.floor(message / 100) }),
  })),
  absent: backlog('one message of 100 KiB for 1,000 durable subscribers who are away', 1, (stage) => ({
    ...durable,
    prefix: '/topic/',
    consumers: stage.scaled(1000),
    size: 100 * 1024,
  })),
  scheduled: dueTogether('1,000,000 messages scheduled for the same moment', 1_000_000, 'AMQ_SCHEDULED_TIME'),
  expiry: dueTogether('500,000 that expire at the same moment, read as dead letters', 500_000, 'expires', {
    source: DEAD_LETTERS,
  }),
  rejects: {
    about: '500,000 NACKed with requeue:false, read as dead letters',
    async run(stage) {
      const clients = await stage.start();
      const flow = new Flow(clients, { ...BULK, source: DEAD_LETTERS });
      await flow.fill(stage.scaled(500_000));
      const worker = await clients.connect();
      worker.onMessage = (job) => worker.send('NACK', { id: job.header('ack'), requeue: false, reason: 'no stock' });
      return step('move', clients, async () => {
        await worker.subscribe(flow.destinations[0] as string, { ack: 'client-individual' });
        return flow.drain();
      });
    },
  },
  'backlog-selectors': {
    about: '500 consumers, each with a selector of its own, start on a backlog of 50,000',
    async run(stage) {
      const flow = new Flow(await stage.start(), { ...BULK, ...partitioned(stage.scaled(500)) });
      await flow.fill(stage.scaled(50_000));
      return drain(flow);
    },
  },
  needle: {
    about: 'a selector that matches only the last of 1,000,000 waiting messages',
    async run(stage) {
      const count = stage.scaled(1_000_000);
      const clients = await stage.start();
      const flow = new Flow(clients, { ...BULK, producers: 1, sendHeaders: (message) => ({ order: message }) });
      await flow.fill(count);
      const seeker = await clients.connect();
      const found: (string | undefined)[] = [];
      seeker.onMessage = (message) => found.push(message.header('order'));
      return step('search', clients, async () => {
        await seeker.subscribe(flow.destinations[0] as string, { selector: `order = ${count - 1}` });
        await clients.until(() => 1 - found.length, 120_000);
        if (found.join() !== String(count - 1)) throw new Error(`The selector found [${found}].`);
        return count;
      });
    },
  },
};
