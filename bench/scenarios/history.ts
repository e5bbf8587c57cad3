import type { Config } from '../../src/config/config.ts';
import { probed } from '../harness/probe.ts';
import { noted, secondsFor } from '../harness/report.ts';
import type { Scenarios } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { QUEUE } from './workloads.ts';

const keeping = (match: string, history: object): Config => ({ destinations: [{ match, history }] });
// One subscriber, so that each message is delivered once, as in the `queue` workload.
const TOPIC = { ...QUEUE, prefix: '/topic/', consumers: 1, ack: 'auto' } as const;
const SENDS_AT_ONCE = 400;
const DAY_MS = 24 * 3600_000;

export const HISTORY: Scenarios = {
  'history-send': {
    about: 'the queue workload, and then the same sends to a topic that keeps its last 10,000',
    async run(stage) {
      const queue = await new Flow(await stage.start(), QUEUE).run(stage.options);
      await stage.clear();
      const config = keeping('/topic/>', { messages: stage.scaled(10_000) });
      const topic = await new Flow(await stage.start({ config }), TOPIC).run(stage.options);
      const share = (100 * Number(topic['msg/s'])) / Number(queue['msg/s']);
      return { ...noted('queue', queue), ...noted('history', topic), '% of the queue rate': share };
    },
  },
  'history-catch-up': {
    about: 'a page catches up on 1,000,000 messages of 256 B, after kill -9',
    async run(stage) {
      const count = stage.scaled(1_000_000);
      const config = keeping('/topic/*.0', { messages: count });
      const subscribeHeaders = () => ({ 'activemq.retroactive': true });
      const flow = new Flow(await stage.start({ config }), { ...TOPIC, size: 256, window: 500, subscribeHeaders });
      const filled = await flow.clients.rateOf('msg', () => flow.fill(count));
      await stage.crash();
      const clients = await stage.start({ config });
      flow.clients = clients;
      const before = clients.usage()?.rssMb;
      const read = await probed(clients.target, () => clients.rateOf('msg', () => flow.drain()));
      const memory = { 'MB RSS before': before, 'MB peak RSS': clients.usage()?.peakRssMb };
      return { ...noted('fill', filled), ...noted('catch-up', { ...read, ...memory }) };
    },
  },
  'history-users': {
    about: "a message in each of 1,000,000 users' histories, under the default limits and through kill -9",
    async run(stage) {
      const count = stage.scaled(1_000_000);
      // Longer than the default, so that all are there at once however slow the machine is.
      const config = keeping('/user/topic/>', { maxAge: DAY_MS });
      let clients = await stage.start({ config });
      const sender = await clients.connect();
      const send = (user: number) =>
        sender.request('SEND', { destination: `/user/user${user}/topic/alerts` }, `${user}`);
      const filled = await probed(clients.target, () =>
        clients.rateOf(
          'msg',
          async () => (await times(count, (user) => send(user).then(() => {}), SENDS_AT_ONCE)).length,
        ),
      );
      const size = { 'MB peak RSS': clients.usage()?.peakRssMb, 'MB on disk': stage.broker.diskMb() };
      await stage.crash();
      const seconds = await secondsFor(async () => {
        clients = await stage.start({ config });
        const page = await clients.connect({ login: `user${count - 1}` });
        let awaited = 1;
        page.onMessage = () => awaited--;
        await page.subscribe('/user/topic/alerts', { 'activemq.retroactive': true });
        await clients.until(() => awaited);
        if (awaited !== 0) throw new Error("The last user's history did not come back.");
      });
      return { ...filled, ...size, 's to serve after kill -9': seconds };
    },
  },
};
