import { randomBytes } from 'node:crypto';
import { writevSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { unsealed } from '../checksum.ts';
import { NUMBER_BYTES, numberAt, numberSlot, SHELF_BYTES, Shelf } from '../keys.ts';
import type { Entry } from '../store.ts';
import { checkWritten, flushFolder } from './folder.ts';

// Each record has a head: the file's tag (8), its number (6) and its length (4). The tag is random, and is also the
// file's name, so no message can pass for a head where a file is written over.
const TAG_BYTES = 8;
const LENGTH_AT = TAG_BYTES + NUMBER_BYTES;
const HEAD_BYTES = LENGTH_AT + 4;
// Copying this much to cached pages takes less of the event loop than handing it to a thread would.
const MOST_COPIED_BYTES = 128 << 10;

export const isJournalFile = (name: string): boolean => /^[\da-f]{16}\.journal$/.test(name);

/** Records of the log, one after another. Writing over older ones flushes faster than growing a file does. */
export class JournalFile {
  usedBytes = 0;
  bytes = 0;

  private constructor(
    readonly name: string,
    private readonly handle: FileHandle,
    private readonly head: Buffer,
  ) {}

  static async create(folder: string): Promise<JournalFile> {
    const head = randomBytes(HEAD_BYTES);
    const name = `${head.toString('hex', 0, TAG_BYTES)}.journal`;
    const file = new JournalFile(name, await open(join(folder, name), 'wx'), head);
    await flushFolder(folder).catch(async (error: unknown) => {
      await file.close();
      throw error;
    });
    return file;
  }

  async append([key, record]: Entry): Promise<void> {
    const { handle, head, usedBytes: at } = this;
    const bytes = HEAD_BYTES + record.length;
    head.writeUIntBE(numberAt(key, SHELF_BYTES), TAG_BYTES, NUMBER_BYTES);
    head.writeUInt32BE(record.length, LENGTH_AT);
    const written =
      bytes <= MOST_COPIED_BYTES
        ? writevSync(handle.fd, [head, record], at)
        : (await handle.writev([head, record], at)).bytesWritten;
    checkWritten(written, bytes);
    this.usedBytes += bytes;
    this.bytes = Math.max(this.bytes, this.usedBytes);
    await handle.datasync();
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

/** The whole records numbered above `after`. They are found by their tags, so damage hides none that follow it. */
export function* recordsIn(name: string, file: Buffer, after: number): Generator<Entry> {
  const tag = Buffer.from(name, 'hex');
  for (let at = file.indexOf(tag); at >= 0 && at + HEAD_BYTES <= file.length; at = file.indexOf(tag, at + 1)) {
    const number = file.readUIntBE(at + TAG_BYTES, NUMBER_BYTES);
    if (number <= after) continue;
    const key = Shelf.log + numberSlot(number);
    const record = file.subarray(at + HEAD_BYTES, at + HEAD_BYTES + file.readUInt32BE(at + LENGTH_AT));
    if (unsealed(key, record)) yield [key, record];
  }
}
