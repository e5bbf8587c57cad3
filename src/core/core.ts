import type { Limits, Settings } from '../config/settings.ts';
import { Journal } from '../journal/journal.ts';
import { KeyPrefix } from '../journal/keys.ts';
import type { Store } from '../journal/store.ts';
import type { Address } from '../names/address.ts';
import { withDemoPolicies } from '../policy/demo.ts';
import { Policies } from '../policy/policies.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Counters } from '../runtime/counters.ts';
import type { StompError } from '../runtime/errors.ts';
import { storeUnavailable } from '../runtime/errors.ts';
import type { Log } from '../runtime/log.ts';
import type { Memory } from '../runtime/memory.ts';
import type { Selection } from '../selectors/selector.ts';
import type { Topics } from '../topics/topics.ts';
import { Advisories } from './advisories.ts';
import { Backpressure } from './commit/backpressure.ts';
import type { JournalView } from './commit/commit.ts';
import { Commit } from './commit/commit.ts';
import type { Keyed, KnownKeys } from './commit/idempotency.ts';
import { hasKeys, IdempotencyKeys } from './commit/idempotency.ts';
import { Planner } from './commit/planner.ts';
import { Producers } from './commit/producers.ts';
import { Publisher, type Sent } from './commit/publisher.ts';
import type { CoreContext, Tap } from './context.ts';
import { History } from './history/history.ts';
import { Bodies } from './messages/bodies.ts';
import type { Draft } from './messages/draft.ts';
import type { Message } from './messages/message.ts';
import { RECORD_SLABS } from './messages/message.ts';
import { Sender } from './messages/sender.ts';
import { PreparedTransactions } from './prepared/prepared-transactions.ts';
import type { Claimant } from './queues/capacity.ts';
import { Capacity } from './queues/capacity.ts';
import type { DurableKey } from './queues/definition.ts';
import { durableName } from './queues/definition.ts';
import type { Queue, QueueEntry } from './queues/queue.ts';
import { Queues } from './queues/queues.ts';
import { QuotaTrimmer } from './queues/quota-trimmer.ts';
import { RateLimits } from './queues/rate-limits.ts';
import { Temporaries } from './queues/temporaries.ts';
import { Usage } from './queues/usage.ts';
import { DeadLetters } from './redelivery/dead-letters.ts';
import { Failures } from './redelivery/failures.ts';
import { EXPIRED, Redelivery } from './redelivery/redelivery.ts';
import { Schedules } from './scheduling/schedules.ts';
import { Timers } from './scheduling/timers.ts';

export { DELIVERIES_A_STEP } from './commit/commit.ts';
export { hasKeys, type Keyed, type KnownKeys } from './commit/idempotency.ts';
export type { Sent } from './commit/publisher.ts';
export type { Tap } from './context.ts';
export type { HistorySummary } from './history/history.ts';
export type { HistoryReader } from './history/history-reader.ts';
export { bytesOf, type Draft, idempotencyKeyIn, messageOf, readDraft, SEQUENCE_HEADER } from './messages/draft.ts';
export { Message, MOST_INLINE_BYTES } from './messages/message.ts';
export { Sender, type SendersAccount } from './messages/sender.ts';
export type { HeldDelivery, PreparedTransaction } from './prepared/prepared-transaction.ts';
export { type Decision, decisionKeys, type Outcome, type PrepareRequest } from './prepared/prepared-transactions.ts';
export { oldestAgeMs, readyAgeMs } from './queues/ages.ts';
export { type ConsumerOptions, HandOver, type QueueConsumer, type QueueSubscriber } from './queues/consumers.ts';
export { type Durable, type DurableKey, durableName, isDurableName } from './queues/definition.ts';
export { type QueuePage, readEntries, readPages } from './queues/paging.ts';
export type { Queue, QueueEntry } from './queues/queue.ts';
export type { QueueCounts } from './queues/queue-counts.ts';
export { PAGE_START_FORMAT, POSITION_FORMAT } from './queues/queue-order.ts';
export type { Temporary } from './queues/temporaries.ts';
export { MOST_CAUSE_BYTES, MOST_REPORT_BYTES, shortened } from './redelivery/failures.ts';
export { readScheduleKey } from './scheduling/schedule-key.ts';
export type { Schedule } from './scheduling/schedule-record.ts';

const USUAL_SCHEDULE_BYTES = 2048;
const NO_ENTRIES = [] as const;

export interface CoreOptions {
  store: Store;
  settings: Settings;
  clock: Clock;
  random: () => number;
  log: Log;
  memory: Memory;
  counters: Counters;
  topics: Topics;
}

/** All that lasts, on one opening of the store. Sessions and the API reach it only through this class. */
export class Core {
  /** Differs from start to start, and begins every id. */
  readonly bootId: string;
  readonly clock: Clock;
  readonly now: () => number;
  readonly memory: Memory;
  readonly counters: Counters;
  /** Those that have subscribers. */
  readonly topics: Pick<Topics, 'byName' | 'countSubscribers'>;
  readonly taps = new Set<Tap>();
  readonly journal: Omit<JournalView, 'reader'>;
  readonly backpressure: Backpressure;
  readonly capacity: Capacity;
  readonly queues: Omit<Queues, 'load' | 'start' | 'save' | 'stop' | 'lookUp' | 'applyPolicies' | 'openDurable'>;
  readonly temporaries: Temporaries;
  readonly history: Pick<History, 'newReader' | 'totals' | 'summaries' | 'countIn' | 'purge'> & {
    readonly positions: Pick<History['positions'], 'current' | 'format' | 'parse'>;
  };
  readonly schedules: Pick<Schedules, 'count' | 'page' | 'pageWithKey' | 'cancel' | 'cancelByKey'>;
  readonly rateLimits: Pick<RateLimits, 'used'>;
  readonly failures: Pick<Failures, 'read'>;
  readonly redelivery: Redelivery;
  readonly deadLetters: Pick<DeadLetters, 'replay' | 'move'>;
  readonly advisories: Advisories;
  readonly producers: Pick<Producers, 'publishOnce' | 'stop'>;
  readonly prepared: Omit<PreparedTransactions, 'load'>;

  private readonly context: CoreContext;
  private readonly parts: {
    usage: Usage;
    queues: Queues;
    schedules: Schedules;
    history: History;
    idempotencyKeys: IdempotencyKeys;
    prepared: PreparedTransactions;
  };
  private readonly publisher: Publisher;
  /** All who send with no connection share one order, as a connection has its own. */
  private roundWithoutConnection = 0;
  /** Why nothing more is taken, once it has been stopped. */
  private refusal: StompError | undefined;

  /** Closes the store if it rejects. */
  static async open(options: CoreOptions): Promise<Core> {
    let core: Core | undefined;
    try {
      core = new Core(options, await Journal.open(options.store, options.clock, options.log));
      await core.load(withDemoPolicies(options.settings));
      return core;
    } catch (error) {
      await (core ?? options.store).close();
      throw error;
    }
  }

  private constructor(
    { settings, clock, random, log, memory, counters, topics }: CoreOptions,
    private readonly ownJournal: Journal,
  ) {
    const journal: JournalView = ownJournal;
    this.bootId = journal.nextId().toString(36) + Math.floor((1 + random()) * 36 ** 7).toString(36);
    // How messages lie in slabs decides what they are charged, which must not depend on an earlier core.
    RECORD_SLABS.beginSlab();

    const commit = new Commit(ownJournal, memory);
    const backpressure = new Backpressure(journal, commit);
    const timers = new Timers(journal, commit, clock, () => backpressure.mustWait());
    // A million histories may fall due together, and retries and schedules must not wait behind them.
    const historyTimers = new Timers(journal, commit, clock, () => backpressure.mustWait(), KeyPrefix.historyTimers);
    const bodies = new Bodies(journal, commit, timers, clock);
    const now = (): number => clock.now();
    const policies = new Policies(withDemoPolicies(settings));
    const context = {
      journal,
      commit,
      clock,
      now,
      random,
      log,
      memory,
      timers,
      bodies,
      failures: new Failures(journal, commit, clock),
      rateLimits: new RateLimits(journal, commit, clock, memory, log),
      counters,
      taps: this.taps,
      policies,
      limits: settings.limits,
    };

    const usage: Usage = new Usage(journal, commit, memory.queues, (overQuota) => trimmer.add(overQuota));
    const queues = new Queues(context, usage, (entry) => this.redelivery.handleFailure(entry, EXPIRED));
    const trimmer: QuotaTrimmer = new QuotaTrimmer(context, queues, (entry) => this.redelivery.drop(entry, 'quota'));
    const temporaries = new Temporaries(queues);
    const capacity = new Capacity(context, queues, [topics.byName, temporaries.byName], usage);
    const history = new History(context, historyTimers, this.bootId);
    const schedules = new Schedules(context, queues, usage, new Sender(this.brokerId), (draft, isRepeat) =>
      this.publisher.release(draft, isRepeat),
    );
    const idempotencyKeys = new IdempotencyKeys(journal, commit, timers, clock);
    const planner = new Planner(context, { queues, temporaries, capacity, usage, schedules, history });
    this.publisher = new Publisher(context, {
      planner,
      queues,
      temporaries,
      idempotencyKeys,
      schedules,
      topics,
      history,
    });
    this.advisories = new Advisories(context, {
      topics,
      bindings: queues.bindings,
      publisher: this.publisher,
      backpressure,
      sender: new Sender(this.brokerId),
    });
    const deadLetters = new DeadLetters(context, queues, temporaries, this.publisher, this.advisories);
    const redelivery = new Redelivery(context, queues, deadLetters);
    const prepared = new PreparedTransactions(
      context,
      { queues, capacity, usage, idempotencyKeys, planner, publisher: this.publisher, redelivery },
      this.brokerId,
    );
    const producers = new Producers(context, capacity, planner);
    commit.beforeEachWrite(() => {
      producers.save();
      queues.save();
      history.save();
      usage.save();
      schedules.saveCount();
    });

    this.context = context;
    this.parts = { usage, queues, schedules, history, idempotencyKeys, prepared };
    this.topics = topics;
    this.clock = clock;
    this.now = now;
    this.memory = memory;
    this.counters = counters;
    this.journal = journal;
    this.backpressure = backpressure;
    this.capacity = capacity;
    this.queues = queues;
    this.temporaries = temporaries;
    this.history = history;
    this.schedules = schedules;
    this.rateLimits = context.rateLimits;
    this.failures = context.failures;
    this.redelivery = redelivery;
    this.prepared = prepared;
    this.deadLetters = deadLetters;
    this.producers = producers;
  }

  get limits(): Limits {
    return this.context.limits;
  }

  get policies(): Policies {
    return this.context.policies;
  }

  /** Stands for a connection's id in what the broker sends itself. */
  get brokerId(): string {
    return `${this.bootId}-0`;
  }

  /** Makes all that `change` does to the core one unit of change. It must not wait, and may throw only before it has done anything. */
  commit(change: () => void): void {
    this.context.commit.run(change);
  }

  /** Sends the drafts and deletes the `acknowledged` messages in one commit. `keys` must cover the drafts that have keys. */
  publish(drafts: readonly Draft[], acknowledged: readonly QueueEntry[] = NO_ENTRIES, keys?: KnownKeys): void {
    if (drafts.length === 1 && acknowledged.length === 0 && !keys) this.publisher.publishAlone(drafts[0] as Draft);
    else this.publisher.publish(drafts, acknowledged, keys);
  }

  /** As `publish`, for one sender with no connection. It waits for room, and resolves once the messages are on disk. */
  async publishAndFlush(drafts: readonly Draft[]): Promise<Sent> {
    const sender = drafts[0]?.sender;
    if (!sender) return { fresh: [], plans: [] };
    const keys = drafts.some(hasKeys) ? await this.readKeys(drafts) : undefined;
    while (this.backpressure.mustWait()) await this.journal.room();
    if (this.refusal) throw this.refusal;
    sender.round = this.roundWithoutConnection;
    const sent = this.publisher.publish(drafts, NO_ENTRIES, keys);
    this.roundWithoutConnection = sender.round;
    await this.journal.flushed();
    return sent;
  }

  storesNothingFor(address: Address): boolean {
    return this.publisher.storesNothingFor(address);
  }

  readKeys(sends: readonly Keyed[]): Promise<KnownKeys> {
    return this.parts.idempotencyKeys.read(sends);
  }

  acknowledge(entry: QueueEntry): void {
    this.context.commit.run(() => entry.queue.remove(entry));
    this.counters.acknowledged++;
  }

  /** Makes a durable subscription, or gives it these topics and this selector from now on. */
  openDurable(key: DurableKey, topics: Address[], selection: Selection, claimant: Claimant): Queue {
    const existing = this.queues.find(durableName(key));
    this.capacity.checkDurable(key, existing, topics, selection, claimant);
    // One that was made with no limit keeps all that it was promised.
    const mayBeLimited = !existing || existing.definition.durable?.storedBytes !== undefined;
    const storedBytes = mayBeLimited && claimant.quota.storedBytes < Infinity ? claimant.quota.storedBytes : undefined;
    const durable = { ...key, topics: topics.map(({ full }) => full), selector: selection.text, storedBytes };
    return this.parts.queues.openDurable(durable);
  }

  /** Gives each message with its body, or undefined where that is damaged or has been deleted. */
  loadBodies(messages: readonly Message[]): Promise<(Message | undefined)[]> {
    return this.context.bodies.load(messages);
  }

  reload(configured: Settings): void {
    const settings = withDemoPolicies(configured);
    this.context.policies = new Policies(settings);
    this.context.limits = settings.limits;
    this.parts.queues.applyPolicies();
    this.parts.history.reload(settings.destinations);
  }

  /** Starts no more work of its own. What connections give back as they end is still stored. */
  stop(refusal: StompError): void {
    this.refusal ??= refusal;
    this.context.timers.stop();
    this.context.rateLimits.stop();
    this.advisories.stop();
    this.producers.stop();
    this.parts.queues.stop();
    this.parts.history.timers.stop();
  }

  /** Finishes writing, unless the store has failed, and closes it. */
  close(): Promise<void> {
    this.stop(storeUnavailable());
    return this.ownJournal.close();
  }

  private async load({ destinations }: Settings): Promise<void> {
    const { schedules, usage, queues, history, prepared } = this.parts;
    await schedules.load();
    await usage.load();
    await this.context.rateLimits.load();
    await history.load(destinations);
    await queues.load();
    await prepared.load();
    let liveBytes = schedules.count * USUAL_SCHEDULE_BYTES + queues.packed.totals.bytes + history.totals.bytes;
    for (const { counts } of queues.byName.values()) liveBytes += counts.bytes;
    this.journal.reclaimer.estimateGarbage(liveBytes);
    queues.start();
    this.context.timers.start();
    history.timers.start();
  }
}
