import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { clientOf, drain, hoofbeat, prepared } from './stock.ts';

test.each(['backup', 'salvage'])("a producer's numbers are restored from a %s", async (how) => {
  const source = await prepared();
  const file = join(source.dir, 'saved');
  await source.start();
  await (await clientOf(source)).send('/queue/q', 'first', { 'producer-sequence': 'p.2' });
  if (how === 'backup') await hoofbeat('backup', file, '--url', source.httpUrl);
  await source.kill();
  if (how === 'salvage') await hoofbeat('verify', '--data', source.dataDir, '--salvage', file);

  const copy = await prepared();
  expect(await hoofbeat('restore', file, '--data', copy.dataDir)).toMatchObject({ code: 0, stderr: '' });
  await copy.start();
  const client = await clientOf(copy);
  await client.send('/queue/q', 'repeat', { 'producer-sequence': 'p.2' });
  await expect(client.send('/queue/q', 'skipped', { 'producer-sequence': 'p.1' })).rejects.toThrow('refused before');
  expect(bodies(await drain(copy, '/queue/q'))).toEqual(['first']);
});
