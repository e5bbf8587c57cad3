import assert from 'node:assert/strict';
import { withChecksum, withoutChecksum } from '../../src/journal/checksum.ts';
import { damagedStore } from '../../src/journal/damage.ts';
import { encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { HighWaterMarks, HighWaterMarksFile, readMarks } from '../../src/journal/leveldb/high-water-marks.ts';
import { JournalFile, recordsIn } from '../../src/journal/leveldb/journal-files.ts';
import { Reserve } from '../../src/journal/leveldb/reserve.ts';
import {
  readPointer,
  valueFileName,
  withValues,
  writePointer,
  writeValueFile,
} from '../../src/journal/leveldb/value-file.ts';
import type { Entry } from '../../src/journal/store.ts';
import { OperatorError } from '../../src/runtime/errors.ts';
import { FakeFolder } from '../support/fake-folder.ts';
import type { Target } from './fuzz.ts';

const TEXTS = ['apple', 'an apricot '.repeat(9), '', 'banana'];
const TAG = 'the tag!';
const keyOf = (number: number) => KeyPrefix.log + encodeNumber(number);
const ENTRIES = TEXTS.map((text, at): Entry => [keyOf(at + 1), withChecksum(keyOf(at + 1), Buffer.from(text))]);

const written = new FakeFolder();
const mounted = written.mount();
const journal = await JournalFile.create(mounted, Buffer.from(TAG), await Reserve.open(mounted, Buffer.alloc(1)));
const marks = await HighWaterMarks.open(mounted, HighWaterMarksFile.journal);
for (const [at, [, record]] of ENTRIES.entries()) {
  await journal.append(at + 1, [record]);
  marks.add(at + 1);
}
const POINTERS = await writeValueFile(mounted, 1, ENTRIES);

function folderWith(name: string, bytes: Buffer) {
  const folder = new FakeFolder();
  folder.put(name, bytes);
  return folder.mount();
}

function refuseIfFewer(found: number): void {
  if (found < TEXTS.length) throw damagedStore('so its reader says');
}

/** Exactly the records that are still whole are found, wherever the reads of the file happen to end. */
export const journalFiles: Target = {
  samples: [written.contentOf(journal.name)],
  words: [TAG, `${TAG}${encodeNumber(2)}\xff\xff\xff\xff`, `${TAG}${encodeNumber(9)}\0\0\0\0`, '\0\0\0\0'],
  refusals: [OperatorError],
  async read(input, random) {
    const readBytes = input.length > 1000 ? 4096 : random.pick([7, 50, 4096]);
    const found = new Set<number>();
    for (const record of await recordsIn(folderWith(journal.name, input), journal.name, 0, readBytes)) {
      assert.equal(String(await record.read([{ at: 0, bytes: record.bytes }])), TEXTS[record.number - 1]);
      found.add(record.number);
    }
    for (const [at, [, record]] of ENTRIES.entries()) {
      const head = Buffer.from(`${TAG}${encodeNumber(at + 1)}\0\0\0${String.fromCharCode(record.length)}`, 'latin1');
      assert.equal(found.has(at + 1), input.includes(Buffer.concat([head, record])));
    }
    refuseIfFewer(found.size);
  },
};

/** A value is what was written, or fails its checksum. */
export const valueFiles: Target = {
  samples: [written.contentOf(valueFileName(1))],
  refusals: [OperatorError],
  async read(input) {
    const entries = await withValues(folderWith(valueFileName(1), input), POINTERS);
    const values = entries.map((entry) => withoutChecksum(...entry));
    assert.equal(values.length, TEXTS.length);
    for (const [at, value] of values.entries()) if (value) assert.equal(String(value), TEXTS[at]);
    refuseIfFewer(values.filter(Boolean).length);
  },
};

/** No spoiled pointer is followed, and none passes for a value. */
export const pointers: Target = {
  samples: [POINTERS[1][1]],
  refusals: [OperatorError],
  async read(input) {
    const pointer = readPointer(input);
    const [entry] = await withValues(mounted, [[keyOf(2), input]]);
    assert.equal(withoutChecksum(...entry)?.toString(), pointer && TEXTS[1]);
    if (!pointer) throw damagedStore('so its reader says');
    assert(writePointer(pointer).equals(POINTERS[1][1]));
  },
};

/** No mark claims a write that was never confirmed, which would report a loss that never happened. */
export const marksFiles: Target = {
  samples: [written.contentOf(HighWaterMarksFile.journal)],
  refusals: [OperatorError],
  read(input) {
    const sequences = readMarks(input).map(({ sequence }) => sequence);
    for (const sequence of sequences) assert(sequence >= 1 && sequence <= TEXTS.length);
    assert.deepEqual(sequences, sequences.toSorted());
    refuseIfFewer(sequences.length);
  },
};
