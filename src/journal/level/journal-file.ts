import { CHECKSUM_BYTES, checksumAfter, checksumOfKey, unsealed } from '../checksum.ts';
import { encodeNumber, KeyPrefix, NUMBER_BYTES } from '../keys.ts';
import { recordInMemory } from '../log-record.ts';
import type { LoggedRecord, Span } from '../store.ts';
import { type File, type Folder, lengthOf, readSpans } from './files.ts';
import type { Reserve } from './reserve.ts';

// Each record has a head: the file's tag (8), its number (6) and its length (4). The tag is random, and is also the
// file's name, so no message can pass for a head where a file is written over.
export const TAG_BYTES = 8;
const LENGTH_AT = TAG_BYTES + NUMBER_BYTES;
const HEAD_BYTES = LENGTH_AT + 4;
const MOST_SYNC_BYTES = 128 << 10;

export const isJournalFile = (name: string): boolean => /^[\da-f]{16}\.journal$/.test(name);

/** Records of the log, one after another. Writing over older ones flushes faster than growing a file does. */
export class JournalFile {
  usedBytes = 0;
  bytes = 0;

  private constructor(
    readonly name: string,
    private readonly file: File,
    private readonly head: Buffer,
    private readonly reserve: Reserve,
  ) {}

  static async create(folder: Folder, tag: Buffer, reserve: Reserve): Promise<JournalFile> {
    const name = `${tag.toString('hex')}.journal`;
    const file = await reserve.withRoomIfFull(0, () => folder.openToWrite(name));
    await folder.flush().catch(async (error: unknown) => {
      await file.close();
      throw error;
    });
    return new JournalFile(name, file, Buffer.concat([tag], HEAD_BYTES), reserve);
  }

  async append(number: number, record: readonly Buffer[]): Promise<void> {
    const { file, head, usedBytes: at } = this;
    const bytes = HEAD_BYTES + lengthOf(record);
    head.writeUIntBE(number, TAG_BYTES, NUMBER_BYTES);
    head.writeUInt32BE(bytes - HEAD_BYTES, LENGTH_AT);
    const parts = [head, ...record];
    await this.reserve.withRoomIfFull(bytes, () =>
      bytes <= MOST_SYNC_BYTES ? file.writeSync(parts, at) : file.write(parts, at),
    );
    this.usedBytes += bytes;
    this.bytes = Math.max(this.bytes, this.usedBytes);
    await file.flush();
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

/**
 * The whole records numbered above `after`. They are found by their tags, so damage hides none that follow it.
 * The file is read `readBytes` at a time, and a record that lies across two reads stays on disk until it is wanted.
 */
export async function recordsIn(
  folder: Folder,
  name: string,
  after: number,
  readBytes: number,
): Promise<LoggedRecord[]> {
  const tag = Buffer.from(name, 'hex');
  const size = await folder.sizeOf(name);
  const records: LoggedRecord[] = [];
  for (let start = 0; start < size; ) {
    const piece = await readSpan(folder, name, { at: start, bytes: Math.min(readBytes + HEAD_BYTES, size - start) });
    let next = start + readBytes;
    for (let at = piece.indexOf(tag); at >= 0 && at < readBytes; at = piece.indexOf(tag, at + 1)) {
      if (at + HEAD_BYTES > piece.length) break;
      const number = piece.readUIntBE(at + TAG_BYTES, NUMBER_BYTES);
      const [from, bytes] = [at + HEAD_BYTES, piece.readUInt32BE(at + LENGTH_AT)];
      if (number <= after || bytes < CHECKSUM_BYTES || start + from + bytes > size) continue;
      const key = KeyPrefix.log + encodeNumber(number);
      if (from + bytes <= piece.length) {
        const record = unsealed(key, piece.subarray(from, from + bytes));
        if (record) records.push(recordInMemory(number, record));
        continue;
      }
      const span = { at: start + from, bytes: bytes - CHECKSUM_BYTES };
      if (!(await hasItsChecksum(folder, name, key, span, readBytes))) continue;
      records.push(recordInFile(folder, name, number, span));
      next = span.at + bytes;
    }
    start = next;
  }
  return records;
}

async function readSpan(folder: Folder, name: string, span: Span): Promise<Buffer> {
  return (await readSpans(folder, name, [span]))[0] as Buffer;
}

async function hasItsChecksum(folder: Folder, name: string, key: string, span: Span, step: number): Promise<boolean> {
  const end = span.at + span.bytes;
  let checksum = checksumOfKey(key);
  for (let at = span.at; at < end; at += step) {
    checksum = checksumAfter(checksum, await readSpan(folder, name, { at, bytes: Math.min(step, end - at) }));
  }
  const stored = await readSpan(folder, name, { at: end, bytes: CHECKSUM_BYTES });
  return stored.length === CHECKSUM_BYTES && stored.readUInt32LE() === checksum;
}

function recordInFile(folder: Folder, name: string, number: number, place: Span): LoggedRecord {
  const inFile = ({ at, bytes }: Span): Span => ({ at: place.at + at, bytes });
  return { number, bytes: place.bytes, read: (spans) => readSpans(folder, name, spans.map(inFile)) };
}
