import { beside } from '../harness/beside.ts';
import { probed } from '../harness/probe.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenarios, Stage } from '../harness/stage.ts';
import { type Clients, times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { tokenLogin, withAuth } from './parts.ts';

const VISITOR = new URL('../load/visitor.ts', import.meta.url);
const JOBS_A_SECOND = 2000;
const NEWS_A_SECOND = 50;
const SENDS_AT_ONCE = 2000;
const INBOXES_CHECKED = 100;

const mailFor = (user: number): string => `mail for user ${user} `.padEnd(256, '.');

/** A service's steady work: stored jobs, and news that visitors may subscribe to. */
async function service(stage: Stage, clients: Clients): Promise<Figures> {
  const [jobs, news] = await Promise.all([
    new Flow(clients, { rate: stage.scaled(JOBS_A_SECOND) }).run(stage.options),
    new Flow(clients, { prefix: '/topic/news.', ack: 'auto', rate: NEWS_A_SECOND }).run(stage.options),
  ]);
  return { 'ms p99 of jobs': jobs['ms p99'], 'ms p99 of news': news['ms p99'], 'µs CPU/job': jobs['µs CPU/msg'] };
}

/** The service on a new broker, alone or beside a visitor. */
async function measure(stage: Stage, excess?: string): Promise<Figures> {
  await stage.clear();
  const clients = await stage.start(withAuth(0));
  if (!excess) return service(stage, clients);
  const orders = { endpoint: clients.target, login: await tokenLogin('visitor'), excess };
  const figures = await beside(VISITOR, orders, () => service(stage, clients));
  if (!figures.acts) throw new Error(`The visitor got nothing done with its ${excess}.`);
  return figures;
}

/** Logs in as a user, and takes the one message that must be in the inbox. */
async function readInbox(clients: Clients, user: number): Promise<void> {
  const connection = await clients.connect({ login: undefined, ...(await tokenLogin(`user${user}`)) });
  const bodies: string[] = [];
  connection.onMessage = ({ body }) => bodies.push(body);
  await connection.subscribe('/user/queue/mail', { ack: 'client-individual' });
  await clients.until(() => 1 - bodies.length);
  if (bodies.join() !== mailFor(user)) throw new Error(`The inbox of user${user} held [${bodies}].`);
  await connection.close();
}

export const VISITORS: Scenarios = {
  inboxes: {
    about: '1,000,000 users with a message in an inbox each, under the default limits, through kill -9',
    async run(stage) {
      const count = stage.scaled(1_000_000);
      let clients = await stage.start(withAuth(0));
      const shop = await clients.connect();
      const send = async (user: number): Promise<void> => {
        await shop.request('SEND', { destination: `/user/user${user}/queue/mail` }, mailFor(user));
      };
      const filled = await probed(clients.target, () =>
        clients.rateOf('inbox', async () => (await times(count, send, SENDS_AT_ONCE)).length),
      );
      const held = { 'MB peak RSS': clients.usage()?.peakRssMb, 'MB on disk': stage.broker.diskMb() };

      await stage.crash();
      const restartSeconds = await secondsFor(async () => {
        clients = await stage.start(withAuth(0));
      });
      const firstSeconds = await secondsFor(() => readInbox(clients, count - 1));
      const checked = Math.min(INBOXES_CHECKED, count - 1);
      await times(checked, (index) => readInbox(clients, Math.floor((index * (count - 1)) / checked)));
      const restarted = {
        's to ready': restartSeconds,
        "ms to a user's first message": firstSeconds * 1000,
        'MB peak RSS': clients.usage()?.peakRssMb,
      };
      return { ...noted('fill', { ...filled, ...held }), ...noted('after kill -9', restarted) };
    },
  },
  visitor: {
    about: "a service's p99 at 2,000 jobs a second, alone and beside one visitor at its worst; see --excess",
    async run(stage) {
      const alone = await measure(stage);
      const figures = noted('alone', alone);
      for (const excess of stage.options.excesses) {
        const disturbed = await measure(stage, excess);
        const rise = (disturbed['ms p99 of jobs'] as number) / (alone['ms p99 of jobs'] as number);
        Object.assign(figures, noted(excess, { '× p99': rise, ...disturbed }));
      }
      return figures;
    },
  },
};
