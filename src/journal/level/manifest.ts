import { TRAILER_BYTES } from './block.ts';
import { Cursor, ifWellFormed } from './items.ts';
import { levelRecords } from './log-file.ts';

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

export const fileName = (number: number, ending: string): string => `${String(number).padStart(6, '0')}.${ending}`;

/** Undefined if the manifest is damaged. */
export function readManifest(file: Buffer): Manifest | undefined {
  // By level and number, since a table that moves down a level is removed from one and added to the other.
  const tables = new Map<string, Table>();
  let firstLog: number | undefined;
  let lastSequence = 0;

  function readField(cursor: Cursor): unknown {
    const key = (): string => cursor.text().slice(0, -TRAILER_BYTES);
    switch (cursor.varint()) {
      case Field.comparator:
        return cursor.text();
      case Field.nextFile:
      case Field.oldLog:
        return cursor.varint();
      case Field.pointer:
        return [cursor.varint(), key()];
      case Field.removed:
        return tables.delete(`${cursor.varint()} ${cursor.varint()}`);
      case Field.added: {
        const [level, number, bytes] = [cursor.varint(), cursor.varint(), cursor.varint()];
        return tables.set(`${level} ${number}`, { name: fileName(number, 'ldb'), bytes, keys: [key(), key()] });
      }
      case Field.log:
        firstLog = cursor.varint();
        return;
      case Field.sequence:
        lastSequence = cursor.varint();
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
      for (const cursor = new Cursor(bytes); !cursor.isDone; ) readField(cursor);
    }
    return firstLog === undefined ? undefined : { tables: [...tables.values()], firstLog, lastSequence };
  });
}
