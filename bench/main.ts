import { Command, InvalidArgumentError, Option } from 'commander';
import { report } from './harness/report.ts';
import { type Scenarios, Stage } from './harness/stage.ts';
import { EXCESSES } from './load/excesses.ts';
import { BACKLOGS } from './scenarios/backlogs.ts';
import { BACKUPS } from './scenarios/backups.ts';
import { BRIDGES } from './scenarios/bridges.ts';
import { CROWDS } from './scenarios/crowds.ts';
import { EDGES } from './scenarios/edges.ts';
import { EXACTLY_ONCE } from './scenarios/exactly-once.ts';
import { FAILOVER } from './scenarios/failover.ts';
import { FEATURES } from './scenarios/features.ts';
import { HELPER } from './scenarios/helper.ts';
import { HISTORY } from './scenarios/history.ts';
import { INTERFACES } from './scenarios/interfaces.ts';
import { JOBS } from './scenarios/jobs.ts';
import { OPERATIONS } from './scenarios/operations.ts';
import { PRESENCE } from './scenarios/presence.ts';
import { RIGHTS } from './scenarios/rights.ts';
import { VISITORS } from './scenarios/visitors.ts';
import { WORKLOADS } from './scenarios/workloads.ts';
import type { Headers } from './stomp/frame.ts';

const GROUPS: Record<string, Scenarios> = {
  workloads: WORKLOADS,
  features: FEATURES,
  backlogs: BACKLOGS,
  jobs: JOBS,
  backups: BACKUPS,
  histories: HISTORY,
  crowds: { ...CROWDS, ...PRESENCE },
  edges: EDGES,
  visitors: VISITORS,
  rights: RIGHTS,
  interfaces: INTERFACES,
  client: HELPER,
  operations: OPERATIONS,
  failover: FAILOVER,
  'exactly-once': EXACTLY_ONCE,
  bridges: BRIDGES,
};
const SCENARIOS: Scenarios = Object.assign({}, ...Object.values(GROUPS));

function number(text: string): number {
  if (text.trim() && Number(text) >= 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError('It must be a number, 0 or more.');
}

function header(text: string, earlier: Headers = {}): Headers {
  const [, name, value] = /^([^:]+):(.*)$/.exec(text) ?? [];
  if (name) return { ...earlier, [name]: value || undefined };
  throw new InvalidArgumentError('Write name:value.');
}

function catalogue(): string {
  const lines = Object.entries(GROUPS).flatMap(([group, scenarios]) => [
    `\n${group}:`,
    ...Object.entries(scenarios).map(([name, { about }]) => `  ${name.padEnd(18)} ${about}`),
  ]);
  return lines.join('\n');
}

const program = new Command('npm run bench --')
  .description('Measures a STOMP broker, and exits with 1 if it loses, repeats or damages a message.')
  .argument('[names...]', 'scenarios, or groups of them', ['workloads'])
  .option('--scale <factors>', 'multiplies the sizes below, as in 0.1,1', (text) => text.split(',').map(number), [1])
  .option('--warmup <seconds>', 'of steady traffic, before measuring', number, 3)
  .option('--seconds <seconds>', 'of steady traffic to measure', number, 5)
  .addOption(new Option('--excess <kinds...>', 'for `visitor`; by default all').choices(Object.keys(EXCESSES)))
  .option('--json', 'print a line of JSON for each result')
  .option('--cli <file>', "another build's dist/cli/main.js")
  .option('--profile <folder>', "write the broker's CPU profiles here; it is then never killed, only stopped")
  .optionsGroup('Another broker:')
  .option('--url <url>', 'ws://, wss://, tcp:// or tls://')
  .option('--pid <pid>', 'its process, for CPU time and memory', number)
  .option('--connect-header <name:value>', 'such as login:guest; each of these three may be repeated', header)
  .option('--send-header <name:value>', 'with no value, the header is left out', header)
  .option('--subscribe-header <name:value>', 'such as x-queue-type:quorum', header)
  .addHelpText('after', catalogue())
  .parse();

const { scale: scales, json, url, pid, connectHeader, sendHeader, subscribeHeader, ...rest } = program.opts();
const { warmup, seconds, cli, profile, excess: excesses = Object.keys(EXCESSES) } = rest;
const target = url && {
  url,
  pid,
  connectHeaders: connectHeader,
  sendHeaders: sendHeader,
  subscribeHeaders: subscribeHeader,
};
const chosen = (program.processedArgs[0] as string[])
  .flatMap((name) => (Object.hasOwn(GROUPS, name) ? Object.keys(GROUPS[name] as Scenarios) : name))
  .map((name) => ({ name, run: SCENARIOS[name]?.run ?? program.error(`There is no scenario ${name}. See --help.`) }));

// Exiting, unlike dying of the signal, clears the broker away.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

for (const { name, run } of chosen) {
  for (const scale of name in WORKLOADS ? [1] : scales) {
    const label = scale === 1 ? name : `${name} ×${scale}`;
    const stage = new Stage({ scale, excesses, warmup, seconds, cli, profile, target });
    try {
      const figures = await run(stage);
      if (json) console.log(JSON.stringify({ name, scale, ...figures }));
      else report(label, figures);
    } catch (error) {
      console.error(`${label} failed. ${(error as Error).message}`);
      process.exitCode = 1;
    } finally {
      await stage.clear();
    }
  }
}
