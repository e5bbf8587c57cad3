import Denque from 'denque';
import type { DestinationEntry } from '../../config/settings.ts';
import { KeyPrefix, RESTORED_SUFFIX } from '../../journal/keys.ts';
import type { Address } from '../../names/address.ts';
import { Policies } from '../../policy/policies.ts';
import type { Uses } from '../context.ts';
import { UnkeptMessages } from './unkept-messages.ts';

export const POSITIONS_SUFFIX = 'positions';
const MOST_REMEMBERED = { starts: 1000, configs: 16 };
// A message's id is the start of the broker, the sender's connection, and the message's number.
const ID = /^(\w+)-(\w+)-(\d{1,15})$/;
// In a position, this stands where a message's id has the connection.
const NO_CONNECTION = '_';

/** Each list has the oldest first, and `from` is the first number that was given out under it. */
interface Saved {
  starts: [bootId: string, from: number][];
  /** What the config has said of history. */
  configs: [entries: DestinationEntry[], from: number][];
  forgottenThrough: number;
  /** Whether every history has been looked at under the newest config. */
  isConfigApplied: boolean;
  /** Whether any history has had messages only in memory since the last start. */
  hasUnstored?: boolean;
}

/**
 * What ids mean as places in history. Messages are numbered by the journal, so numbers rise across restarts. After a
 * crash the numbers that were never written are used again, which is why an id also names its start.
 */
export class Positions {
  private saved: Saved = { starts: [], configs: [], forgottenThrough: 0, isConfigApplied: true };
  /** For each of the saved configs. */
  private policies: Policies[] = [];
  /** The numbers of the messages that are in a history and not yet visible. */
  private readonly invisible = new Denque<number>();
  private readonly unkept = new UnkeptMessages();
  /** The highest number that a subscriber may have. */
  private highestVisible = 0;
  private hasChanged = false;

  constructor(
    private readonly context: Uses<'journal' | 'commit'>,
    private readonly bootId: string,
  ) {}

  /** Histories that have been forgotten had no message after this one. */
  get forgottenThrough(): number {
    return this.saved.forgottenThrough;
  }

  get isConfigApplied(): boolean {
    return this.saved.isConfigApplied;
  }

  async load(destinations: readonly DestinationEntry[]): Promise<void> {
    const { journal, commit } = this.context;
    const find = await journal.reader.lookUp([
      [KeyPrefix.state, POSITIONS_SUFFIX],
      [KeyPrefix.state, RESTORED_SUFFIX],
    ]);
    const value = find(KeyPrefix.state, POSITIONS_SUFFIX);
    const isRestored = find(KeyPrefix.state, RESTORED_SUFFIX) !== undefined;
    // The store that a backup was made of went on, and nothing is known of what it took in afterwards.
    if (value && !isRestored) this.saved = JSON.parse(value.toString()) as Saved;
    // The stop may have emptied some histories, which must then be found and forgotten.
    if (this.saved.hasUnstored || isRestored) Object.assign(this.saved, { isConfigApplied: false, hasUnstored: false });
    this.saved.starts = [...this.saved.starts.slice(1 - MOST_REMEMBERED.starts), [this.bootId, journal.startId + 1]];
    commit.run(() => {
      if (isRestored) commit.delete(KeyPrefix.state, RESTORED_SUFFIX);
      this.configure(destinations);
      this.save();
    });
  }

  /** Notes the config of a start or a reload. */
  configure(destinations: readonly DestinationEntry[]): void {
    const { saved } = this;
    const entries = destinations.flatMap(({ match, history }) => (history ? { match, history } : []));
    if (JSON.stringify(entries) !== JSON.stringify(saved.configs.at(-1)?.[0])) {
      saved.configs = [...saved.configs.slice(1 - MOST_REMEMBERED.configs), [entries, this.context.journal.nextId()]];
      saved.isConfigApplied = false;
      this.save();
    }
    this.policies = saved.configs.map(([destinations]) => Policies.of(destinations));
  }

  markConfigApplied(): void {
    this.saved.isConfigApplied = true;
    this.save();
  }

  noteUnstored(): void {
    this.hasChanged ||= !this.saved.hasUnstored;
    this.saved.hasUnstored = true;
  }

  forget(through: number): void {
    if (through <= this.saved.forgottenThrough) return;
    this.saved.forgottenThrough = through;
    this.hasChanged = true;
  }

  /** Call this before each write. */
  saveChanges(): void {
    if (this.hasChanged) this.save();
  }

  /** Every message in a history up to this number is visible, and none after it. */
  current(): number {
    const invisible = this.invisible.peekFront();
    if (invisible !== undefined) return invisible - 1;
    this.highestVisible = this.context.journal.nextId();
    return this.highestVisible;
  }

  /** A position has the form of a message's id, so that either can be sent as `last-message-id`. */
  format(number: number): string {
    return `${this.bootId}-${NO_CONNECTION}-${number}`;
  }

  /** The number in a message's id or a position, unless this store did not give that out. */
  parse(id: string): number | undefined {
    const [, bootId, connection, digits] = ID.exec(id) ?? [];
    const { starts } = this.saved;
    const index = starts.findLastIndex(([known]) => known === bootId);
    if (index < 0) return undefined;
    const last = (starts[index + 1]?.[1] ?? this.context.journal.nextId()) - 1;
    if (Number(digits) <= last) return Number(digits);
    // A position may be past the last write before a crash. A message that is past it was not stored.
    return connection === NO_CONNECTION && index + 1 < starts.length ? last : undefined;
  }

  /** For a message that goes into a history, at its commit. */
  noteInvisible(number: number): void {
    this.invisible.push(number);
  }

  noteKeptVisible(number: number): void {
    this.invisible.shift();
    this.highestVisible = Math.max(this.highestVisible, number);
  }

  /** A message that becomes visible out of the order of numbers is noted under a new one, so that no id passes over it. */
  noteUnkeptVisible(topic: Address, number: number): void {
    const isInOrder = number > this.highestVisible && number < (this.invisible.peekFront() ?? Infinity);
    this.highestVisible = isInOrder ? number : this.context.journal.nextId();
    this.unkept.note(topic, this.highestVisible);
  }

  /** Whether every message after `after` to a topic or pattern went into a history. */
  wereAllKept(address: Address, after: number): boolean {
    const { configs } = this.saved;
    const first = configs.findLastIndex(([, from]) => from <= after);
    if (first >= 0 && this.policies.slice(first).every((policies) => policies.keepsHistoryOfAll(address))) return true;
    return after > this.context.journal.startId && this.unkept.newest(address) <= after;
  }

  /** How far a history may have lost messages, given the newest that it kept only in memory, or 0 if it has not. */
  lostInMemory(newestInMemory: number): number {
    const { startId, crashedAtId } = this.context.journal;
    if (newestInMemory === 0 || newestInMemory > startId) return 0;
    if (newestInMemory > crashedAtId) return newestInMemory;
    // Newer ones may have come before the crash.
    return this.saved.starts.find(([, from]) => from > newestInMemory)?.[1] as number;
  }

  private save(): void {
    const { commit } = this.context;
    this.hasChanged = false;
    commit.run(() => commit.put(KeyPrefix.state, POSITIONS_SUFFIX, Buffer.from(JSON.stringify(this.saved))));
  }
}
