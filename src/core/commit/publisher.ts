import type { Address } from '../../names/address.ts';
import { append } from '../../runtime/collections.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Publication, Topics } from '../../topics/topics.ts';
import type { Tap, Uses } from '../context.ts';
import type { History } from '../history/history.ts';
import type { Draft } from '../messages/draft.ts';
import type { Message } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import { dispatcherOf } from '../queues/dispatcher.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { Temporaries } from '../queues/temporaries.ts';
import { copyFor } from '../queues/topic-bindings.ts';
import { keyedChangesOf } from '../scheduling/keyed-changes.ts';
import type { ScheduleSummary } from '../scheduling/schedule-record.ts';
import type { Released, Schedules } from '../scheduling/schedules.ts';
import type { Arrival } from './commit.ts';
import type { IdempotencyKeys, KnownKeys } from './idempotency.ts';
import type { Plan, Planner, Recipients, Route } from './planner.ts';

const NO_ENTRIES = [] as const;

/** What became of the drafts of one commit. */
export interface Sent {
  /** Each draft in its place, without the destinations that had its idempotency key. */
  fresh: readonly Draft[];
  /** Where those went. One that only cancels a schedule has no plan. */
  plans: readonly Plan[];
}

export interface PublisherParts {
  readonly planner: Planner;
  readonly queues: Pick<Queues, 'bindings'>;
  readonly temporaries: Pick<Temporaries, 'byName'>;
  readonly idempotencyKeys: Pick<IdempotencyKeys, 'use'>;
  readonly schedules: Pick<Schedules, 'add' | 'remove'>;
  readonly topics: Pick<Topics, 'countSubscribers' | 'fanOut' | 'fanOutAll'>;
  readonly history: Pick<History, 'isKept' | 'add' | 'noteVisible'>;
}

/** A message on its way to a topic's present subscribers. */
class TopicArrival implements Arrival, Publication<Message> {
  /** Those just before it to the same topic, which go out with it. */
  private earlier: TopicArrival[] | undefined = undefined;

  constructor(
    readonly address: Address,
    readonly message: Message,
    readonly number: number,
    readonly isKept: boolean,
    readonly senderId: string | undefined,
    private readonly parts: Pick<PublisherParts, 'topics' | 'history'>,
    private readonly taps: ReadonlySet<Tap>,
  ) {}

  countSubscribers(): number {
    return this.parts.topics.countSubscribers(this.address);
  }

  makeVisible(next?: Arrival): void {
    const { history, topics } = this.parts;
    history.noteVisible(this);
    if (this.taps.size > 0) for (const tap of this.taps) tap(this.address, this.message);
    if (next instanceof TopicArrival && next.address === this.address) next.earlier = append(this.earlier, this);
    else if (this.earlier) topics.fanOutAll(this.address, append(this.earlier, this));
    else topics.fanOut(this);
    this.earlier = undefined;
  }
}

/** The one way to publish: it turns drafts into messages in queues and on topics. */
export class Publisher {
  constructor(
    private readonly context: Uses<'journal' | 'commit' | 'bodies' | 'counters' | 'policies' | 'now' | 'taps'>,
    private readonly parts: PublisherParts,
  ) {}

  /**
   * Sends the drafts and deletes the `acknowledged` messages: all of it or, if it throws, none. So it first checks all
   * that could refuse, and only then commits. `keys` must cover the drafts that have keys. Drafts that are
   * `prepared` have been through `Planner.admitAll`, and are not checked again.
   */
  publish(
    drafts: readonly Draft[],
    acknowledged: readonly QueueEntry[],
    keys: KnownKeys | undefined,
    prepared?: ReadonlyMap<Draft, Recipients>,
  ): Sent {
    const { counters, now } = this.context;
    const { planner, idempotencyKeys, schedules } = this.parts;
    const admission = planner.newAdmission(acknowledged);
    const newKeys = keys && new Map<string, number>();
    const fresh = keys && newKeys ? drafts.map((draft) => this.withoutDuplicates(draft, keys, newKeys)) : drafts;
    const keyed = keys && keyedChangesOf(fresh, (suffix) => keys.scheduleAt(suffix), now);
    if (keyed && !prepared) planner.admitKeyed(keyed, (drafts[0] as Draft).sender, admission);
    const recipients = prepared && new Map(drafts.map((draft, at) => [fresh[at], prepared.get(draft)]));
    const plans = (keyed ? [...keyed.sends] : fresh).map((draft) =>
      recipients
        ? planner.plan(draft, undefined, false, recipients.get(draft))
        : planner.admit(draft, admission, keyed?.continued.get(draft)),
    );
    if (newKeys?.size && !prepared) admission.checkDisk(0);
    const mayOvertake = acknowledged.length === 0 && !newKeys?.size && !keyed && plans.every(isUnordered);
    this.commitFor(drafts[0]?.sender, mayOvertake, () => {
      for (const entry of acknowledged) entry.queue.remove(entry);
      counters.acknowledged += acknowledged.length;
      if (keys) counters.drop('duplicate', countAddresses(drafts) - countAddresses(fresh));
      if (newKeys) for (const [suffix, windowMs] of newKeys) idempotencyKeys.use(suffix, windowMs);
      if (keyed) for (const [suffix, ended] of keyed.ended) schedules.remove(ended, suffix);
      for (const plan of plans) {
        if (isForLater(plan)) this.schedule(plan, keyed?.continued.get(plan.draft));
        else this.applyPlan(plan, false);
      }
    });
    return { fresh, plans };
  }

  /** As `publish`, for a draft that has no keys and a commit to itself. Its message may skip its queue. */
  publishAlone(draft: Draft): void {
    const { planner } = this.parts;
    const plan = planner.admit(draft, planner.newAdmission(NO_ENTRIES));
    this.commitFor(draft.sender, isUnordered(plan), () =>
      isForLater(plan) ? this.schedule(plan, undefined) : this.applyPlan(plan, true),
    );
  }

  /** Whether the broker stores nothing of what is sent to this name now, and so has no cause to refuse it. */
  storesNothingFor(address: Address): boolean {
    const { queues, history } = this.parts;
    return address.kind === 'topic' && !history.isKept(address) && !queues.bindings.hasAny(address);
  }

  /** In the open commit, sends to a topic a message that comes from a queue, and whose body may be on disk. */
  forward(topic: Address, message: Message): void {
    const { bodies, journal } = this.context;
    // As a shared body it outlives its entry for long enough to be read, even if no queue takes it.
    if (message.bodyId > 0) {
      message.storeBodyAs(message.bodyId, true);
      bodies.makeDurable(message);
      bodies.sweepSoon(message);
    }
    addCopies(this.parts.queues.bindings.queuesFor(topic, message), topic, message);
    if (message.lacksBody) journal.background(this.fanOutOnceLoaded(topic, message));
    else this.fanOutForwarded(topic, message);
  }

  /** Sends a scheduled message whose time has come. The room for its first delivery was counted when it was sent. */
  release(draft: Draft, isRepeat: boolean): Released {
    const { planner } = this.parts;
    const admission = planner.newAdmission(NO_ENTRIES);
    let plan: Plan;
    try {
      plan = isRepeat
        ? planner.admit({ ...draft, timing: undefined }, admission)
        : planner.plan(draft, admission, false);
      if (!isRepeat && plan.copies > 1) admission.checkDisk(plan.recordBytes);
    } catch (error) {
      if (error instanceof StompError) return error;
      throw error;
    }
    this.context.commit.run(() => this.applyPlan(plan, false));
    return plan.routes.length > 0 ? 'sent' : 'nowhere-to-go';
  }

  /** Its messages become visible after the sender's earlier ones, and unless they `mayOvertake`, after all others too. */
  private commitFor(sender: Sender | undefined, mayOvertake: boolean, change: () => void): void {
    const { commit, journal } = this.context;
    commit.run(change, mayOvertake ? sender : undefined);
    if (sender && !mayOvertake) sender.round = journal.lastRound;
  }

  /** The draft without the destinations that have had its key. The rest go into `newKeys`, with their windows. */
  private withoutDuplicates(draft: Draft, keys: KnownKeys, newKeys: Map<string, number>): Draft {
    const { idempotencyKey: key } = draft;
    if (key === undefined) return draft;
    const { policies, now } = this.context;
    const addresses = draft.addresses.filter((address) => {
      const { dedupWindow } = policies.for(address);
      if (dedupWindow === 0) return true;
      const suffix = keys.suffixOf(address, key);
      if (newKeys.has(suffix) || keys.isUsed(suffix, now())) return false;
      newKeys.set(suffix, dedupWindow);
      return true;
    });
    return { ...draft, addresses };
  }

  /** Which subscriptions will take a topic's message is known only when it is due, so only those with limits count it. */
  private schedule({ draft, routes }: Plan, continued: ScheduleSummary | undefined): void {
    const countedIn = routes.flatMap(({ address, queues }) =>
      queues.filter(({ policy }) => address.kind === 'queue' || policy.maxMessages > 0 || policy.maxBytes > 0),
    );
    this.parts.schedules.add(draft, countedIn, (routes[0] as Route).message.size, continued);
  }

  /** `isAlone` says that the commit has nothing else. */
  private applyPlan({ draft, routes, copies }: Plan, isAlone: boolean): void {
    const largeBody = routes[0]?.message.largeBody;
    if (largeBody && copies > 0) this.storeBody(largeBody, routes, copies);
    const mayHandOver =
      isAlone && routes.length === 1 && !largeBody && !this.context.journal.isWaiting(draft.sender.round);
    for (const { address, message, number, queues, isKept } of routes) {
      if (address.scope === 'temporary') this.parts.temporaries.byName.get(address.full)?.onReply(queues[0]);
      if (mayHandOver && address.kind === 'queue' && dispatcherOf(queues[0] as Queue)?.handOver(message)) break;
      addCopies(queues, address, message);
      if (isKept) this.parts.history.add(address, message, number);
      if (address.kind === 'topic') this.fanOut(address, message, number, isKept, draft.sender.id);
    }
    this.context.counters.published += routes.length;
  }

  private fanOut(
    topic: Address,
    message: Message,
    number: number,
    isKept: boolean,
    senderId: string | undefined,
  ): void {
    const { commit, taps } = this.context;
    commit.addArrival(new TopicArrival(topic, message, number, isKept, senderId, this.parts, taps));
  }

  /** For a message that has its body. */
  private fanOutForwarded(topic: Address, message: Message): void {
    const { journal, bodies, now } = this.context;
    const number = journal.nextId();
    const isKept = this.parts.history.isKept(topic);
    if (isKept) {
      // History goes by the time at which a message came to it, and the shared body may have been swept by now.
      const copy = message.restarted({ timestamp: String(now()) });
      if (copy.largeBody) copy.storeBodyAs(bodies.store(copy.largeBody, true), true);
      this.parts.history.add(topic, copy, number);
    }
    this.fanOut(topic, message, number, isKept, undefined);
  }

  private async fanOutOnceLoaded(topic: Address, message: Message): Promise<void> {
    const { bodies, commit } = this.context;
    const [whole] = await bodies.load([message]);
    if (!whole) return;
    commit.run(() => {
      this.fanOutForwarded(topic, whole);
      commit.waitForFlush();
    });
  }

  private storeBody(body: Buffer, routes: Route[], copies: number): void {
    const isDurable = routes.some(
      ({ message, queues, isKept }) =>
        (isKept && message.isPersistent) || queues.some((queue) => queue.isDurable(message)),
    );
    const bodyId = this.context.bodies.store(body, isDurable);
    for (const { message } of routes) message.storeBodyAs(bodyId, copies > 1);
  }
}

function countAddresses(drafts: readonly Draft[]): number {
  return drafts.reduce((count, { addresses }) => count + addresses.length, 0);
}

function isForLater({ draft, routes }: Plan): boolean {
  return draft.timing !== undefined && routes.length > 0;
}

/** Whether nothing but its own sender's earlier messages has to become visible before it. */
function isUnordered({ draft, routes }: Plan): boolean {
  if (draft.timing) return false;
  for (const { message, queues, isKept } of routes) {
    if (isKept) return false;
    for (const queue of queues) if (queue.isDurable(message) || queue.isHeld) return false;
  }
  return true;
}

function addCopies(queues: Queue[], sentTo: Address, message: Message): void {
  for (const queue of queues) queue.add(copyFor(queue, sentTo, message));
}
