import type { Journal } from '../../journal/journal.ts';
import { numberAt, numberSlot, Shelf } from '../../journal/keys.ts';
import type { Definition } from './definition.ts';
import type { Queue } from './queue.ts';
import { Tally } from './tally.ts';

const PAGE = { count: 4096, bytes: 4 << 20 };

export type SavedTally = [
  messages: number,
  bytes: number,
  delayed: number,
  volatileMessages: number,
  priorities: number[],
];

export interface SavedQueue {
  id: number;
  definition: Definition;
  /** Of the messages that survive a restart. */
  tally: Tally;
  priorities: number[];
}

/** Keeps each queue's definition and tally on disk, in the same writes as its messages. */
export class Catalog {
  private readonly defined = new Set<number>();
  private readonly changed = new Set<Queue>();
  /** Queues that may still hold messages which the last stop should have ended. */
  readonly withLeftovers = new Set<number>();

  constructor(private readonly journal: Journal) {}

  async load(): Promise<SavedQueue[]> {
    const tallies = await this.readShelf<SavedTally>(Shelf.tallies);
    return Array.from(await this.readShelf<Definition>(Shelf.queues), ([id, definition]) => {
      const [messages, bytes, delayed, volatileMessages, priorities] = tallies.get(id) ?? [0, 0, 0, 0, []];
      this.defined.add(id);
      if (volatileMessages > 0) this.withLeftovers.add(id);
      return { id, definition, tally: new Tally(messages, bytes, delayed), priorities };
    });
  }

  define({ id, definition }: Queue): void {
    this.defined.add(id);
    this.journal.put(Shelf.queues, numberSlot(id), json(definition));
  }

  counted(queue: Queue): void {
    this.changed.add(queue);
  }

  forget(queue: Queue): void {
    this.changed.delete(queue);
    if (!this.defined.delete(queue.id)) return;
    this.journal.delete(Shelf.queues, numberSlot(queue.id));
    this.journal.delete(Shelf.tallies, numberSlot(queue.id));
  }

  /** Call this before each write. */
  saveTallies(): void {
    for (const queue of this.changed) {
      const { id, tally, volatile, lanes } = queue;
      if (!this.defined.has(id)) {
        if (tally.messages === 0) continue;
        this.define(queue);
      }
      const saved: SavedTally = [
        tally.messages - volatile.messages,
        tally.bytes - volatile.bytes,
        tally.delayed - volatile.delayed,
        volatile.messages + Number(this.withLeftovers.has(id)),
        lanes.map(({ priority }) => priority),
      ];
      this.journal.put(Shelf.tallies, numberSlot(id), json(saved));
    }
    this.changed.clear();
  }

  private async readShelf<Value>(shelf: string): Promise<Map<number, Value>> {
    const values = new Map<number, Value>();
    for await (const take of this.journal.reader.pages(shelf, PAGE)) {
      for (const [slot, value] of take().entries) values.set(numberAt(slot), JSON.parse(value.toString()) as Value);
    }
    return values;
  }
}

function json(value: Definition | SavedTally): Buffer {
  return Buffer.from(JSON.stringify(value));
}
