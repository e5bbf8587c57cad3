import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import type { Rolldown } from 'vite';
import { connect } from '../../src/client/index.ts';
import { runInChromium } from '../harness/chromium.ts';
import type { Figures } from '../harness/report.ts';
import type { Scenario, Scenarios, Stage } from '../harness/stage.ts';
import { HELPER_WORKLOADS, type Size } from '../load/helper.ts';

type Name = keyof typeof HELPER_WORKLOADS;

const RUNS: Record<string, [name: Name, size: Size]> = {
  jobs: ['jobs', { count: 200_000, sending: 100, concurrency: 100 }],
  'jobs-one': ['jobs', { count: 30_000, sending: 100, concurrency: 1 }],
  listen: ['listen', { count: 200_000, sending: 100, concurrency: 1 }],
  request: ['request', { count: 100_000, sending: 100, concurrency: 100 }],
  'request-one': ['request', { count: 10_000, sending: 1, concurrency: 1 }],
};
const WARMUP_SHARE = 1 / 5;
const BROWSER_SHARE = 1 / 5;

function inNode([name, size]: [Name, Size]): Scenario {
  return {
    about: `${size.count.toLocaleString('en')} of 1 KiB through hoofbeat/client's ${name === 'jobs' ? 'work' : name}: ${size.sending} sent at a time, with a concurrency of ${size.concurrency}`,
    async run(stage) {
      const clients = await stage.start();
      const [sender, taker] = [await connect(clients.target.url), await connect(clients.target.url)];
      const count = stage.scaled(size.count);
      const run = (count: number): Promise<number> =>
        HELPER_WORKLOADS[name](sender, taker, { ...size, count }).then(() => count);
      try {
        await run(Math.ceil(count * WARMUP_SHARE));
        const before = process.cpuUsage();
        const figures = await clients.rateOf('msg', () => run(count));
        const { user, system } = process.cpuUsage(before);
        return { ...figures, 'µs client CPU/msg': (user + system) / count };
      } finally {
        await Promise.all([sender.close(), taker.close()]);
      }
    },
  };
}

async function workloadsAsModule(): Promise<string> {
  const { build } = await import('vite');
  const entry = fileURLToPath(new URL('../load/helper.ts', import.meta.url));
  const built = await build({
    configFile: false,
    logLevel: 'silent',
    build: { write: false, lib: { entry, formats: ['es'] } },
  });
  return ((built as Rolldown.RolldownOutput[])[0] as Rolldown.RolldownOutput).output[0].code;
}

async function inBrowser(stage: Stage): Promise<Figures> {
  const { url } = (await stage.start()).target;
  const runs = Object.entries(RUNS).map(([label, [name, size]]) => [
    label,
    name,
    { ...size, count: stage.scaled(size.count * BROWSER_SHARE) },
  ]);
  const main = `
    import { connect } from '/client.js';
    import { HELPER_WORKLOADS } from '/workloads.js';
    const [sender, taker] = [await connect('${url}'), await connect('${url}')];
    const figures = {};
    for (const [label, name, size] of ${JSON.stringify(runs)}) {
      await HELPER_WORKLOADS[name](sender, taker, { ...size, count: Math.ceil(size.count * ${WARMUP_SHARE}) });
      const start = performance.now();
      await HELPER_WORKLOADS[name](sender, taker, size);
      figures['msg/s (' + label + ')'] = (1000 * size.count) / (performance.now() - start);
    }
    export default figures;`;
  const client = await readFile(new URL('../../dist/web/client.js', import.meta.url), 'utf8');
  return runInChromium({ '/main.js': main, '/client.js': client, '/workloads.js': await workloadsAsModule() });
}

export const HELPER: Scenarios = {
  ...Object.fromEntries(Object.entries(RUNS).map(([label, run]) => [`helper-${label}`, inNode(run)])),
  'helper-browser': { about: 'a fifth of each of those, with both clients in one page of Chromium', run: inBrowser },
};
