import { detached } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { append } from '../../runtime/collections.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Publication, Topics } from '../../topics/topics.ts';
import type { Tap, Uses } from '../context.ts';
import type { History } from '../history/history.ts';
import { asDeadLetter, type Draft, messageOf } from '../messages/draft.ts';
import { type Message, MOST_INLINE_BYTES } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Capacity } from '../queues/capacity.ts';
import { dispatcherOf } from '../queues/dispatcher.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { Temporaries } from '../queues/temporaries.ts';
import { copyFor } from '../queues/topic-bindings.ts';
import type { Usage } from '../queues/usage.ts';
import { type KeyedChanges, keyedChangesOf } from '../scheduling/keyed-changes.ts';
import type { ScheduleSummary } from '../scheduling/schedule-record.ts';
import type { Released, Schedules } from '../scheduling/schedules.ts';
import { Admission } from './admission.ts';
import type { Arrival } from './commit.ts';
import type { IdempotencyKeys, KnownKeys } from './idempotency.ts';

// A body that several queues hold is stored once if that saves more than this for each, which is
// what a holder's key costs.
const LEAST_SAVED_BYTES = 256;

/** One part of a SEND, and the queues that are to hold it. */
interface Route {
  address: Address;
  message: Message;
  number: number;
  queues: Queue[];
  /** Whether it goes into its topic's history. */
  isKept: boolean;
}

interface Plan {
  draft: Draft;
  routes: Route[];
  /** How many queues and stored histories are to hold it, over all its routes. */
  copies: number;
  /** The records of all those copies. */
  recordBytes: number;
}

/** A draft that has been checked, and where it would go now. */
export type Admitted = Readonly<Plan>;

/** What became of the drafts of one commit. */
export interface Sent {
  /** Each draft in its place, without the destinations that had its idempotency key. */
  fresh: readonly Draft[];
  /** Where those went. One that only cancels a schedule has no plan. */
  plans?: readonly Admitted[] | undefined;
}

/** The queues that are to hold a draft's messages, by the full name of each of its destinations. */
export type Recipients = ReadonlyMap<string, Queue[]>;

export interface PublisherParts {
  readonly queues: Pick<Queues, 'find' | 'open' | 'bindings'>;
  readonly temporaries: Pick<Temporaries, 'byName' | 'nameForReceivers'>;
  readonly capacity: Capacity;
  readonly usage: Pick<Usage, 'of'>;
  readonly idempotencyKeys: Pick<IdempotencyKeys, 'use'>;
  readonly schedules: Pick<Schedules, 'add' | 'remove' | 'queuesCounting'>;
  readonly topics: Pick<Topics, 'countSubscribers' | 'fanOut'>;
  readonly history: Pick<History, 'isKept' | 'checkRoomFor' | 'add' | 'noteVisible'>;
}

/** A message on its way to a topic's present subscribers. */
class TopicArrival implements Arrival, Publication<Message> {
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

  makeVisible(): void {
    this.parts.history.noteVisible(this);
    this.parts.topics.fanOut(this);
    if (this.taps.size > 0) for (const tap of this.taps) tap(this.address, this.message);
  }
}

/** The one way to publish: it turns drafts into messages in queues and on topics. */
export class Publisher {
  constructor(
    private readonly context: Uses<
      'journal' | 'commit' | 'bodies' | 'counters' | 'policies' | 'limits' | 'now' | 'taps'
    >,
    private readonly parts: PublisherParts,
  ) {}

  /**
   * Sends the drafts and deletes the `acknowledged` messages: all of it or, if it throws, none. So it first checks all
   * that could refuse, and only then commits. `keys` must cover the drafts that have keys. Drafts that are
   * `prepared` have been through `admitAll`, and are not checked again.
   */
  publish(
    drafts: readonly Draft[],
    acknowledged: readonly QueueEntry[],
    keys: KnownKeys | undefined,
    prepared?: ReadonlyMap<Draft, Recipients>,
  ): Sent {
    const { counters, commit, journal } = this.context;
    const admission = this.newAdmission(acknowledged);
    const newKeys = keys && new Map<string, number>();
    const fresh = keys && newKeys ? drafts.map((draft) => this.withoutDuplicates(draft, keys, newKeys)) : drafts;
    const duplicates = keys ? countAddresses(drafts) - countAddresses(fresh) : 0;
    const keyed = keys && keyedChangesOf(fresh, (suffix) => keys.scheduleAt(suffix), this.context.now);
    if (keyed && !prepared) this.admitKeyed(keyed, (drafts[0] as Draft).sender, admission);
    let plans: Plan[] | undefined;
    const recipients = prepared && new Map(drafts.map((draft, at) => [fresh[at], prepared.get(draft)]));
    for (const draft of keyed?.sends ?? fresh) {
      const plan = recipients
        ? this.plan(draft, undefined, false, recipients.get(draft))
        : this.admit(draft, admission, keyed?.continued.get(draft));
      plans = append(plans, plan);
    }
    if (newKeys?.size && !prepared) admission.checkDisk(0);
    const isAlone = drafts.length === 1 && acknowledged.length === 0 && !keys && !prepared;
    const sender = drafts[0]?.sender;
    const mayOvertake = sender && acknowledged.length === 0 && !newKeys?.size && !keyed && plans?.every(isUnordered);
    commit.run(() => {
      if (mayOvertake) commit.waitOnlyFor(sender);
      for (const entry of acknowledged) entry.queue.remove(entry);
      counters.acknowledged += acknowledged.length;
      counters.drop('duplicate', duplicates);
      if (newKeys) for (const [suffix, windowMs] of newKeys) this.parts.idempotencyKeys.use(suffix, windowMs);
      if (keyed) for (const [suffix, ended] of keyed.ended) this.parts.schedules.remove(ended, suffix);
      for (const plan of plans ?? []) {
        if (plan.draft.timing && plan.routes.length > 0) this.schedule(plan, keyed?.continued.get(plan.draft));
        else this.applyPlan(plan, isAlone);
      }
    });
    if (sender && !mayOvertake) sender.round = journal.lastRound;
    return { fresh, plans };
  }

  /** Checks the drafts as `publish` would, and sends nothing. Each must fit, since its key may be free by its commit. */
  admitAll(drafts: readonly Draft[], acknowledged: readonly QueueEntry[]): Admitted[] {
    const admission = this.newAdmission(acknowledged);
    admission.checkCopies(keyedChangesOf(drafts, () => undefined, this.context.now)?.copiedBytes ?? 0);
    return drafts.map((draft) => (draft.scheduleKey?.isCancel ? planOfCancel(draft) : this.admit(draft, admission)));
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
    const admission = this.newAdmission([]);
    let plan: Plan;
    try {
      plan = isRepeat ? this.admit({ ...draft, timing: undefined }, admission) : this.plan(draft, admission, false);
      if (!isRepeat && plan.copies > 1) admission.checkDisk(plan.recordBytes);
    } catch (error) {
      if (error instanceof StompError) return error;
      throw error;
    }
    this.context.commit.run(() => this.applyPlan(plan, false));
    return plan.routes.length > 0 ? 'sent' : 'nowhere-to-go';
  }

  private newAdmission(acknowledged: readonly QueueEntry[]): Admission {
    return new Admission(this.context, this.parts.capacity, this.parts.usage, acknowledged);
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

  /** Checks the copies that schedule keys make, and gives back the room of the schedules that they end. */
  private admitKeyed(keyed: KeyedChanges, sender: Sender, admission: Admission): void {
    admission.checkCopies(keyed.copiedBytes);
    for (const ended of keyed.ended.values()) {
      const countedIn = this.parts.schedules.queuesCounting(ended);
      admission.creditSchedule(countedIn, ended.counted?.bytes ?? 0, ended.owner === sender.owner);
    }
  }

  private admit(draft: Draft, admission: Admission, continued?: ScheduleSummary): Plan {
    const isScheduled = draft.timing !== undefined && draft.addresses.length > 0;
    if (isScheduled) admission.checkSchedules(draft.sender, draft.scheduleKey ? draft.addresses.length : 1);
    admission.checkDraft(draft);
    // A cron that has run holds no room in its queue, so a full queue does not keep it from being declared again.
    const plan = this.plan(draft, admission, !continued?.isRepeat);
    // Even a message that is not persistent is written if it lasts until a checkpoint.
    if (isScheduled || plan.copies > 0) admission.checkDisk(plan.recordBytes + draft.body.length);
    return plan;
  }

  /** `admission` checks the size of the copies, and if the draft `needsRoom`, also the limits of where they go. */
  private plan(draft: Draft, admission: Admission | undefined, needsRoom: boolean, recipients?: Recipients): Plan {
    const { parts } = this;
    const room = needsRoom ? admission : undefined;
    // Once, or each part of a composite would copy a large body out of the socket's buffer.
    if (draft.body.length > MOST_INLINE_BYTES) draft.body = detached(draft.body);
    let routes: Route[] | undefined;
    let number = 0;
    let copies = 0;
    for (const address of draft.addresses) {
      const name = parts.temporaries.nameForReceivers(address);
      if (name === undefined) {
        this.context.counters.drop('late-reply');
        continue;
      }
      // An id is also a place in history, so no two topics can share one.
      if (number === 0 || address.kind === 'topic') number = this.context.journal.nextId();
      let message = messageOf(draft, name, number, this.context.now());
      if (draft.deadLetter && address.kind === 'queue') message = asDeadLetter(message, draft.deadLetter);
      const queues =
        address.kind === 'queue'
          ? [parts.queues.find(address.full) ?? this.createQueue(address, draft.sender, room)]
          : (recipients?.get(address.full) ?? parts.queues.bindings.queuesFor(address, message, draft.sender));
      for (const queue of queues) room?.checkQueue(queue, message);
      const isKept = parts.history.isKept(address);
      // A history that is new is stored, even for a message that is not.
      if (isKept && room && !parts.history.checkRoomFor(address, draft.sender.account.isVisitor))
        room.checkDisk(address.full.length);
      const route = { address, message, number, queues, isKept };
      routes = append(routes, route);
      const count = copiesIn(route);
      if (count > 1) admission?.checkFanOut(count - 1);
      copies += count;
    }
    if (routes && (copies > 1 || routes.length > 1)) shareBody(draft.body, routes, Math.max(copies, routes.length));
    let recordBytes = 0;
    for (const route of routes ?? []) {
      const count = copiesIn(route);
      if (count > 1) admission?.checkRecords(route.message.record.length * (count - 1));
      recordBytes += route.message.record.length * count;
    }
    return { draft, routes: routes ?? [], copies, recordBytes };
  }

  private createQueue(address: Address, sender: Sender, admission: Admission | undefined): Queue {
    if (admission) {
      this.parts.capacity.checkRoomFor(address.full, sender.account.isVisitor);
      this.parts.capacity.checkMemoryForQueue(sender.account.isVisitor, address.memoryBytes);
    }
    return this.parts.queues.open(address);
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

/** It names its destinations, and takes no room in them. */
function planOfCancel(draft: Draft): Plan {
  const routes = draft.addresses.map((address) => {
    return { address, message: messageOf(draft, address.full, 0, 0), number: 0, queues: [], isKept: false };
  });
  return { draft, routes, copies: 0, recordBytes: 0 };
}

function countAddresses(drafts: readonly Draft[]): number {
  return drafts.reduce((count, { addresses }) => count + addresses.length, 0);
}

function copiesIn({ queues, isKept, message }: Route): number {
  return queues.length + (isKept && message.isPersistent ? 1 : 0);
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

/** Takes a small body out of its messages' records too, if storing it once is worth the keys. */
function shareBody(body: Buffer, routes: Route[], copies: number): void {
  if (body.length > MOST_INLINE_BYTES || body.length * (copies - 1) <= LEAST_SAVED_BYTES * copies) return;
  const shared = detached(body);
  for (const route of routes) route.message = route.message.withBodyApart(shared);
}
