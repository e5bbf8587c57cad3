import { hash } from 'node:crypto';
import { NO_BYTES } from '../frames/frame.ts';
import type { Journal } from '../journal/journal.ts';
import { NUMBER_BYTES, SHELF_BYTES, Shelf } from '../journal/keys.ts';
import type { Pool } from '../runtime/memory.ts';
import type { Message } from './message.ts';
import { userIn } from './queue/definition.ts';
import type { Queue } from './queue/queue.ts';

const USER_SLOT_BYTES = 16;
const USER_BYTES = 350;
const PAGE = { count: 4096, bytes: 1 << 20 };

export type SavedUsage = [schedules: number, deadLetterBytes: number];

/** What one user has in the store, as far as quotas count it. */
export class UserUsage {
  readonly durables = new Set<Queue>();
  /** Scheduled messages that are not finished. */
  schedules = 0;
  /** What those of its durable subscriptions hold that have `storedBytes`. */
  heldBytes = 0;
  deadLetterBytes = 0;
  /** The `storedBytes` of the subscription that was last added to. */
  mostBytes = Infinity;

  constructor(readonly slot: string) {}

  get storedBytes(): number {
    return this.heldBytes + this.deadLetterBytes;
  }
}

/** Counts, for the quotas, what each user has that outlasts their connections. */
export class Usage {
  private readonly bySlot = new Map<string, UserUsage>();
  private readonly changed = new Set<UserUsage>();

  constructor(
    private readonly journal: Journal,
    private readonly memory: Pool,
    private readonly onOverQuota: (usage: UserUsage) => void,
  ) {}

  async load(): Promise<void> {
    for await (const take of this.journal.reader.pages(Shelf.usage, PAGE)) {
      for (const [slot, value] of take().entries) {
        const usage = this.open(slot);
        [usage.schedules, usage.deadLetterBytes] = JSON.parse(value.toString()) as SavedUsage;
      }
    }
  }

  /** Call this before each write. */
  save(): void {
    for (const usage of this.changed) {
      const saved: SavedUsage = [usage.schedules, usage.deadLetterBytes];
      if (saved.some(Boolean)) this.journal.put(Shelf.usage, usage.slot, Buffer.from(JSON.stringify(saved)));
      else this.journal.delete(Shelf.usage, usage.slot);
      this.changed.delete(usage);
      this.forgetIfUnused(usage);
    }
  }

  of(user: string | undefined): UserUsage | undefined {
    return this.bySlot.get(userSlot(user));
  }

  /** Does nothing for another kind of queue. */
  addDurable(queue: Queue): void {
    const { durable } = queue.definition;
    if (!durable) return;
    const usage = this.open(userSlot(durable.user));
    usage.durables.add(queue);
    const { storedBytes } = durable;
    if (storedBytes === undefined) return;
    usage.heldBytes += queue.tally.bytes;
    queue.meter = (bytes) => {
      usage.heldBytes += bytes;
      if (bytes < 0) return;
      usage.mostBytes = storedBytes;
      if (usage.storedBytes > storedBytes) this.onOverQuota(usage);
    };
  }

  removeDurable(queue: Queue): void {
    const { durable } = queue.definition;
    const usage = durable && this.of(durable.user);
    if (!usage?.durables.delete(queue)) return;
    if (queue.meter) usage.heldBytes -= queue.tally.bytes;
    queue.meter = undefined;
    this.forgetIfUnused(usage);
  }

  /** `key` is the dead letter's own. An index of them by user and age lets the oldest be found. */
  countDeadLetter(key: string, letter: Message, sign: 1 | -1): void {
    const usage = this.open(userSlot(userIn(letter.origin)));
    usage.deadLetterBytes += sign * letter.size;
    this.changed.add(usage);
    const slot = deadLetterSlot(usage.slot, key);
    if (sign > 0) this.journal.add(Shelf.usersDeadLetters, slot, NO_BYTES, 'log');
    else this.journal.delete(Shelf.usersDeadLetters, slot);
  }

  countSchedule(user: string, sign: 1 | -1): void {
    const usage = this.open(userSlot(user));
    usage.schedules += sign;
    this.changed.add(usage);
  }

  private open(slot: string): UserUsage {
    let usage = this.bySlot.get(slot);
    if (!usage) {
      usage = new UserUsage(slot);
      this.bySlot.set(slot, usage);
      this.memory.charge(USER_BYTES);
    }
    return usage;
  }

  private forgetIfUnused(usage: UserUsage): void {
    if (usage.durables.size > 0 || usage.schedules > 0 || usage.deadLetterBytes > 0 || this.changed.has(usage)) return;
    this.bySlot.delete(usage.slot);
    this.memory.charge(-USER_BYTES);
  }
}

// A name may be longer than a slot can be.
export function userSlot(user = ''): string {
  return hash('sha256', user, 'binary').slice(0, USER_SLOT_BYTES);
}

/** Sorts by user, and then by the number that ends the dead letter's key. */
export function deadLetterSlot(usersSlot: string, key: string): string {
  return usersSlot + key.slice(-NUMBER_BYTES) + key.slice(0, -NUMBER_BYTES);
}

export function deadLetterKey(slot: string): [shelf: string, slot: string] {
  const shelfAt = USER_SLOT_BYTES + NUMBER_BYTES;
  return [
    slot.slice(shelfAt, shelfAt + SHELF_BYTES),
    slot.slice(shelfAt + SHELF_BYTES) + slot.slice(USER_SLOT_BYTES, shelfAt),
  ];
}
