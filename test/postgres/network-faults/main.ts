import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Option, program } from 'commander';
import { Network } from './network.ts';
import { Run, type RunOptions } from './run.ts';

const options = program
  .option('--seed <n>', 'chooses the faults, their order and their length', Number, 1)
  .option('--faults <n>', 'how many kills, freezes and partitions', Number, 30)
  .option('--restarts <n>', 'how many rolling restarts of all three brokers', Number, 10)
  .addOption(new Option('--network <name>').hideHelp())
  .parse()
  .opts<RunOptions & { network?: string }>();

/** A process cannot move itself to another namespace, so this program starts again inside the hub. */
async function runInNewNetwork(): Promise<number> {
  const name = `hoofbeat-faults-${process.pid}`;
  // One folder holds all the run's files, so that an interrupted run leaves none. PostgreSQL's user must enter it.
  const folder = mkdtempSync(join(tmpdir(), name));
  chmodSync(folder, 0o711);
  const network = new Network(name);
  try {
    network.create();
    const [launcher, ...words] = [...network.launcher('hub'), process.execPath, ...process.execArgv];
    const child = spawn(launcher, [...words, ...process.argv.slice(1), '--network', name], {
      stdio: 'inherit',
      env: { ...process.env, TMPDIR: folder },
    });
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
    const [exitCode] = await once(child, 'exit');
    return exitCode ?? 1;
  } finally {
    network.destroy();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function runIn(network: Network): Promise<number> {
  const { violations, ...figures } = await new Run(network, options).finish();
  for (const violation of violations.slice(0, 20)) console.error(violation);
  console.log(JSON.stringify({ ...figures, violations: violations.length }, null, 2));
  return violations.length > 0 ? 1 : 0;
}

process.exit(await (options.network ? runIn(new Network(options.network)) : runInNewNetwork()));
