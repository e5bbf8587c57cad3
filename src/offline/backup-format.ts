import { crc32 } from 'node:zlib';
import type { Entry } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';

// A backup is this line, then chunks, then an empty chunk. A chunk is its length (4), a checksum of that (4), its
// entries, and a checksum of those (4). An entry is key length (2), value length (4), key, value.
// Each checksum carries on from the one before, so that no chunk can be dropped, repeated or moved.
const TITLE = 'Hoofbeat backup ';
const VERSION = 1;
const FIRST_LINE = Buffer.from(`${TITLE}${VERSION}\n`);
const HEAD_BYTES = 8;
const TAIL_BYTES = 4;
const ENTRY_BYTES = 6;

/** Turns pages of entries into the bytes of a backup, a chunk to a page. */
export async function* backupBytes(pages: AsyncIterable<Entry[]>): AsyncGenerator<Buffer> {
  let checksum = 0;
  const chunkOf = (entries: Entry[]): Buffer => {
    const length = entries.reduce((sum, [key, value]) => sum + ENTRY_BYTES + key.length + value.length, 0);
    const chunk = Buffer.allocUnsafe(HEAD_BYTES + length + TAIL_BYTES);
    let at = HEAD_BYTES;
    for (const [key, value] of entries) {
      at = chunk.writeUInt32LE(value.length, chunk.writeUInt16LE(key.length, at));
      at += chunk.write(key, at, 'latin1');
      at += value.copy(chunk, at);
    }
    chunk.writeUInt32LE(length);
    checksum = crc32(chunk.subarray(0, 4), checksum);
    chunk.writeUInt32LE(checksum, 4);
    checksum = crc32(chunk.subarray(HEAD_BYTES, at), checksum);
    chunk.writeUInt32LE(checksum, at);
    return chunk;
  };

  yield FIRST_LINE;
  for await (const entries of pages) if (entries.length > 0) yield chunkOf(entries);
  yield chunkOf([]);
}

/** Reads a backup, giving only pages that have passed their checksum. Throws an OperatorError that calls it `name`. */
export async function* backupPages(bytes: AsyncIterable<Buffer>, name: string): AsyncGenerator<Entry[]> {
  const input = new Input(bytes[Symbol.asyncIterator]());
  const refusal = (problem: string): OperatorError => new OperatorError(`${name} ${problem}. Use another copy.`);
  const take = async (length: number): Promise<Buffer> => {
    const taken = await input.take(length);
    if (taken.length < length) throw refusal(`is cut off after ${input.position} bytes`);
    return taken;
  };
  let checksum = 0;
  const takeChecked = async (length: number): Promise<Buffer> => {
    const start = input.position;
    const taken = await take(length + TAIL_BYTES);
    const content = taken.subarray(0, length);
    checksum = crc32(content, checksum);
    if (checksum === taken.readUInt32LE(length)) return content;
    throw refusal(`is damaged: bytes ${start} to ${input.position} fail their checksum`);
  };

  try {
    checkFirstLine((await input.take(FIRST_LINE.length)).toString('latin1'), name);
    for (;;) {
      const entries = entriesOf(await takeChecked((await takeChecked(4)).readUInt32LE()));
      if (!entries) throw refusal(`is damaged: the entries before byte ${input.position} are not well formed`);
      if (entries.length === 0) break;
      yield entries;
    }
    if ((await input.take(1)).length > 0) throw refusal('is damaged: it goes on after its end');
  } finally {
    await input.close();
  }
}

function checkFirstLine(line: string, name: string): void {
  if (line === FIRST_LINE.toString()) return;
  const version = line.startsWith(TITLE) ? Number.parseInt(line.slice(TITLE.length), 10) : 0;
  throw new OperatorError(
    version > VERSION
      ? `${name} has backup format ${version}, and this Hoofbeat reads up to ${VERSION}. Upgrade it.`
      : `${name} is not a Hoofbeat backup, or its first bytes are damaged. Give a file that "hoofbeat backup" wrote.`,
  );
}

function entriesOf(chunk: Buffer): Entry[] | undefined {
  const entries: Entry[] = [];
  for (let at = 0; at < chunk.length; ) {
    const keyAt = at + ENTRY_BYTES;
    if (keyAt > chunk.length) return undefined;
    const valueAt = keyAt + chunk.readUInt16LE(at);
    at = valueAt + chunk.readUInt32LE(at + 2);
    if (at > chunk.length) return undefined;
    entries.push([chunk.toString('latin1', keyAt, valueAt), chunk.subarray(valueAt, at)]);
  }
  return entries;
}

/** A stream that is read by length. It holds only what has come, whatever length is asked for. */
class Input {
  position = 0;
  private rest: Buffer = Buffer.alloc(0);

  constructor(private readonly source: AsyncIterator<Buffer>) {}

  /** Gives fewer bytes only at the end of the stream. */
  async take(length: number): Promise<Buffer> {
    const parts = [this.rest];
    for (let held = this.rest.length; held < length; ) {
      const { done, value } = await this.source.next();
      if (done) break;
      parts.push(value);
      held += value.length;
    }
    const bytes = parts.length > 1 ? Buffer.concat(parts) : this.rest;
    this.rest = bytes.subarray(length);
    this.position += bytes.length - this.rest.length;
    return bytes.subarray(0, length);
  }

  async close(): Promise<void> {
    await this.source.return?.();
  }
}
