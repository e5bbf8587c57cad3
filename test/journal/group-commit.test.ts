import { expect, test } from 'vitest';
import { GroupCommitDelay } from '../../src/journal/group-commit.ts';
import type { Clock } from '../../src/runtime/clock.ts';
import { Random } from '../simulation/random.ts';

const FLUSH_MS = 0.15;
const RUN_MS = 20_000;

/** Writes for a while. `replies` gives the times of the messages that are sent because one is confirmed at `now`. */
function run(arrivals: number[], replies: (now: number) => number[] = () => [], flushMs = FLUSH_MS) {
  let now = 0;
  let [writes, messages] = [0, 0];
  const after = (ms: number) => {
    now += ms;
  };
  const pace = new GroupCommitDelay({ uptime: () => now, nextTurn() {}, after } as unknown as Clock);
  for (; messages < arrivals.length && now < RUN_MS; writes++) {
    now = Math.max(now, arrivals[messages]);
    pace.schedule(() => {});
    const before = messages;
    while (arrivals[messages] <= now) messages++;
    now += flushMs;
    pace.written(flushMs, messages - before);
    for (let count = messages - before; count > 0; count--) arrivals.push(...replies(now));
  }
  return { writes, messages };
}

function stream(perMs: number) {
  const random = new Random(1);
  let at = 0;
  return Array.from({ length: perMs * RUN_MS }, () => (at -= Math.log(1 - random.next()) / perMs));
}

test('a steady stream from senders who do not wait shares its flushes', () => {
  const { writes, messages } = run(stream(4));
  expect(messages / writes).toBeGreaterThan(3);
});

test('a light load is written at once', () => {
  const { writes, messages } = run(stream(0.5));
  expect(messages / writes).toBeLessThan(1.02);
});

test.each([
  [1, 0.1],
  [3, 0.1],
  [4, 1],
  [8, 2],
])('%i senders who wait for each receipt, and then %f ms, are hardly slowed', (senders, thinkMs) => {
  const starts = Array.from({ length: senders }, (_, n) => (n * (thinkMs + FLUSH_MS)) / senders);
  const { messages } = run(starts, (now) => [now + thinkMs]);
  expect(messages).toBeGreaterThan((0.85 * senders * RUN_MS) / (thinkMs + FLUSH_MS));
});
