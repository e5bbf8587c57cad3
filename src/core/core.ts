import Denque from 'denque';
import type { Settings } from '../config/settings.ts';
import type { Journal } from '../journal/journal.ts';
import type { Address } from '../names/address.ts';
import { Policies } from '../policy/policies.ts';
import { Counters } from '../runtime/counters.ts';
import { StompError } from '../runtime/errors.ts';
import { VISITORS_SHARE } from '../runtime/memory.ts';
import { Topics } from '../topics/topics.ts';
import { IdempotencyKeys } from './commit/idempotency.ts';
import { Publisher } from './commit/publisher.ts';
import { Stage } from './commit/stage.ts';
import type { CoreContext } from './context.ts';
import { Bodies } from './messages/bodies.ts';
import { RECORD_SLABS } from './messages/message.ts';
import { Sender } from './messages/sender.ts';
import { Queues } from './queues/queues.ts';
import { Temporaries } from './queues/temporaries.ts';
import { Trimmer } from './queues/trimmer.ts';
import { Usage } from './queues/usage.ts';
import { DeadLetters } from './redelivery/dead-letters.ts';
import { EXPIRED, Redelivery } from './redelivery/redelivery.ts';
import { Schedules } from './scheduling/schedules.ts';
import { Timers } from './scheduling/timers.ts';

const USUAL_SCHEDULE_BYTES = 2048;
// Those who have waited go on until the load is this high, or newcomers would take all the room.
const MOST_LOAD_AFTER_WAITING = 2;

type Given = Pick<CoreContext, 'journal' | 'clock' | 'random' | 'log' | 'memory'> & {
  settings: Settings;
  brokerId: string;
};

/** Everything between the sessions and the journal, wired together. */
export class Destinations {
  readonly context: CoreContext;
  readonly queues: Queues;
  readonly topics: Topics;
  readonly temporaries: Temporaries;
  readonly stage: Stage;
  readonly router: Publisher;
  readonly schedules: Schedules;
  readonly idempotencyKeys: IdempotencyKeys;
  readonly deadLetters: DeadLetters;
  readonly redelivery: Redelivery;
  private readonly journal: Journal;
  private readonly waitingForRoom = new Denque<() => void>();

  constructor({ settings, brokerId, ...given }: Given) {
    const { journal, clock } = given;
    const timers = new Timers(journal, clock, () => this.load > 1);
    // How messages lie in slabs decides what they are charged, which must not depend on an earlier core.
    RECORD_SLABS.beginSlab();
    const context: CoreContext = {
      ...given,
      now: () => clock.now(),
      timers,
      bodies: new Bodies(journal, timers, clock),
      usage: new Usage(journal, given.memory.queues, (usage) => trimmer.add(usage)),
      counters: new Counters(),
      policies: new Policies(settings),
      limits: settings.limits,
    };
    this.journal = journal;
    this.context = context;
    this.queues = new Queues(context, (entry) => this.redelivery.handleFailure(entry, EXPIRED));
    this.topics = new Topics(context);
    this.temporaries = new Temporaries(this.queues);
    this.stage = new Stage(context, this.topics);
    this.router = new Publisher(this, context);
    this.schedules = new Schedules(context, this.queues, new Sender(brokerId), this.router.release.bind(this.router));
    this.idempotencyKeys = new IdempotencyKeys(journal, timers, clock);
    this.deadLetters = new DeadLetters(this, context);
    this.redelivery = new Redelivery(context, this.queues, this.deadLetters);
    const trimmer: Trimmer = new Trimmer(context, this.queues, (entry) => this.redelivery.drop(entry, 'quota'));
    journal.beforeWrite = () => {
      this.queues.save();
      context.usage.save();
      this.schedules.saveCount();
    };
  }

  async start(): Promise<void> {
    await this.schedules.load();
    await this.context.usage.load();
    await this.queues.load();
    let liveBytes = this.schedules.count * USUAL_SCHEDULE_BYTES + this.queues.catalog.packed.totals.bytes;
    for (const { counts } of this.queues.byName.values()) liveBytes += counts.bytes;
    this.journal.disk.expectAbout(liveBytes);
    this.context.timers.start();
  }

  stop(): void {
    this.context.timers.stop();
    this.queues.stop();
    this.topics.history.stop();
  }

  reload(settings: Settings): void {
    this.context.policies = new Policies(settings);
    this.context.limits = settings.limits;
    for (const queue of this.queues.byName.values()) this.queues.applyPolicy(queue);
  }

  /** Above 1, senders are outrunning the disk. They should wait, through `whenRoom`. */
  get load(): number {
    return Math.max(this.journal.load, this.stage.load);
  }

  /** Tasks run in order, and the load is looked at again after each, so one must make its change at once. */
  whenRoom(task: () => void): void {
    if (this.waitingForRoom.push(task) === 1) this.waitForRoom();
  }

  /** The `destination` of a MESSAGE, or undefined for a temporary destination that has ended. */
  nameForReceivers(address: Address): string | undefined {
    return address.scope === 'temporary' ? this.temporaries.byName.get(address.full)?.alias : address.generic.full;
  }

  /** Throws if a client's use of this name would make one destination too many. */
  checkRoomFor(name: string, isVisitor = false): void {
    const { queues, topics, temporaries } = this;
    if (queues.has(name) || topics.byName.has(name) || temporaries.byName.has(name)) return;
    const max = Math.ceil(this.context.limits.maxDestinations * (isVisitor ? VISITORS_SHARE : 1));
    if (queues.size + topics.byName.size + temporaries.byName.size < max) return;
    const message = `The broker has all the destinations that limits.maxDestinations allows${isVisitor ? ' visitors' : ''}, ${max}. Use fewer or raise it.`;
    throw new StompError('too-many-destinations', message);
  }

  /** Throws unless the queues that stay when their clients have gone may take `bytes` more. */
  checkMemoryForQueue(isVisitor: boolean, bytes: number): void {
    const { memory } = this.context;
    if (memory.queues.bytes + bytes <= memory.mostQueuesBytes * (isVisitor ? VISITORS_SHARE : 1)) return;
    const message = `Queues and durable subscriptions take all their share of limits.memoryBytes, ${memory.limitBytes}. Delete some, or raise it.`;
    throw new StompError('memory-full', message);
  }

  private waitForRoom(): void {
    const admit = (): void => queueMicrotask(() => this.admitWaiting());
    if (this.journal.load > 1) this.journal.whenRoom(admit);
    else this.journal.inOrder(admit);
  }

  private admitWaiting(): void {
    const { waitingForRoom } = this;
    do {
      // It stays in line while it runs, so that a task which it adds does not start a second wait.
      waitingForRoom.peekFront()?.();
      waitingForRoom.shift();
    } while (waitingForRoom.length > 0 && this.load <= MOST_LOAD_AFTER_WAITING);
    if (waitingForRoom.length > 0) this.waitForRoom();
  }
}
