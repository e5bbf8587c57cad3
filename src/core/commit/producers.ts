import { hash } from 'node:crypto';
import { badHeader, detachedText, plainDigits } from '../../frames/frame.ts';
import { KeyPrefix, LARGEST_NUMBER } from '../../journal/keys.ts';
import type { Alarm } from '../../runtime/clock.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Uses } from '../context.ts';
import { type Draft, SEQUENCE_HEADER } from '../messages/draft.ts';
import type { Sender } from '../messages/sender.ts';
import type { Capacity } from '../queues/capacity.ts';
import type { RecordKind } from '../records/record-kind.ts';
import { timerEntry } from '../scheduling/timers.ts';
import type { Planner } from './planner.ts';

/** How far behind its highest number a producer's repeats can be told apart. The helper has at most 2,000 under way. */
const WINDOW = 4096;
const SUFFIX_BYTES = 16;
const LONGEST_ID = 128;
const MOST_CACHED = 10_000;
/** With a shorter `dedupWindow`, a busy producer's record would be deleted and made again all the time. */
const SHORTEST_LIFE_MS = 60_000;
/** Sends that store nothing cause no write, so their producers are saved after this long. */
const LONGEST_UNSAVED_MS = 100;

type Saved = [endsAt: number, highest: number, skipped: string];

/** Which of one producer's numbers have been taken. */
class Producer {
  /** When it may be forgotten. */
  endsAt = 0;
  highest = 0;
  /** Bit `n` is set if the number `highest - n` was skipped, as that of a refused send is. */
  private skipped = 0n;
  /** Whether it has a record, and so a timer. */
  isStored = false;

  constructor(value: Buffer | undefined) {
    if (!value) return;
    const [endsAt, highest, skipped] = JSON.parse(value.toString()) as Saved;
    this.endsAt = endsAt;
    this.highest = highest;
    this.skipped = BigInt(`0x${skipped}`);
    this.isStored = true;
  }

  /** For a number no higher than `highest`. */
  fateOf(number: number): 'taken' | 'skipped' | 'forgotten' {
    const behind = this.highest - number;
    if (behind >= WINDOW) return 'forgotten';
    return (this.skipped >> BigInt(behind)) & 1n ? 'skipped' : 'taken';
  }

  take(number: number): void {
    const step = Math.min(number - this.highest, WINDOW);
    this.highest = number;
    if (step === 1 && this.skipped === 0n) return;
    const shift = BigInt(step);
    this.skipped = BigInt.asUintN(WINDOW, (this.skipped << shift) | ((1n << shift) - 2n));
  }

  encode(): Buffer {
    return Buffer.from(JSON.stringify([this.endsAt, this.highest, this.skipped.toString(16)] satisfies Saved));
  }
}

/** The producer that a sender last named. */
interface Named {
  /** Its id, and the dot after it. */
  start: string;
  suffix: string;
}

/**
 * Tells a resend from a new send by `producer-sequence`, as Kafka does. Each producer has one small record. That is
 * saved with each write, so a crash keeps it together with the messages that it counts.
 */
export class Producers {
  private readonly cached = new Map<string, Producer>();
  private readonly changed = new Map<string, Producer>();
  private readonly named = new WeakMap<Sender, Named>();
  private alarm: Alarm | undefined;

  constructor(
    private readonly context: Uses<'journal' | 'commit' | 'timers' | 'clock' | 'counters' | 'policies'>,
    private readonly capacity: Pick<Capacity, 'checkDisk'>,
    private readonly planner: Pick<Planner, 'admitAll'>,
  ) {
    context.timers.onValue('producer', ([, suffix], value) => this.expire(suffix, value));
  }

  /**
   * Calls `publish` for a new number, does nothing for a repeat, and refuses one that later ones have overtaken.
   * If the producer must first be read, it only gives a promise for that, and has to be called again.
   */
  publishOnce(draft: Draft, sequence: string, publish: () => void): Promise<void> | undefined {
    const { counters, policies, clock } = this.context;
    const { start, suffix } = this.nameOf(draft.sender, sequence);
    const number = plainDigits(sequence, start.length);
    if (!number) throw badSequence(sequence);
    const producer = this.cached.get(suffix);
    if (!producer) return this.read(suffix);
    if (number <= producer.highest) {
      const fate = producer.fateOf(number);
      if (fate !== 'taken') throw this.whyRefused(draft, fate);
      counters.drop('duplicate', draft.addresses.length);
      return undefined;
    }
    if (producer.highest === 0) this.capacity.checkDisk(0);
    publish();
    producer.take(number);
    let lifeMs = SHORTEST_LIFE_MS;
    for (const address of draft.addresses) lifeMs = Math.max(lifeMs, policies.for(address).dedupWindow);
    producer.endsAt = Math.max(producer.endsAt, Math.min(clock.now() + lifeMs, LARGEST_NUMBER));
    this.changed.set(suffix, producer);
    this.alarm ??= clock.after(LONGEST_UNSAVED_MS, () => this.saveUnasked());
    return undefined;
  }

  /** Call this before each write. */
  save(): void {
    if (this.changed.size === 0) return;
    const { commit, timers } = this.context;
    for (const [suffix, producer] of this.changed) {
      commit.put(KeyPrefix.producers, suffix, producer.encode());
      if (!producer.isStored) timers.put(producer.endsAt, 'producer', KeyPrefix.producers + suffix);
      producer.isStored = true;
    }
    this.changed.clear();
  }

  stop(): void {
    this.alarm?.cancel();
  }

  private saveUnasked(): void {
    this.alarm = undefined;
    this.context.commit.run(() => this.save());
  }

  private nameOf(sender: Sender, sequence: string): Named {
    const last = this.named.get(sender);
    const length = sequence.lastIndexOf('.') + 1;
    if (last?.start.length === length && sequence.startsWith(last.start)) return last;
    if (length < 2 || length > LONGEST_ID + 1) throw badSequence(sequence);
    const start = detachedText(sequence.slice(0, length));
    // Anonymous clients share one scope, since a resend comes on another connection.
    const suffix = hash('sha256', JSON.stringify([sender.user, start]), 'binary').slice(0, SUFFIX_BYTES);
    const named = { start, suffix };
    this.named.set(sender, named);
    return named;
  }

  private async read(suffix: string): Promise<void> {
    const find = await this.context.journal.reader.lookUp([[KeyPrefix.producers, suffix]]);
    if (this.cached.has(suffix)) return;
    if (this.cached.size >= MOST_CACHED) {
      const oldest = this.cached.keys().next().value as string;
      if (this.changed.has(oldest)) this.context.commit.run(() => this.save());
      this.cached.delete(oldest);
    }
    this.cached.set(suffix, new Producer(find(KeyPrefix.producers, suffix)));
  }

  private whyRefused(draft: Draft, fate: 'skipped' | 'forgotten'): StompError {
    if (fate === 'forgotten') {
      const message = `This producer has since sent ${WINDOW} or more, so the broker cannot tell whether it has this message. Keep fewer unconfirmed.`;
      return new StompError('sequence-too-old', message);
    }
    // If what refused it the first time still holds, that is the more useful answer.
    this.planner.admitAll([draft], []);
    const message =
      'This message was refused before, and later ones were taken. Send it as a new one, if it may follow them.';
    return new StompError('out-of-sequence', message);
  }

  /** A producer has one timer, which is set again if it has sent since. */
  private expire(suffix: string, value: Buffer): void {
    const { commit, timers, clock } = this.context;
    const { endsAt } = this.cached.get(suffix) ?? new Producer(value);
    if (endsAt > clock.now()) {
      timers.put(endsAt, 'producer', KeyPrefix.producers + suffix);
      return;
    }
    commit.delete(KeyPrefix.producers, suffix);
    this.cached.delete(suffix);
    this.changed.delete(suffix);
  }
}

export const PRODUCER_RECORDS: RecordKind = {
  prefix: KeyPrefix.producers,
  plural: "producers' sequence numbers",
  startCheck: () => ({ read: (key, value) => [[key, value], timerEntry(new Producer(value).endsAt, 'producer', key)] }),
};

function badSequence(sequence: string): StompError {
  return badHeader(SEQUENCE_HEADER, sequence, `an id of up to ${LONGEST_ID} characters, a dot, and a number from 1`);
}
