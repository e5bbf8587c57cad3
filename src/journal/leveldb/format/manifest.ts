import { fileName } from '../folder.ts';
import { ByteReader, ifWellFormed, KEY_TRAILER_BYTES } from './encoding.ts';
import { levelRecords } from './log.ts';

export interface Table {
  name: string;
  bytes: number;
  /** Its first and last key, if the manifest has them. */
  keys?: [first: string, last: string];
}

/** Which files make up a store. */
export interface Manifest {
  tables: Table[];
  /** Older logs are already in the tables. */
  firstLog: number;
  lastSequence: number;
}

const Field = { comparator: 1, log: 2, nextFile: 3, sequence: 4, pointer: 5, removed: 6, added: 7, oldLog: 9 } as const;

/** Undefined if the manifest is damaged. */
export function readManifest(file: Buffer): Manifest | undefined {
  // By level and number, since a table that moves down a level is removed from one and added to the other.
  const tables = new Map<string, Table>();
  let firstLog: number | undefined;
  let lastSequence = 0;

  function readField(reader: ByteReader): unknown {
    const key = (): string => reader.text().slice(0, -KEY_TRAILER_BYTES);
    switch (reader.varint()) {
      case Field.comparator:
        return reader.text();
      case Field.nextFile:
      case Field.oldLog:
        return reader.varint();
      case Field.pointer:
        return [reader.varint(), key()];
      case Field.removed:
        return tables.delete(`${reader.varint()} ${reader.varint()}`);
      case Field.added: {
        const [level, number, bytes] = [reader.varint(), reader.varint(), reader.varint()];
        return tables.set(`${level} ${number}`, { name: fileName(number, 'ldb'), bytes, keys: [key(), key()] });
      }
      case Field.log:
        firstLog = reader.varint();
        return;
      case Field.sequence:
        lastSequence = reader.varint();
        return;
      default:
        throw new RangeError('A field is of no known kind.');
    }
  }

  return ifWellFormed(() => {
    for (const { bytes, isSound } of levelRecords(file)) {
      // A power cut can leave zeros for an edit that never took effect.
      if (!isSound && bytes.every((byte) => byte === 0)) break;
      if (!isSound) return undefined;
      for (const reader = new ByteReader(bytes); !reader.isDone; ) readField(reader);
    }
    return firstLog === undefined ? undefined : { tables: [...tables.values()], firstLog, lastSequence };
  });
}
