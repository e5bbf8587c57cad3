import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const MAIN = 'test/postgres/network-faults/main.ts';

// Only root may make network namespaces.
test.runIf(process.getuid?.() === 0)(
  'three brokers behind HAProxy keep every guarantee through a kill, a partition, a freeze and a rolling restart',
  { timeout: 300_000 },
  async ({ signal }) => {
    const args = ['--import', 'tsx', MAIN, '--faults', '3', '--restarts', '1'];
    const figures = JSON.parse((await promisify(execFile)(process.execPath, args, { signal })).stdout);
    expect(figures).toMatchObject({ faults: 3, rollingRestarts: 1, violations: 0 });
    for (const count of ['changesOfLeader', 'transactions', 'resumes']) expect(figures[count]).toBeGreaterThan(0);
  },
);
