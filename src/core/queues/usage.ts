import { hash } from 'node:crypto';
import { NO_BYTES } from '../../frames/frame.ts';
import { KeyPrefix, NUMBER_BYTES, PREFIX_BYTES, type SplitKey } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import type { Pool } from '../../runtime/memory.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import type { Message } from '../messages/message.ts';
import {
  DERIVED_PLURAL,
  derivedKind,
  type FoundUsage,
  type Inventory,
  type RecordKind,
} from '../records/record-kind.ts';
import { userIn } from './definition.ts';
import type { Queue } from './queue.ts';
import type { BindingCost } from './topic-bindings.ts';

const USER_SUFFIX_BYTES = 16;
const USER_BYTES = 350;
const PAGE = { count: 4096, bytes: 1 << 20 };

type SavedUsage = [schedules: number, deadLetterBytes: number];

/** What one user has in the store, as far as quotas count it. */
export class UserUsage {
  readonly durables = new Set<Queue>();
  /** The `BindingCost` of all those together. */
  bindingBytes = 0;
  searches = 0;
  /** Scheduled messages that are not finished. */
  schedules = 0;
  /** Those that its prepared transactions would add. They are not saved, since a start counts them again. */
  preparedSchedules = 0;
  /** The bytes in its durable subscriptions, counting only those that were made under a `storedBytes` quota. */
  heldBytes = 0;
  deadLetterBytes = 0;
  /** The `storedBytes` of the subscription that was last added to. */
  mostBytes = Infinity;

  constructor(readonly suffix: string) {}

  get storedBytes(): number {
    return this.heldBytes + this.deadLetterBytes;
  }
}

/** Counts, for the quotas, what each user has that outlasts their connections. */
export class Usage {
  private readonly bySuffix = new Map<string, UserUsage>();
  private readonly changed = new Set<UserUsage>();

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly memory: Pool,
    private readonly onOverQuota: (usage: UserUsage) => void,
  ) {}

  async load(): Promise<void> {
    for await (const take of this.journal.reader.pages(KeyPrefix.usage, PAGE)) {
      for (const [suffix, value] of take().entries) {
        const usage = this.open(suffix);
        [usage.schedules, usage.deadLetterBytes] = JSON.parse(value.toString()) as SavedUsage;
      }
    }
  }

  /** Call this before each write. */
  save(): void {
    for (const usage of this.changed) {
      if (usage.schedules || usage.deadLetterBytes) this.commit.put(KeyPrefix.usage, usage.suffix, encode(usage));
      else this.commit.delete(KeyPrefix.usage, usage.suffix);
      this.changed.delete(usage);
      this.forgetIfUnused(usage);
    }
  }

  of(user: string | undefined): UserUsage | undefined {
    return this.bySuffix.get(userSuffix(user));
  }

  /** Does nothing for another kind of queue. */
  addDurable(queue: Queue, cost: BindingCost): void {
    const { durable } = queue.definition;
    if (!durable) return;
    const usage = this.open(userSuffix(durable.user));
    usage.durables.add(queue);
    usage.bindingBytes += cost.memoryBytes;
    usage.searches += cost.searches;
    const { storedBytes } = durable;
    if (storedBytes === undefined) return;
    usage.heldBytes += queue.counts.bytes;
    queue.meter = (bytes) => {
      usage.heldBytes += bytes;
      if (bytes < 0) return;
      usage.mostBytes = storedBytes;
      if (usage.storedBytes > storedBytes) this.onOverQuota(usage);
    };
  }

  /** `cost` is the one that it was added with. */
  removeDurable(queue: Queue, cost: BindingCost): void {
    const { durable } = queue.definition;
    const usage = durable && this.of(durable.user);
    if (!usage?.durables.delete(queue)) return;
    usage.bindingBytes -= cost.memoryBytes;
    usage.searches -= cost.searches;
    if (queue.meter) usage.heldBytes -= queue.counts.bytes;
    queue.meter = undefined;
    this.forgetIfUnused(usage);
  }

  /** `key` is the dead letter's own. An index of them by user and age lets the oldest be found. */
  countDeadLetter(key: string, letter: Message, sign: 1 | -1): void {
    const usage = this.open(userSuffix(userIn(letter.origin)));
    usage.deadLetterBytes += sign * letter.storedBytes;
    this.changed.add(usage);
    const suffix = deadLetterSuffix(usage.suffix, key);
    if (sign > 0) this.commit.add(KeyPrefix.usersDeadLetters, suffix, NO_BYTES, 'log');
    else this.commit.delete(KeyPrefix.usersDeadLetters, suffix);
  }

  countSchedule(user: string, sign: 1 | -1): void {
    const usage = this.open(userSuffix(user));
    usage.schedules += sign;
    this.changed.add(usage);
  }

  reserveSchedules(user: string | undefined, count: number): void {
    const usage = this.open(userSuffix(user));
    usage.preparedSchedules += count;
    this.forgetIfUnused(usage);
  }

  private open(suffix: string): UserUsage {
    let usage = this.bySuffix.get(suffix);
    if (!usage) {
      usage = new UserUsage(suffix);
      this.bySuffix.set(suffix, usage);
      this.memory.charge(USER_BYTES);
    }
    return usage;
  }

  private forgetIfUnused(usage: UserUsage): void {
    const hasSchedules = usage.schedules > 0 || usage.preparedSchedules > 0;
    if (usage.durables.size > 0 || hasSchedules || usage.deadLetterBytes > 0 || this.changed.has(usage)) return;
    this.bySuffix.delete(usage.suffix);
    this.memory.charge(-USER_BYTES);
  }
}

/** A salvage counts each user's schedules and dead letters again. */
export const USAGE_RECORDS: RecordKind = {
  prefix: KeyPrefix.usage,
  plural: DERIVED_PLURAL,
  startCheck: (inventory) => ({
    read: () => [],
    *finish() {
      yield Array.from(inventory.usage, ([suffix, usage]): Entry => [KeyPrefix.usage + suffix, encode(usage)]);
    },
  }),
};

export const USERS_DEAD_LETTER_RECORDS = derivedKind(KeyPrefix.usersDeadLetters);

/** What `Usage.countDeadLetter` does, for a salvage. Gives the dead letter's entry in the index. */
export function recountDeadLetter(inventory: Inventory, key: string, letter: Message): Entry {
  const suffix = userSuffix(userIn(letter.origin));
  inventory.usageOf(suffix).deadLetterBytes += letter.storedBytes;
  return [KeyPrefix.usersDeadLetters + deadLetterSuffix(suffix, key), NO_BYTES];
}

function encode({ schedules, deadLetterBytes }: FoundUsage): Buffer {
  return Buffer.from(JSON.stringify([schedules, deadLetterBytes] satisfies SavedUsage));
}

// A user's name is hashed, since it may be too long for a key.
export function userSuffix(user = ''): string {
  return hash('sha256', user, 'binary').slice(0, USER_SUFFIX_BYTES);
}

/** Sorts by user, and then by the number that ends the dead letter's key. */
function deadLetterSuffix(usersSuffix: string, key: string): string {
  return usersSuffix + key.slice(-NUMBER_BYTES) + key.slice(0, -NUMBER_BYTES);
}

export function deadLetterKey(suffix: string): SplitKey {
  const prefixAt = USER_SUFFIX_BYTES + NUMBER_BYTES;
  return [
    suffix.slice(prefixAt, prefixAt + PREFIX_BYTES),
    suffix.slice(prefixAt + PREFIX_BYTES) + suffix.slice(USER_SUFFIX_BYTES, prefixAt),
  ];
}
