import { encodeNumber, KeyPrefix, type SplitKey } from '../../journal/keys.ts';
import type { Lookup, Reader } from '../../journal/reader.ts';
import type { Address } from '../../names/address.ts';
import { parseAddress } from '../../names/address.ts';
import { coalesce } from '../../runtime/concurrency.ts';
import { PackedQueues } from '../queues/packed-queues.ts';
import type { QueueContext } from '../queues/queue.ts';
import { QueueCounts } from '../queues/queue-counts.ts';
import { MemoryHistory } from './memory-history.ts';
import type { Positions } from './positions.ts';
import type { HistoryLine, TopicHistoryParts } from './topic-history.ts';
import { TopicHistory } from './topic-history.ts';

/**
 * Every topic that has a history. Each is a line among packed queues, and has an object only while it is in use.
 * A record of its name lets a timer find it by its id.
 */
export class HistoryIndex {
  readonly inMemory: MemoryHistory;
  private readonly packed: PackedQueues<HistoryLine>;
  private readonly open = new Map<string, TopicHistory>();
  /** The names of the open ones whose lines are out of date. */
  private readonly changed = new Set<string>();
  private readonly queueContext: QueueContext;
  private readonly historyParts: TopicHistoryParts;
  private readonly packSoon: () => void;

  /** `onEmptied` is called with a history whose last message was dropped because memory was short. */
  constructor(
    private readonly context: QueueContext['core'],
    private readonly positions: Pick<Positions, 'lostInMemory' | 'forgottenThrough' | 'forget'>,
    onEmptied: (history: TopicHistory) => void,
  ) {
    const { journal, commit, memory, clock } = context;
    this.packed = new PackedQueues(KeyPrefix.histories, journal, commit, memory.history, countsIn);
    this.inMemory = new MemoryHistory(memory, (topic, number) => {
      const history = this.find(topic) as TopicHistory;
      history.lose(number);
      if (history.messages === 0) onEmptied(history);
    });
    this.historyParts = { inMemory: this.inMemory, lookUp: batchedLookUp(journal.reader) };
    this.packSoon = coalesce(clock.nextTurn.bind(clock), () => this.pack());
    this.queueContext = {
      core: context,
      countsChanged: ({ name }) => {
        this.changed.add(name);
        this.packSoon();
      },
      // No copy in a history counts towards a quota, and one that has expired is passed over when it is read.
      countDeadLetter: () => {},
      expire: () => {},
    };
  }

  /** Of what is stored. */
  get totals(): { readonly queues: number; readonly messages: number; readonly bytes: number } {
    this.pack();
    return this.packed.totals;
  }

  /** What the lines take. */
  get memoryBytes(): number {
    return this.context.memory.history.bytes - this.inMemory.memoryBytes;
  }

  load(): Promise<void> {
    return this.packed.load();
  }

  /** Call this before each write. */
  save(): void {
    this.pack();
    this.packed.save();
  }

  /** The result may be packed at the next `await`, unless its queue is held. */
  find(topic: Address): TopicHistory | undefined {
    const known = this.open.get(topic.full);
    if (known) return known;
    const line = this.packed.get(topic.full);
    return line && this.unpack(topic, line);
  }

  /** In the open commit, for a topic whose first message has this number. */
  create(topic: Address, number: number): TopicHistory {
    const { commit, now } = this.context;
    const line: HistoryLine = [topic.full, number, 0, 0, 0, now()];
    const history = this.unpack(topic, line);
    // It may have had an earlier history.
    history.lose(this.positions.forgottenThrough);
    this.packed.add(line);
    commit.add(KeyPrefix.historyNames, encodeNumber(number), Buffer.from(topic.full), 'log');
    return history;
  }

  /** In the open commit. Lines are saved only when there is a write, so this makes sure of one. */
  writeSoon({ queue: { name, id } }: TopicHistory): void {
    this.context.commit.put(KeyPrefix.historyNames, encodeNumber(id), Buffer.from(name));
  }

  /** In the open commit, for one that is empty. */
  forget({ queue: { name, id }, newest, lostThrough }: TopicHistory): void {
    this.open.delete(name);
    this.changed.delete(name);
    this.packed.take(name);
    this.context.commit.delete(KeyPrefix.historyNames, encodeNumber(id));
    this.positions.forget(Math.max(newest, lostThrough));
  }

  /** The topics whose names begin with `start`. They may come and go meanwhile, and none is given twice. */
  *topicsStartingWith(start: string): Generator<Address> {
    for (const [name] of this.packed.startingWith(start)) yield parseAddress(name);
  }

  storedCounts(): Iterable<{ name: string; counts: QueueCounts }> {
    this.pack();
    return this.packed.countsStartingWith('');
  }

  /** For a reload. */
  applyPolicies(): void {
    for (const { queue } of this.open.values()) queue.policy = this.context.policies.for(queue.address);
  }

  private unpack(topic: Address, line: HistoryLine): TopicHistory {
    const history = new TopicHistory(topic, line, this.queueContext, this.historyParts);
    const lost = this.positions.lostInMemory(history.newestInMemory);
    if (lost > 0) {
      history.lostThrough = Math.max(history.lostThrough, lost);
      history.newestInMemory = 0;
    }
    this.open.set(topic.full, history);
    this.packSoon();
    return history;
  }

  private pack(): void {
    for (const name of this.changed) this.packed.replace((this.open.get(name) as TopicHistory).line);
    this.changed.clear();
    for (const [name, { queue }] of this.open) if (queue.isAtRest) this.open.delete(name);
  }
}

/** Reads in one go all the keys that are asked for before the next `await`. */
function batchedLookUp(reader: Pick<Reader, 'lookUp'>): TopicHistoryParts['lookUp'] {
  const keys: SplitKey[] = [];
  let reading: Promise<Lookup>;
  return (prefix, suffix) => {
    if (keys.push([prefix, suffix]) === 1) reading = Promise.resolve().then(() => reader.lookUp(keys.splice(0)));
    return reading;
  };
}

function countsIn([, , messages, bytes]: HistoryLine): QueueCounts {
  return new QueueCounts(messages, bytes);
}
