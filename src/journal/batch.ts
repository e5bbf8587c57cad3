import { Arena } from './arena.ts';
import { LogRecord } from './log-record.ts';
import type { Write } from './store.ts';

/** What one write holds. Its buffers are used again once that write is done. */
export class Batch {
  readonly record = new LogRecord();
  /** Those that go straight to their keys. The journal takes them away when it starts the write. */
  readonly writes: Write[] = [];
  private readonly arena = new Arena();

  get isEmpty(): boolean {
    return this.record.isEmpty && this.writes.length === 0;
  }

  get bytes(): number {
    return this.record.length + this.arena.usedBytes;
  }

  /** With no value it deletes the key. */
  set(key: string, value: Buffer | undefined): void {
    this.writes.push([key, value && this.arena.sealed(key, value)]);
  }

  sealRecord(key: string, lastId: number): void {
    this.writes.push([key, this.record.seal(key, lastId)]);
  }

  reuseBuffers(): void {
    this.record.clear();
    this.arena.clear();
  }
}
