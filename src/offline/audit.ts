import { holderSuffix } from '../core/messages/bodies.ts';
import { Message } from '../core/messages/message.ts';
import type { SavedCounts } from '../core/queues/catalog.ts';
import type { Definition } from '../core/queues/definition.ts';
import { userIn } from '../core/queues/definition.ts';
import { decodePage, queuesIn } from '../core/queues/packed-queues.ts';
import { QueueCounts } from '../core/queues/queue-counts.ts';
import type { SavedUsage } from '../core/queues/usage.ts';
import { deadLetterSuffix, userSuffix } from '../core/queues/usage.ts';
import { COUNT_SUFFIX, readSaved } from '../core/scheduling/schedules.ts';
import { type TimerKind, timerSuffix } from '../core/scheduling/timers.ts';
import { NO_BYTES } from '../frames/frame.ts';
import { decodeNumber, encodeNumber, KeyPrefix, PREFIX_BYTES } from '../journal/keys.ts';
import type { Entry, Write } from '../journal/store.ts';
import { parseAddress } from '../names/address.ts';
import { append } from '../runtime/append.ts';

const MESSAGES = KeyPrefix.messagesOf(0).charAt(0);
const QUEUES_AT_ONCE = 4096;
const KINDS: Record<string, string> = {
  [KeyPrefix.bodies]: 'large bodies',
  [KeyPrefix.schedules]: 'scheduled messages',
  [KeyPrefix.idempotencyKeys]: 'idempotency keys',
  [KeyPrefix.queues]: 'queue names',
  [KeyPrefix.packedNames]: 'queue names',
};

/** What has been found of one queue. */
class Stock {
  definition: Definition | undefined;
  readonly counts = new QueueCounts();
  readonly priorities: number[] = [];
  /** How many messages its saved counts has. */
  recorded: number | undefined;
  unreadable = 0;
}

/**
 * Checks a store's records against each other, and gives those of a store that is whole again. Messages, bodies,
 * schedules, idempotency keys and definitions are kept. Counts, timers and holders follow from them, and are made anew.
 */
export class Audit {
  readonly totals = { queues: 0, messages: 0, scheduled: 0 };
  /** Complete once `mend` has ended. */
  readonly damage: string[] = [];
  highestId = 0;
  private readonly stocks = new Map<number, Stock>();
  /** Whether a message has each. */
  private readonly bodies = new Map<number, boolean>();
  private readonly unreadable = new Map<string, number>();
  private recordedSchedules = 0;
  /** By a queue's name, the id and the size of each scheduled message that it may count. */
  private readonly scheduled = new Map<string, [id: number, bytes: number][]>();
  private readonly usage = new Map<string, SavedUsage>();

  /** `pages` are in key order, and a record with no value is damaged. */
  async *mend(pages: AsyncIterable<Write[]>): AsyncGenerator<Entry[]> {
    for await (const records of pages) {
      yield records.flatMap(([key, value]) => (value ? this.take(key, value) : this.lose(key)));
    }
    const names = new Set<string>();
    const newestFirst = [...this.stocks].sort(([a], [b]) => b - a);
    for (let at = 0; at < newestFirst.length; at += QUEUES_AT_ONCE) {
      yield newestFirst.slice(at, at + QUEUES_AT_ONCE).flatMap(([id, stock]) => this.closeStock(id, stock, names));
    }
    yield Array.from(
      this.usage,
      ([suffix, saved]): Entry => [KeyPrefix.usage + suffix, Buffer.from(JSON.stringify(saved))],
    );
    yield [...this.bodies].flatMap(([id, isUsed]) =>
      isUsed ? [] : [timer(0, 'body', KeyPrefix.bodies + encodeNumber(id))],
    );

    const { scheduled } = this.totals;
    if (scheduled > 0) yield [[KeyPrefix.state + COUNT_SUFFIX, Buffer.from(String(scheduled))]];
    this.compare('the schedule', scheduled, this.recordedSchedules);
    for (const [kind, count] of this.unreadable) this.damage.push(`${count} of the ${kind} cannot be read`);
  }

  private take(key: string, value: Buffer): Entry[] {
    if (key.startsWith(MESSAGES)) return this.takeMessage(key, new Message(value));
    switch (key.slice(0, PREFIX_BYTES)) {
      case KeyPrefix.bodies:
        this.bodies.set(this.idAt(key), false);
        return [[key, value]];
      case KeyPrefix.schedules:
        return this.takeSchedule(key, value);
      case KeyPrefix.idempotencyKeys:
        return [[key, value], timer(Number(value), 'idempotencyKey', key)];
      case KeyPrefix.queues:
        this.stockOf(this.idAt(key)).definition = JSON.parse(value.toString()) as Definition;
        return [];
      case KeyPrefix.packedNames:
        this.stockOf(this.idAt(key)).definition = { name: value.toString() };
        return [];
      case KeyPrefix.packedQueues:
        this.idAt(key);
        for (const [name, id, messages, , , , , , idleSince] of queuesIn(decodePage(value))) {
          Object.assign(this.stockOf(id), {
            definition: { name, idleSince: idleSince || undefined },
            recorded: messages,
          });
        }
        return [];
      case KeyPrefix.counts:
        [this.stockOf(this.idAt(key)).recorded] = JSON.parse(value.toString()) as SavedCounts;
        return [];
      default:
        if (key === KeyPrefix.state + COUNT_SUFFIX) this.recordedSchedules = Number(value);
        return [];
    }
  }

  private takeSchedule(key: string, value: Buffer): Entry[] {
    const id = this.idAt(key);
    const { turn, counted, owner } = readSaved(value);
    this.totals.scheduled++;
    for (const name of counted?.in ?? [])
      this.scheduled.set(name, append(this.scheduled.get(name), [id, counted?.bytes ?? 0]));
    if (owner !== undefined) this.usageOf(userSuffix(owner))[0]++;
    return [[key, value], timer(turn.dueAt, 'schedule', key, Buffer.from(String(value.length)))];
  }

  private takeMessage(key: string, message: Message): Entry[] {
    if (!message.isPersistent) return [];
    const { bodyId, expires, retryAt } = message;
    const stock = this.stockOf(this.idAt(key, MESSAGES.length));
    const number = this.idAt(key, PREFIX_BYTES + 1);
    if (bodyId > 0 && !this.bodies.has(bodyId)) {
      stock.unreadable++;
      return [];
    }
    stock.counts.count(message, 1);
    if (!stock.priorities.includes(message.priority)) stock.priorities.push(message.priority);
    const entries: Entry[] = [[key, message.record]];
    if (bodyId > 0) this.bodies.set(bodyId, true);
    if (message.sharesBody) entries.push([KeyPrefix.holders + holderSuffix(message, number), NO_BYTES]);
    if (message.isInUsersQuota) {
      const suffix = userSuffix(userIn(message.origin));
      this.usageOf(suffix)[1] += message.size;
      entries.push([KeyPrefix.usersDeadLetters + deadLetterSuffix(suffix, key), NO_BYTES]);
    }
    if (expires > 0) entries.push(timer(expires, 'expiry', key));
    if (retryAt > 0) entries.push(timer(retryAt, 'retry', key));
    return entries;
  }

  private lose(key: string): Entry[] {
    const kind = KINDS[key.slice(0, PREFIX_BYTES)] ?? 'counts and timers';
    if (key.startsWith(MESSAGES)) this.stockOf(decodeNumber(key, MESSAGES.length)).unreadable++;
    else this.unreadable.set(kind, (this.unreadable.get(kind) ?? 0) + 1);
    return [];
  }

  private closeStock(id: number, stock: Stock, names: Set<string>): Entry[] {
    const { counts, priorities, recorded, unreadable } = stock;
    let { definition } = stock;
    const isEnding = definition && (definition.isDeleted || parseAddress(definition.name).scope === 'temporary');
    if (!isEnding) {
      const name = definition?.name ?? `the queue numbered ${id}`;
      const found = counts.messages + unreadable;
      if (unreadable > 0) this.damage.push(`${name} has ${unreadable} of its ${found} messages damaged`);
      if (definition || recorded !== undefined) this.compare(name, found, recorded ?? 0);
      if (!definition || names.has(name)) {
        if (counts.messages === 0) return [];
        definition = { name: `/queue/Salvaged.${id}` };
        this.damage.push(`${name} has lost its name, and a salvage puts its messages in ${definition.name}`);
      }
      names.add(name);
      this.totals.queues++;
      this.totals.messages += counts.messages;
    }
    const saved: SavedCounts = [counts.messages, counts.bytes, counts.delayed, 0, priorities];
    const scheduled = this.scheduled.get(definition?.name ?? '')?.filter(([scheduleId]) => id < scheduleId);
    if (scheduled?.length)
      saved.push(
        scheduled.length,
        scheduled.reduce((sum, [, bytes]) => sum + bytes, 0),
      );
    return [
      [KeyPrefix.queues + encodeNumber(id), Buffer.from(JSON.stringify(definition))],
      [KeyPrefix.counts + encodeNumber(id), Buffer.from(JSON.stringify(saved))],
    ];
  }

  private compare(name: string, found: number, recorded: number): void {
    if (found < recorded) this.damage.push(`${name} has lost ${recorded - found} of its ${recorded} messages`);
    if (found > recorded) this.damage.push(`${name} has ${found} messages and counts ${recorded}, so some may repeat`);
  }

  /** Reads an id, and keeps it from being given out again. */
  private idAt(key: string, start = PREFIX_BYTES): number {
    const id = decodeNumber(key, start);
    this.highestId = Math.max(this.highestId, id);
    return id;
  }

  private usageOf(suffix: string): SavedUsage {
    const usage = this.usage.get(suffix) ?? [0, 0];
    this.usage.set(suffix, usage);
    return usage;
  }

  private stockOf(id: number): Stock {
    const stock = this.stocks.get(id) ?? new Stock();
    this.stocks.set(id, stock);
    return stock;
  }
}

function timer(dueAt: number, kind: TimerKind, key: string, value = NO_BYTES): Entry {
  return [KeyPrefix.timers + timerSuffix(dueAt, kind, key), value];
}
