import { expect, test } from 'vitest';
import { fuzz } from './fuzz.ts';
import { TARGETS } from './targets.ts';

test.each(Object.entries(TARGETS))('%s: each spoiled input is read or refused', async (_, target) => {
  const { read, refused } = await fuzz(target, 3000);
  expect(read).toBeGreaterThan(0);
  expect(refused).toBeGreaterThan(0);
});

test('a reader that trusts a length is caught', async () => {
  const read = (input: Buffer) => input.readUInt8(input[0] ?? 0);
  await expect(fuzz({ ...TARGETS.frames, read }, 100)).rejects.toThrow(/Input \d+ fails/);
});
