import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { clientOf, drain, prepared } from '../offline/stock.ts';
import { bodies } from '../support/client.ts';

test.runIf(process.platform === 'linux')('with no descriptor for a journal file, a send waits for one', async () => {
  const broker = await prepared();
  await broker.start();
  const limit = (files: number) => execFileSync('prlimit', [`--pid=${broker.pid}`, `--nofile=${files}:`]);
  const client = await clientOf(broker);
  const answered = vi.fn();
  // An idle broker has no journal file, so the send needs a new one.
  const isIdle = () => !readdirSync(broker.dataDir).some((name) => name.endsWith('.journal'));
  await vi.waitUntil(isIdle, { timeout: 50_000, interval: 100 });
  limit(3);
  const sending = client.send('/queue/a', 'patient').finally(answered);
  // Nothing shows that the broker is waiting. A slow machine makes this prove less, and cannot make it fail.
  await sleep(300);
  expect(answered).not.toHaveBeenCalled();
  limit(1000);
  await sending;
  expect(bodies(await drain(broker, '/queue/a'))).toEqual(['patient']);
});
