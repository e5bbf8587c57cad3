import assert from 'node:assert/strict';
import { crc32 } from 'node:zlib';
import { Message } from '../../src/core/messages/message.ts';
import { encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { type LoggedChange, LogRecord, Operation, piecesOf, recordInMemory } from '../../src/journal/log-record.ts';
import type { Entry } from '../../src/journal/store.ts';
import { backupBytes, backupPages } from '../../src/offline/backup-format.ts';
import { OperatorError, StompError } from '../../src/runtime/errors.ts';
import type { Target } from './fuzz.ts';

async function* each<Item>(items: Item[]) {
  yield* items;
}

async function all<Item>(source: AsyncIterable<Item>) {
  const items: Item[] = [];
  for await (const item of source) items.push(item);
  return items;
}

const record = new LogRecord();

function packed(lastId: number, changes: Omit<LoggedChange, 'valueAt'>[]) {
  record.clear();
  for (const { operation, prefix, suffix, value } of changes) record.append(operation, prefix, suffix, value);
  return Buffer.concat(record.finish('', lastId), record.length);
}

const CHANGES = Object.values(Operation).map((operation) => ({
  operation,
  prefix: KeyPrefix.messagesOf(operation),
  suffix: encodeNumber(7),
  value: Buffer.from('value'.repeat(3 - operation)),
}));

/** What is read is exactly what would be written for it. */
export const logRecords: Target = {
  samples: [packed(9, CHANGES)],
  refusals: [RangeError],
  async read(input, random) {
    const pieces = await all(piecesOf(recordInMemory(1, input), undefined, random.pick([8, 40, 1 << 20])));
    assert(
      packed(
        pieces[0].lastId,
        pieces.flatMap(({ changes }) => changes),
      ).equals(input),
    );
  },
};

const MESSAGE = Message.of('message-id:7\nexpires:9\nnote:a\\cb\n\n', {
  body: Buffer.from('body'),
  priority: 4,
  expires: 9,
  isPersistent: true,
  isGrouped: false,
});

/** A checksum keeps these from the broker. Even so, no length in one may make it loop, or take memory. */
export const messageRecords: Target = {
  samples: [MESSAGE.record, MESSAGE.restarted({}, '/queue/origin').record],
  refusals: [RangeError, StompError],
  read(input) {
    const message = new Message(input);
    assert(message.payload.in('1.0').size <= 3 * input.length + 1);
    assert((message.header('note') ?? '').length + message.origin.length <= input.length);
    assert(message.headers().size <= input.length);
  },
};

const PAGE: Entry[] = ['a', 'bb\xff', ''].map((key) => [key, Buffer.from(key.repeat(5))]);
const backupOf = async (pages: Entry[][]) => Buffer.concat(await all(backupBytes(each(pages))));
const BACKUP = await backupOf([PAGE, PAGE.slice(1)]);

/** No spoiled file is taken. */
export const backups: Target = {
  samples: [BACKUP],
  refusals: [OperatorError],
  async read(input, random) {
    const at = random.between(0, input.length);
    await all(backupPages(each([input.subarray(0, at), input.subarray(at)]), 'The file'));
    assert(input.equals(BACKUP));
  },
};

/** Spoiled entries under right checksums, which is how a forged file would get past those. */
export const forgedBackups: Target = {
  samples: [(await all(backupBytes(each([PAGE]))))[1].subarray(8, -4)],
  refusals: [OperatorError],
  async read(input) {
    const number = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
    let checksum = 0;
    const parts = [number(input.length), input, number(0), Buffer.of()].flatMap((part) => {
      if (part.length > 0) checksum = crc32(part, checksum);
      return [part, number(checksum)];
    });
    const file = Buffer.concat([Buffer.from('Hoofbeat backup 1\n'), ...parts]);
    assert((await backupOf(await all(backupPages(each([file]), 'The file')))).equals(file));
  },
};
