import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Level } from 'level';
import { isSound, withChecksum } from '../../src/journal/checksum.ts';
import { damagedStore } from '../../src/journal/damage.ts';
import type { KeyVersion } from '../../src/journal/leveldb/format/encoding.ts';
import { levelRecords, versionsOfWrite } from '../../src/journal/leveldb/format/log.ts';
import { readManifest } from '../../src/journal/leveldb/format/manifest.ts';
import { tableBlocks } from '../../src/journal/leveldb/format/table.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import type { Target } from './fuzz.ts';

const KEYS = ['apple', 'apricot', 'banana', 'cherry'];

/** The files of a small LevelDB that has been opened twice. */
async function written(...names: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-fuzz-'));
  for (let round = 0; round < 2; round++) {
    const db = new Level<string, Buffer>(folder, { valueEncoding: 'buffer', compression: false });
    for (const key of KEYS) await db.put(key, withChecksum(key, Buffer.from(key)));
    await db.del('damson');
    await db.close();
  }
  const files = names.map((name) => readFileSync(join(folder, name)));
  rmSync(folder, { recursive: true });
  return files;
}

const [TABLE, LOG, MANIFEST] = await written('000005.ldb', '000006.log', 'MANIFEST-000004');

/** Nothing that was never written passes for sound, and what is spoiled has been reported. */
function judge(versions: KeyVersion[], isReported: boolean) {
  for (const { key, value } of versions) {
    if (value && isSound(key, value)) assert(KEYS.includes(key));
    else assert(isReported || key === 'damson');
  }
  if (isReported) throw damagedStore('so its reader says');
}

export const levelTables: Target = {
  samples: [TABLE],
  refusals: [OperatorError],
  read(input) {
    const blocks = [...tableBlocks(input, { name: 'table', bytes: input.length })];
    const [versions, isReported] = [blocks.flatMap(({ versions }) => versions()), blocks.some(({ damage }) => damage)];
    judge(versions, isReported);
    assert.equal(versions.length, KEYS.length + 1);
  },
};

export const levelLogs: Target = {
  samples: [LOG],
  refusals: [OperatorError],
  read(input) {
    const records = [...levelRecords(input)];
    const versions = records.flatMap((record) => versionsOfWrite(record, 1));
    judge(versions, !records.every((record) => record.isSound));
  },
};

export const levelManifests: Target = {
  samples: [MANIFEST],
  refusals: [OperatorError],
  read(input) {
    const manifest = readManifest(input);
    if (!manifest) throw damagedStore('so its reader says');
    for (const { name } of manifest.tables) assert.equal(name, '000005.ldb');
  },
};
