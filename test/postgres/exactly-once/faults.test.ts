import { expect, test } from 'vitest';
import { runFaults } from './faults.ts';

// `npm run exactly-once` has 10,000 jobs, longer freezes, and the same faults in a producer too.
test('each row and message exists once, whatever is killed or frozen at any step', { timeout: 600_000 }, async () => {
  const found = await runFaults({ jobs: 500, rounds: ['job'], freezeMs: 300 });
  const once = { missing: 0, repeated: 0 };
  expect(found).toMatchObject({ faults: 42, rows: once, messages: once });
  expect(found.reported).not.toHaveProperty('outcome-mismatch');
});
