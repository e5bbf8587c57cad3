import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BUGS, type Bug } from './bugs.ts';

// Shows that the simulation can fail: plants each bug in a temporary copy of the project, and runs seeds until one does.

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const MOST_SEEDS = 2000;

const copy = mkdtempSync(join(tmpdir(), 'hoofbeat-planted-'));

function firstFailure(from: number, seeds: number): { seed: number; line: string } | undefined {
  const args = `--import tsx test/simulation/main.ts --from ${from} --seeds ${seeds} --failures 1`.split(' ');
  const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: copy, encoding: 'utf8' });
  if (stderr) throw new Error(stderr);
  const found = /^seed (\d+).*/m.exec(stdout);
  return found ? { seed: Number(found[1]), line: found[0] } : undefined;
}

function catchOut({ file, right, wrong }: Bug): string | undefined {
  const path = join(copy, 'src', file);
  const source = readFileSync(path, 'utf8');
  const parts = source.split(right);
  if (parts.length !== 2) throw new Error(`src/${file} should have this once, so update bugs.ts: ${right}`);
  writeFileSync(path, parts.join(wrong));
  const failure = firstFailure(1, MOST_SEEDS);
  writeFileSync(path, source);
  if (failure && firstFailure(failure.seed, 1)) throw new Error(`Seed ${failure.seed} fails without any planted bug.`);
  return failure?.line;
}

try {
  for (const name of ['src', 'test', 'package.json', 'tsconfig.json', 'tsconfig.build.json']) {
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  for (const bug of BUGS) {
    const failure = catchOut(bug);
    console.log(`${bug.name}\n  ${failure ?? 'NOT CAUGHT'}`);
    if (!failure) process.exitCode = 1;
  }
} finally {
  rmSync(copy, { recursive: true });
}
