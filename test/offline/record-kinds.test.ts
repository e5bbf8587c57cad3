import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RECORD_KINDS } from '../../src/core/records/record-kinds.ts';
import { withChecksum } from '../../src/journal/checksum.ts';
import { KeyPrefix } from '../../src/journal/keys.ts';
import type { Write } from '../../src/journal/store.ts';
import { stateEntries } from '../../src/journal/stored-state.ts';
import { Audit } from '../../src/offline/audit.ts';
import { verifyStore } from '../../src/offline/verify.ts';
import { openLevel, recordingLog, scratchFolder } from '../journal/support.ts';

async function* pageOf(...records: Write[]) {
  yield records;
}

async function salvage(audit: Audit, ...records: Write[]) {
  const keys: string[] = [];
  for await (const entries of audit.salvage(pageOf(...records))) keys.push(...entries.map(([key]) => key));
  return keys;
}

// The journal reads its own log and state, and hands an audit only the core's records.
const { log: _log, state: _state, ...CORES_PREFIXES } = KeyPrefix;

test.each(Object.entries(CORES_PREFIXES))('the prefix %s has exactly one kind of record', (_name, prefix) => {
  const key = typeof prefix === 'string' ? prefix : prefix(7);
  expect(RECORD_KINDS.filter((kind) => key.startsWith(kind.prefix))).toHaveLength(1);
});

test.each([
  ['a new prefix', 'Z\0\x01', 'Z:0001'],
  ['a new record of state', `${KeyPrefix.state}a`, 'x:00000000000061'],
])('%s is reported by verify, and refused by a salvage', async (_name, key, printed) => {
  const records: Write[] = [
    [key, Buffer.from('one')],
    [`${key}2`, Buffer.from('two')],
  ];
  const audit = new Audit();
  await audit.verify(pageOf(...records));
  expect(audit.damage).toEqual([`this Hoofbeat does not know the kind of 2 of the records, such as ${printed}`]);
  await expect(salvage(new Audit(), ...records)).rejects.toThrow(`${printed}, and a salvage would lose it`);
});

test('a record whose key is damaged does not stop a salvage', async () => {
  const audit = new Audit();
  const body = `${KeyPrefix.bodies}\0\0\0\0\0\x01`;
  expect(await salvage(audit, [body, Buffer.from('kept')], ['Z', undefined])).toContain(body);
  expect(audit.damage).toEqual(['1 of the records cannot be read']);
});

test('a refused salvage of a data folder leaves no backup', async () => {
  const [data, output] = [scratchFolder(), scratchFolder()];
  const store = await openLevel(data);
  const state = stateEntries({ checkpoint: 0, lastId: 0, crashedAtId: 0, closedCleanly: true });
  await store.write([['Z', withChecksum('Z', Buffer.from('new'))], ...state]);
  await store.close();
  const verify = (salvage?: string) => verifyStore(data, { salvage, onProgress: () => {}, log: recordingLog() });
  expect(await verify()).toMatchObject({ unknownRecords: 1, damage: [expect.stringContaining('does not know')] });
  await expect(verify(join(output, 'rest.backup'))).rejects.toThrow('a salvage would lose it');
  expect(readdirSync(output)).toEqual([]);
});
