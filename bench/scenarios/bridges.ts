import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startActiveMq } from '../../test/support/activemq.ts';
import { CLI } from '../harness/broker.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenarios } from '../harness/stage.ts';
import { Clients } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { QUEUE } from './workloads.ts';

/** `--until-empty` waits this long after the last message. */
const EMPTY_AFTER_MS = 3000;
const TELL_USAGE = 'data:text/javascript,process.on("exit",()=>console.log(JSON.stringify(process.resourceUsage())))';

export const BRIDGES: Scenarios = {
  bridge: {
    about: "100,000 messages of 1 KiB bridged from and to Debian's ActiveMQ, beside its own rates for plain clients",
    async run(stage) {
      const count = stage.scaled(100_000);
      const hoofbeat = await stage.start({ transport: 'tcp' });
      const peer = await startActiveMq(['-Xmx2G']);
      const activemq = new Clients({ url: peer.url });
      const rate = async (step: string, work: () => Promise<unknown>): Promise<Figures> =>
        noted(step, { 'msg/s': count / (await secondsFor(work)) });
      const filled = async (clients: Clients): Promise<[Flow, Figures]> => {
        const flow = new Flow(clients, { ...QUEUE, consumers: 1, prefetch: 1000 });
        return [flow, await rate('4 producers to ActiveMQ', () => flow.fill(count))];
      };
      const bridged = async (step: string, flow: Flow, to: Clients): Promise<Figures> => {
        const names = [flow.clients.target.url, to.target.url, ...flow.destinations];
        const line = ['--import', TELL_USAGE, stage.options.cli ?? CLI, 'bridge', ...names, '--until-empty', '--json'];
        const { stdout } = await promisify(execFile)(process.execPath, line);
        const [{ elapsedMs }, usage] = JSON.parse(`[${stdout.trim().replace('\n', ',')}]`);
        flow.clients = to;
        await flow.drain();
        return noted(step, {
          'msg/s': (count * 1000) / (elapsedMs - EMPTY_AFTER_MS),
          'µs CPU/msg': (usage.userCPUTime + usage.systemCPUTime) / count,
          'MB peak RSS': usage.maxRSS / 1024,
        });
      };
      try {
        // The first round warms the JVM up, and is not reported.
        await (await filled(activemq))[0].drain();
        const [plain, producing] = await filled(activemq);
        const consuming = await rate('a consumer of ActiveMQ', () => plain.drain());
        const inward = await bridged('bridge from ActiveMQ', (await filled(activemq))[0], hoofbeat);
        const outward = await bridged('bridge to ActiveMQ', (await filled(hoofbeat))[0], activemq);
        return { ...producing, ...consuming, ...inward, ...outward };
      } finally {
        activemq.dropAll();
        await peer.stop();
      }
    },
  },
};
