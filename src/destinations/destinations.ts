import type { Settings } from '../config/settings.ts';
import type { Journal } from '../journal/journal.ts';
import type { Address } from '../names/address.ts';
import { Policies } from '../policy/policies.ts';
import { StompError } from '../runtime/errors.ts';
import { Bodies } from './bodies.ts';
import { Counters } from './counters.ts';
import { DeadLetters } from './dead-letters.ts';
import { IdempotencyKeys } from './idempotency.ts';
import { Queues } from './queues.ts';
import { Router } from './router.ts';
import { Schedules } from './schedules.ts';
import { Sender } from './sender.ts';
import type { Services } from './services.ts';
import { EXPIRED, Setbacks } from './setbacks.ts';
import { Stage } from './stage.ts';
import { Temporaries } from './temporaries.ts';
import { Timers } from './timers.ts';
import { Topics } from './topics/topics.ts';

const USUAL_SCHEDULE_BYTES = 2048;

type Given = Pick<Services, 'journal' | 'clock' | 'random' | 'log' | 'memory'> & {
  settings: Settings;
  brokerId: string;
};

/** Everything between the sessions and the journal, wired together. */
export class Destinations {
  readonly services: Services;
  readonly queues: Queues;
  readonly topics: Topics;
  readonly temporaries: Temporaries;
  readonly stage: Stage;
  readonly router: Router;
  readonly schedules: Schedules;
  readonly idempotencyKeys: IdempotencyKeys;
  readonly deadLetters: DeadLetters;
  readonly setbacks: Setbacks;
  private readonly journal: Journal;

  constructor({ settings, brokerId, ...given }: Given) {
    const { journal, clock } = given;
    const timers = new Timers(journal, clock);
    const services: Services = {
      ...given,
      now: () => clock.now(),
      timers,
      bodies: new Bodies(journal, timers, clock),
      counters: new Counters(),
      policies: new Policies(settings),
      limits: settings.limits,
    };
    this.journal = journal;
    this.services = services;
    this.queues = new Queues(services, (entry) => this.setbacks.suffer(entry, EXPIRED));
    this.topics = new Topics(services);
    this.temporaries = new Temporaries(this.queues);
    this.stage = new Stage(services, this.topics);
    this.router = new Router(this, services);
    this.schedules = new Schedules(services, new Sender(brokerId), this.router.release.bind(this.router));
    this.idempotencyKeys = new IdempotencyKeys(journal, timers, clock);
    this.deadLetters = new DeadLetters(this, services);
    this.setbacks = new Setbacks(services, this.queues, this.deadLetters);
    journal.beforeWrite = () => {
      this.queues.catalog.saveTallies();
      this.schedules.saveCount();
    };
  }

  async start(): Promise<void> {
    await this.schedules.load();
    await this.queues.load();
    let liveBytes = this.schedules.count * USUAL_SCHEDULE_BYTES;
    for (const { tally } of this.queues.byName.values()) liveBytes += tally.bytes;
    this.journal.disk.expectAbout(liveBytes);
    this.services.timers.start();
  }

  stop(): void {
    this.services.timers.stop();
    this.queues.stop();
    this.topics.history.stop();
  }

  reload(settings: Settings): void {
    this.services.policies = new Policies(settings);
    this.services.limits = settings.limits;
    for (const queue of this.queues.byName.values()) this.queues.applyPolicy(queue);
  }

  /** Above 1, senders are outrunning the disk. They should wait, through `whenRoom`. */
  get load(): number {
    return Math.max(this.journal.load, this.stage.load);
  }

  whenRoom(task: () => void): void {
    if (this.journal.load > 1) this.journal.whenRoom(task);
    else this.journal.inTurn(task);
  }

  /** The `destination` of a MESSAGE, or undefined for a temporary destination that has ended. */
  nameForReceivers(address: Address): string | undefined {
    return address.scope === 'temporary' ? this.temporaries.byName.get(address.full)?.alias : address.generic.full;
  }

  /** Throws if a client's use of this name would make one destination too many. */
  checkRoomFor(name: string): void {
    const { queues, topics, temporaries } = this;
    const max = this.services.limits.maxDestinations;
    if (queues.byName.size + topics.byName.size + temporaries.byName.size < max) return;
    if (queues.byName.has(name) || topics.byName.has(name) || temporaries.byName.has(name)) return;
    const message = `The broker has all the destinations that limits.maxDestinations allows, ${max}. Use fewer or raise it.`;
    throw new StompError('too-many-destinations', message);
  }
}
