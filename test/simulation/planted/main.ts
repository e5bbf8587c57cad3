// Shows that the simulation can fail: plants each bug in a temporary copy of the project, and runs seeds until one does.
import { spawn } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { program } from 'commander';
import { BUGS, type Bug } from './bugs.ts';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const MOST_SEEDS = 2000;
// The seed that last caught each bug. It is tried first, which saves the search unless a change has altered what it does.
const RECORD = new URL('./seeds.json', import.meta.url);

const { record } = program.option('--record', 'note the seeds that catch them, to try first next time').parse().opts();
const recorded: Record<string, number> = JSON.parse(readFileSync(RECORD, 'utf8'));
const caughtBy = new Map<Bug, number>();
const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-planted-'));

async function firstFailure(copy: string, from: number, seeds: number) {
  const args = `--import tsx test/simulation/main.ts --from ${from} --seeds ${seeds} --failures 1`.split(' ');
  const child = spawn(process.execPath, args, { cwd: copy });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
  if (stderr) throw new Error(stderr);
  const found = /^seed (\d+).*/m.exec(stdout);
  return found ? { seed: Number(found[1]), line: found[0] } : undefined;
}

/** Resolves with what the simulation said of the bug, and rejects if it was not caught. */
async function catchOut(copy: string, bug: Bug): Promise<string> {
  const path = join(copy, 'src', bug.file);
  const source = readFileSync(path, 'utf8');
  const parts = source.split(bug.right);
  if (parts.length !== 2) throw new Error(`src/${bug.file} should have this once, so update bugs.ts: ${bug.right}`);
  const search = async () => {
    const seed = recorded[bug.name];
    return (seed && (await firstFailure(copy, seed, 1))) || firstFailure(copy, 1, MOST_SEEDS);
  };
  writeFileSync(path, parts.join(bug.wrong));
  const failure = await search().finally(() => writeFileSync(path, source));
  if (!failure) throw new Error(`All of ${MOST_SEEDS} seeds pass.`);
  if (await firstFailure(copy, failure.seed, 1)) throw new Error(`Seed ${failure.seed} fails without any planted bug.`);
  caughtBy.set(bug, failure.seed);
  return failure.line;
}

/** Takes bugs from the list until none is left, in a copy of its own. */
async function work(copy: string, waiting: Bug[]): Promise<void> {
  for (const name of ['src', 'test', 'package.json', 'tsconfig.json', 'tsconfig.build.json']) {
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  for (let bug = waiting.shift(); bug; bug = waiting.shift()) {
    const outcome = await catchOut(copy, bug).catch((error) => `NOT CAUGHT. ${error.message}`);
    console.log(`${bug.name}\n  ${outcome}`);
  }
}

try {
  const waiting = [...BUGS];
  const workers = Math.min(availableParallelism(), BUGS.length);
  await Promise.all(Array.from({ length: workers }, (_, index) => work(join(folder, String(index)), waiting)));
} finally {
  rmSync(folder, { recursive: true });
}
if (record) {
  const seeds = Object.fromEntries(BUGS.map((bug) => [bug.name, caughtBy.get(bug)]));
  writeFileSync(RECORD, `${JSON.stringify(seeds, null, 2)}\n`);
}
console.log(`${caughtBy.size} of ${BUGS.length} bugs were caught.`);
process.exitCode = caughtBy.size === BUGS.length ? 0 : 1;
