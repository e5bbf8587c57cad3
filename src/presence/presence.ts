import type { DestinationPolicy } from '../config/settings.ts';
import { type Address, isPresence, watchedTopicOf } from '../names/address.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { GracePeriods } from './grace-periods.ts';
import { type Attendee, Members } from './members.ts';
import { PresenceMessage } from './presence-message.ts';
import { type Watcher, Watchers } from './watchers.ts';

const GATHER_MS = 250;
// Each as if it were its topic's only one.
const BYTES_PER = { member: 700, watcher: 1800 };

export interface PresenceContext {
  /** Makes the ids of messages differ from start to start. */
  readonly bootId: string;
  readonly clock: Clock;
  readonly gracePeriods: GracePeriods;
  policyOf(topic: Address): Pick<DestinationPolicy, 'presence' | 'presenceGrace'>;
}

/** A topic with presence, for as long as someone is in it or watches it. */
interface PresenceTopic {
  readonly address: Address;
  readonly members: Members;
  watchers: Watchers | undefined;
}

/**
 * Who subscribes to the topics that have `presence`, and who watches that. It stores nothing, and it knows a member only
 * by a name or an id, so a member's connection need not be in this process.
 */
export class Presence {
  private readonly topics = new Map<string, PresenceTopic>();
  /** Those whose watchers get a report when the alarm rings. */
  private changed = new Set<PresenceTopic>();
  private alarm: Alarm | undefined = undefined;
  private lastNumber = 0;
  private isStopped = false;

  constructor(private readonly context: PresenceContext) {}

  /** Whether a subscription to this name makes its user a member. */
  isTracked(address: Address): boolean {
    return address.prefix === '/topic/' && !address.isPattern && this.context.policyOf(address).presence !== 'off';
  }

  /** Why one of these names cannot be watched, if that is so. */
  whyUnwatchable(addresses: readonly Address[]): StompError | undefined {
    const name = addresses.find((address) => isPresence(address) && !this.isTracked(watchedTopicOf(address)));
    if (!name) return undefined;
    const message = `${quote(name.full)} cannot be watched, since its topic has no presence. Set presence to names or count in the policy for ${quote(watchedTopicOf(name).full)}.`;
    return new StompError('bad-destination', message);
  }

  /** What a subscription to these names takes here. Whoever subscribes is charged for it. */
  memoryBytesOf(addresses: readonly Address[]): number {
    let bytes = 0;
    for (const address of addresses) {
      if (isPresence(address)) bytes += BYTES_PER.watcher + address.memoryBytes;
      else if (this.isTracked(address)) bytes += BYTES_PER.member;
    }
    return bytes;
  }

  /** Counts one subscription to a topic. Each needs its own `leave`. */
  join(topic: Address, attendee: Attendee): void {
    this.open(topic).members.add(attendee);
  }

  leave(topic: Address, attendee: Attendee): void {
    const keptBytes = BYTES_PER.member + topic.memoryBytes + 2 * (attendee.user?.length ?? 0);
    this.open(topic).members.delete(attendee, this.context.policyOf(topic).presenceGrace, keptBytes);
  }

  /** `name` is `/presence/X`. Gives about the length of the snapshot that the watcher will get. */
  watch(name: Address, watcher: Watcher): number {
    const topic = this.open(watchedTopicOf(name));
    topic.watchers ??= this.newWatchers(name, topic.members);
    topic.watchers.add(watcher);
    // Otherwise it waits for the report that is due, so that a crowd that arrives together shares one snapshot.
    if (!this.changed.has(topic)) this.report(topic);
    return topic.watchers?.hasLists ? topic.members.namesLength : 0;
  }

  unwatch(name: Address, watcher: Watcher): void {
    const topic = this.topics.get(watchedTopicOf(name).full);
    if (!topic?.watchers) return;
    topic.watchers.delete(watcher);
    if (topic.watchers.size > 0) return;
    topic.watchers = undefined;
    this.changed.delete(topic);
    this.forgetIfUnused(topic);
  }

  /** For a reload, which may have changed whether names are shown. */
  applyPolicies(): void {
    for (const topic of this.topics.values()) this.reportSoon(topic);
  }

  /** Leaves no timer running. */
  stop(): void {
    this.isStopped = true;
    this.alarm?.cancel();
  }

  private open(address: Address): PresenceTopic {
    const known = this.topics.get(address.full);
    if (known) return known;
    const members = new Members(this.context.gracePeriods, (user, hasJoined) => {
      if (user !== undefined) topic.watchers?.noteChange(user, hasJoined);
      this.reportSoon(topic);
      this.forgetIfUnused(topic);
    });
    const topic: PresenceTopic = { address, members, watchers: undefined };
    this.topics.set(address.full, topic);
    return topic;
  }

  private forgetIfUnused({ address, members, watchers }: PresenceTopic): void {
    if (!watchers && members.count === 0) this.topics.delete(address.full);
  }

  private newWatchers(address: Address, members: Members): Watchers {
    const { bootId, clock } = this.context;
    return new Watchers(members, (report, isSnapshot) => {
      const number = ++this.lastNumber;
      // It has another form than a topic's ids, so `last-message-id` cannot take it for a position in history.
      const id = `presence.${bootId}.${number}`;
      const message = new PresenceMessage(id, address.full, report, isSnapshot, clock.now());
      return { address, message, number, isKept: false, senderId: undefined };
    });
  }

  private reportSoon(topic: PresenceTopic): void {
    if (!topic.watchers || this.isStopped) return;
    this.changed.add(topic);
    this.alarm ??= this.context.clock.after(GATHER_MS, () => {
      const due = this.changed;
      this.changed = new Set();
      this.alarm = undefined;
      for (const one of due) this.report(one);
    });
  }

  private report({ address, watchers }: PresenceTopic): void {
    watchers?.report(this.context.policyOf(address).presence === 'names');
  }
}
