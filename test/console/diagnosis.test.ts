import { expect, test } from 'vitest';
import { diagnose } from '../../web-console/src/diagnosis.ts';

const idle = { kind: 'queue', ready: 0, inFlight: 0, delayed: 0, consumers: 0, enqueueRate: 0, dequeueRate: 0 };
const backlog = { ready: 50, consumers: 1, oldestAgeMs: 60_000 };

test.each([
  [{}, undefined],
  [{ ...backlog, oldestAgeMs: 200 }, undefined],
  [{ ...backlog, paused: true }, 'Paused'],
  [{ ...backlog, kind: 'dead-letter' }, 'Dead letters'],
  [{ ...backlog, consumers: 0 }, 'No consumer'],
  [{ ...backlog, consumers: 0, kind: 'inbox' }, 'Offline'],
  [{ ...backlog, inFlight: 1, stalledMs: 60_000 }, 'Stalled'],
  [{ ...backlog, inFlight: 1, enqueueRate: 9, dequeueRate: 2 }, 'Falling behind'],
  [{ ...backlog, inFlight: 1, enqueueRate: 2, dequeueRate: 9 }, 'Catching up'],
  [{ ...backlog, stalledMs: 60_000 }, 'Not taken'],
  [{ ...backlog, limits: { reached: 'rateLimit' } }, 'Limited'],
  [{ ...backlog, delayed: 1 }, 'Retrying'],
])('%j is %s', (fields, label) => {
  expect(diagnose({ ...idle, ...fields })?.label).toBe(label);
});
