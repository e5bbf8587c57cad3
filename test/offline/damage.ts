import { cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../journal/support.ts';

/** The path of the largest file in `folder` whose name matches. */
export function fileOf(folder: string, name: RegExp) {
  const paths = readdirSync(folder)
    .filter((each) => name.test(each))
    .map((each) => join(folder, each));
  return paths.sort((a, b) => statSync(b).size - statSync(a).size)[0];
}

export const JOURNAL = /\.journal$/;
export const LOG = /\.log$/;
export const TABLE = /\.ldb$/;
export const VALUES = /\.values$/;

/** Flips a bit of the byte at an offset, or of the first byte of a text. */
export function flip(file: string, where: number | string, bit = 0) {
  const bytes = readFileSync(file);
  const at = typeof where === 'number' ? where : bytes.indexOf(where, 0, 'latin1');
  if (at < 0) throw new Error(`${file} does not hold ${where}.`);
  bytes[at] ^= 1 << bit;
  writeFileSync(file, bytes);
}

export function cut(file: string, bytes: number) {
  truncateSync(file, statSync(file).size - bytes);
}

export function copyOf(folder: string) {
  const copy = scratchFolder();
  cpSync(folder, copy, { recursive: true });
  return copy;
}

export function contentsOf(folder: string) {
  return readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'latin1')]);
}
