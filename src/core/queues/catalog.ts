import { decodeNumber, encodeNumber, KeyPrefix } from '../../journal/keys.ts';
import { type Entry, PAGE } from '../../journal/store.ts';
import { parseAddress } from '../../names/address.ts';
import type { Pool } from '../../runtime/memory.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import { DERIVED_PLURAL, type FoundQueue, type Inventory, type RecordKind } from '../records/record-kind.ts';
import type { Definition } from './definition.ts';
import type { PackedQueue } from './packed-queues.ts';
import { countsOf, definitionOf, hasStaleVolatile, PackedQueues, volatileOf } from './packed-queues.ts';
import type { Queue } from './queue.ts';
import { QueueCounts } from './queue-counts.ts';

/** Stands for the `startId` of some earlier start. */
const EARLIER = -1;

type SavedCounts = [
  messages: number,
  bytes: number,
  delayed: number,
  volatileMessages: number,
  priorities: number[],
  scheduledMessages?: number,
  scheduledBytes?: number,
];

export interface SavedQueue {
  id: number;
  definition: Definition;
  counts: QueueCounts;
  /** As `Queue.volatile`. */
  volatile: QueueCounts;
  scheduled: QueueCounts | undefined;
  priorities: number[];
}

/**
 * Keeps each queue's definition and counts on disk, in the same writes as its messages. A queue has either those two
 * records, or a line in a page of packed queues and a record of its name, by which a timer can find it.
 */
export class Catalog {
  readonly packed: PackedQueues;
  /** Queues that may still store messages which are not durable, from before this start. */
  readonly withStaleVolatile = new Set<number>();
  private readonly defined = new Set<number>();
  private readonly changed = new Set<Queue>();

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    memory: Pool,
  ) {
    this.packed = new PackedQueues(KeyPrefix.packedQueues, journal, commit, memory, (queue: PackedQueue) =>
      countsOf(queue, journal.startId),
    );
  }

  /** Gives those that are not packed, some at a time. */
  async *load(): AsyncGenerator<SavedQueue[]> {
    const { reader } = this.journal;
    await this.packed.load();
    for await (const take of reader.pages(KeyPrefix.queues, PAGE)) {
      const { entries } = take();
      const find = await reader.lookUp(entries.map(([suffix]) => [KeyPrefix.counts, suffix]));
      yield entries.map(([suffix, value]) => {
        const id = decodeNumber(suffix);
        const saved = JSON.parse(find(KeyPrefix.counts, suffix)?.toString() ?? '[0,0,0,0,[]]') as SavedCounts;
        const [messages, bytes, delayed, volatileMessages, priorities, scheduledMessages, scheduledBytes] = saved;
        this.defined.add(id);
        if (volatileMessages > 0) this.withStaleVolatile.add(id);
        return {
          id,
          definition: JSON.parse(value.toString()) as Definition,
          counts: new QueueCounts(messages, bytes, delayed),
          volatile: new QueueCounts(),
          scheduled: scheduledMessages ? new QueueCounts(scheduledMessages, scheduledBytes) : undefined,
          priorities,
        };
      });
    }
  }

  define({ id, definition }: Queue): void {
    if (this.defined.has(id)) {
      this.commit.put(KeyPrefix.queues, encodeNumber(id), json(definition));
    } else {
      this.defined.add(id);
      this.commit.add(KeyPrefix.queues, encodeNumber(id), json(definition), 'log');
    }
  }

  /** Has the queue's counts saved with the next write. */
  countsChanged(queue: Queue): void {
    this.changed.add(queue);
  }

  forget(queue: Queue): void {
    this.changed.delete(queue);
    this.withStaleVolatile.delete(queue.id);
    if (!this.defined.delete(queue.id)) return;
    this.commit.delete(KeyPrefix.queues, encodeNumber(queue.id));
    this.commit.delete(KeyPrefix.counts, encodeNumber(queue.id));
  }

  /** For a queue whose definition is no more than a name and `idleSince`. */
  pack(queue: Queue): void {
    const { id, name, volatile, definition } = queue;
    const [messages, bytes, delayed, , priorities, scheduledMessages = 0, scheduledBytes = 0] = this.savedCounts(queue);
    const packed: PackedQueue = [
      name,
      id,
      messages,
      bytes,
      delayed,
      priorities,
      scheduledMessages,
      scheduledBytes,
      definition.idleSince ?? 0,
    ];
    if (this.withStaleVolatile.has(id)) packed.push([EARLIER, 0, 0, 0]);
    else if (volatile.messages > 0)
      packed.push([this.journal.startId, volatile.messages, volatile.bytes, volatile.delayed]);
    this.forget(queue);
    this.packed.add(packed);
    this.commit.put(KeyPrefix.packedNames, encodeNumber(id), Buffer.from(name));
  }

  /** The queue that is made of the result must be given to `countsChanged` before the next write. */
  unpack(name: string): SavedQueue | undefined {
    const packed = this.packed.take(name);
    if (!packed) return undefined;
    const [, id, , , , priorities, scheduledMessages, scheduledBytes] = packed;
    const { startId } = this.journal;
    if (hasStaleVolatile(packed, startId)) this.withStaleVolatile.add(id);
    this.commit.delete(KeyPrefix.packedNames, encodeNumber(id));
    return {
      id,
      definition: definitionOf(packed),
      counts: countsOf(packed, startId),
      volatile: volatileOf(packed, startId),
      scheduled: scheduledMessages > 0 ? new QueueCounts(scheduledMessages, scheduledBytes) : undefined,
      priorities,
    };
  }

  /** Call this before each write. */
  save(): void {
    for (const queue of this.changed) {
      if (!this.defined.has(queue.id)) {
        if (queue.counts.messages === 0 && !queue.scheduled && !this.withStaleVolatile.has(queue.id)) continue;
        this.define(queue);
      }
      this.commit.put(KeyPrefix.counts, encodeNumber(queue.id), json(this.savedCounts(queue)));
    }
    this.changed.clear();
    this.packed.save();
  }

  private savedCounts({ id, counts, volatile, levels, scheduled }: Queue): SavedCounts {
    const saved: SavedCounts = [
      counts.messages - volatile.messages,
      counts.bytes - volatile.bytes,
      counts.delayed - volatile.delayed,
      volatile.messages + Number(this.withStaleVolatile.has(id)),
      levels.map(({ priority }) => priority),
    ];
    if (scheduled) saved.push(scheduled.messages, scheduled.bytes);
    return saved;
  }
}

function json(value: Definition | SavedCounts): Buffer {
  return Buffer.from(JSON.stringify(value));
}

/** A salvage writes each queue's definition and counts last, when all its messages have been counted. */
export const DEFINITION_RECORDS: RecordKind = {
  prefix: KeyPrefix.queues,
  plural: 'queue names',
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.queue(inventory.claimId(key)).definition = JSON.parse(value.toString()) as Definition;
      return [];
    },
    *finish() {
      const names = new Set<string>();
      // Of two queues with one name, the newer keeps it.
      const newestFirst = [...inventory.queues].sort(([a], [b]) => b - a);
      for (let at = 0; at < newestFirst.length; at += PAGE.count) {
        yield newestFirst.slice(at, at + PAGE.count).flatMap(([id, queue]) => checkQueue(inventory, id, queue, names));
      }
    },
  }),
};

export const COUNTS_RECORDS: RecordKind = {
  prefix: KeyPrefix.counts,
  plural: DERIVED_PLURAL,
  startCheck: (inventory) => ({
    read(key, value) {
      [inventory.queue(inventory.claimId(key)).recordedMessages] = JSON.parse(value.toString()) as SavedCounts;
      return [];
    },
  }),
};

export const PACKED_NAME_RECORDS: RecordKind = {
  prefix: KeyPrefix.packedNames,
  plural: 'queue names',
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.queue(inventory.claimId(key)).definition = { name: value.toString() };
      return [];
    },
  }),
};

/** Reports a queue's damage, and gives its definition and counts. `names` are those that are taken. */
function checkQueue(inventory: Inventory, id: number, queue: FoundQueue, names: Set<string>): Entry[] {
  const { counts, priorities, recordedMessages, damagedMessages } = queue;
  const { damage, totals } = inventory;
  let { definition } = queue;
  // The next start removes a deleted or temporary queue, so its damage does not matter.
  if (!definition || !(definition.isDeleted || parseAddress(definition.name).scope === 'temporary')) {
    const name = definition?.name ?? `the queue numbered ${id}`;
    const found = counts.messages + damagedMessages;
    if (damagedMessages > 0) damage.push(`${name} has ${damagedMessages} of its ${found} messages damaged`);
    if (definition || recordedMessages !== undefined) inventory.compareCount(name, found, recordedMessages ?? 0);
    if (!definition || names.has(name)) {
      if (counts.messages === 0) return [];
      definition = { name: `/queue/Salvaged.${id}` };
      damage.push(`${name} has lost its name, and a salvage puts its messages in ${definition.name}`);
    }
    names.add(name);
    totals.queues++;
    totals.messages += counts.messages;
  }
  const saved: SavedCounts = [counts.messages, counts.bytes, counts.delayed, 0, priorities];
  // A schedule that is older than the queue was counted by an earlier queue of that name.
  const scheduled = inventory.scheduledFor.get(definition.name)?.filter((schedule) => id < schedule.id) ?? [];
  const scheduledBytes = scheduled.reduce((sum, { bytes }) => sum + bytes, 0);
  if (scheduled.length > 0) saved.push(scheduled.length, scheduledBytes);
  return [
    [KeyPrefix.queues + encodeNumber(id), json(definition)],
    [KeyPrefix.counts + encodeNumber(id), json(saved)],
  ];
}
