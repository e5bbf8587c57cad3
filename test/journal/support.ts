import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { Journal } from '../../src/journal/journal.ts';
import { encodeNumber, KeyPrefix } from '../../src/journal/keys.ts';
import { levelStore } from '../../src/journal/leveldb/level-store.ts';
import { TestClock } from '../support/clock.ts';
import { MemoryDisk } from '../support/memory-store.ts';

export const PREFIX = KeyPrefix.messagesOf(1);
export const PLENTY = { count: 100_000, bytes: 1 << 30 };

/** Keeps the errors, each as its fields and its `msg`. */
export function recordingLog() {
  const errors: Record<string, unknown>[] = [];
  const ignore = () => {};
  const error = (fields: object, msg: string) => void errors.push({ ...fields, msg });
  return { errors, debug: ignore, info: ignore, warn: ignore, error };
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-store-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function openLevel(folder: string, log = recordingLog()) {
  const store = await levelStore(folder, log)(new AbortController().signal, () => {});
  onTestFinished(() => store.close());
  return store;
}

/** A journal on a simulated disk, with texts kept in the numbered suffixes of one prefix. */
export class Bench {
  readonly clock = new TestClock();
  readonly disk = new MemoryDisk(this.clock);
  readonly log = recordingLog();
  store = this.disk.open();
  journal!: Journal;

  static async open({ hasLog = true } = {}) {
    const bench = new Bench();
    bench.disk.hasLog = hasLog;
    await bench.start();
    return bench;
  }

  async start() {
    this.store = this.disk.open();
    this.journal = await this.done(Journal.open(this.store, this.clock, this.log));
  }

  /** Lets the journal do all that it can without time passing, which must be enough for `work`. */
  async done<Result>(work: Promise<Result>) {
    work.catch(() => {});
    await this.clock.settle();
    return work;
  }

  cutPower(unflushed: 'forget' | 'keep' = 'forget') {
    this.disk.crash(unflushed);
    this.clock.clear();
  }

  async crash(unflushed: 'forget' | 'keep' = 'forget') {
    this.cutPower(unflushed);
    await this.start();
  }

  add(suffix: number, text: string, keep: 'log' | 'memory' = 'log') {
    this.journal.add(PREFIX, encodeNumber(suffix), Buffer.from(text), keep);
  }

  put(suffix: number, text: string) {
    this.journal.put(PREFIX, encodeNumber(suffix), Buffer.from(text));
  }

  delete(suffix: number, bytes = 0) {
    this.journal.delete(PREFIX, encodeNumber(suffix), bytes);
  }

  flush() {
    return this.done(this.journal.flushed());
  }

  checkpoint() {
    return this.clock.advance(3000);
  }

  async texts(limit = PLENTY) {
    const texts: string[] = [];
    for await (const take of this.journal.reader.pages(PREFIX, limit)) {
      for (const [, value] of take().entries) texts.push(String(value));
    }
    return texts;
  }

  keysOn(prefix: string) {
    return [...this.disk.entries.keys(), ...this.disk.logged.keys()].filter((key) => key.startsWith(prefix)).sort();
  }
}
