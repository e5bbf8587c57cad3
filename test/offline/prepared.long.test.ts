import { join } from 'node:path';
import { expect, test } from 'vitest';
import { INVOICES, prepare } from '../sessions/two-phase-support.ts';
import { bodies } from '../support/client.ts';
import { clientOf, drain, hoofbeat, prepared as newBroker } from './stock.ts';

test('a prepared transaction is counted by verify, and can be committed after a restore', async () => {
  const source = await newBroker();
  const file = join(source.dir, 'saved');
  await source.start();
  await prepare(await clientOf(source), 'x1', [INVOICES, 'invoice']);
  await hoofbeat('backup', file, '--url', source.httpUrl);
  await source.kill();
  expect((await hoofbeat('verify', '--data', source.dataDir)).stdout).toMatch(/is sound.*1 prepared transaction,/);

  const copy = await newBroker();
  await hoofbeat('restore', file, '--data', copy.dataDir);
  await copy.start();
  expect((await (await clientOf(copy)).send('/xa/commit', '', { xid: 'x1' })).headers.outcome).toBe('committed');
  expect(bodies(await drain(copy, INVOICES))).toEqual(['invoice']);
});
