import type { Frame, Headers } from '../frames/frame.ts';
import { Address, type Kind } from '../names/address.ts';
import { AwaitedLink, LinkError } from './awaited-link.ts';
import type { RouteOptions } from './route.ts';
import { mayHideItsBody, sendHeaders } from './translation.ts';

export interface ScheduleCounts {
  moved: number;
  /** Those that stay in ActiveMQ until they fire. */
  left: number;
}

const MANAGEMENT = '/topic/ActiveMQ.Scheduler.Management';
const REPLIES = '/temp-queue/schedules';
const [DELAY, PERIOD, REPEAT, CRON] = [
  'AMQ_SCHEDULED_DELAY',
  'AMQ_SCHEDULED_PERIOD',
  'AMQ_SCHEDULED_REPEAT',
  'AMQ_SCHEDULED_CRON',
] as const;
/** A message that is due sooner might fire in ActiveMQ while it is being moved, and so arrive twice. */
const SOONEST_MS = 30_000;
/** Delayed messages are fetched by the minute in which they are due. */
const SLOT_MS = 60_000;
/** How far a producer's clock may be from ActiveMQ's. */
const SKEW_MS = 5000;
/** How long the probe's schedule lasts if the bridge dies before removing it. It then fires into nothing. */
const PROBE_DELAY_MS = 600_000;

/** Moves cron and delayed messages from ActiveMQ's scheduler to Hoofbeat's. Each is removed only after its receipt. */
export class ScheduleMover {
  readonly counts: ScheduleCounts = { moved: 0, left: 0 };
  private readonly source: AwaitedLink;
  private readonly target: AwaitedLink;

  constructor(
    private readonly patterns: readonly Address[],
    private readonly options: RouteOptions,
  ) {
    this.source = new AwaitedLink('from', options.from, options.clock);
    this.target = new AwaitedLink('to', options.to, options.clock);
  }

  /** Rejects with a LinkError. Running it again is safe. */
  async run(): Promise<void> {
    try {
      await Promise.all([
        this.source.expect('activemq', 'ActiveMQ Classic'),
        this.target.expect('hoofbeat', 'Hoofbeat'),
      ]);
      await this.source.request('SUBSCRIBE', Object.entries({ id: 'schedules', destination: REPLIES }));
      for (const slot of await this.moveCrons()) await this.moveDelayed(slot);
    } finally {
      this.stop();
    }
  }

  stop(): void {
    for (const { link } of [this.source, this.target]) link.lose('The bridge has stopped.');
  }

  /** Goes through all schedules, and resolves with the slots in which delayed messages are due. */
  private async moveCrons(): Promise<Set<number>> {
    // A scheduler that cannot be browsed looks just like an empty one, unless it is known to hold something.
    await this.source.request('SEND', Object.entries({ destination: REPLIES, [DELAY]: `${PROBE_DELAY_MS}` }));
    const slots = new Set<number>();
    const crons: Frame[] = [];
    let probe: Frame | undefined;
    await this.browse({}, (job) => {
      if (job.headers.get('original-destination') === REPLIES) probe = job;
      if (!this.isChosen(job)) return;
      this.counts.left++;
      const dueAt = dueTimeOf(job);
      if (job.headers.get(CRON)) crons.push(job);
      else if (dueAt !== undefined) slots.add(slotOf(dueAt));
    });
    if (!probe) throw new LinkError('from', { message: UNBROWSABLE, isRefusal: false });
    await this.remove(probe);
    await this.moveAll(crons);
    return slots;
  }

  /** ActiveMQ does not tell when a message is due. Being listed for this slot shows that its `timestamp` is right. */
  private async moveDelayed(slot: number): Promise<void> {
    const jobs: Frame[] = [];
    const range = { ACTION_START_TIME: `${slot - SKEW_MS}`, ACTION_END_TIME: `${slot + SLOT_MS + SKEW_MS}` };
    await this.browse(range, (job) => {
      const dueAt = dueTimeOf(job);
      if (this.isChosen(job) && dueAt !== undefined && slotOf(dueAt) === slot) jobs.push(job);
    });
    await this.moveAll(jobs);
  }

  private async moveAll(jobs: Frame[]): Promise<void> {
    const { allowEmpty, clock } = this.options;
    for (const job of jobs) {
      if ((dueTimeOf(job) ?? Infinity) < clock.now() + SOONEST_MS) continue;
      if (!allowEmpty && mayHideItsBody(job, 'activemq')) continue;
      await this.target.request('SEND', scheduleHeaders(job, clock.now()), job.body);
      await this.remove(job);
      this.counts.moved++;
      this.counts.left--;
    }
  }

  private isChosen({ headers }: Frame): boolean {
    const destination = headers.get('original-destination') ?? '';
    const [, kind, name] = /^\/(queue|topic)\/([^,]+)$/.exec(destination) ?? [];
    return name !== undefined && this.patterns.some((pattern) => pattern.covers(Address.of(kind as Kind, name)));
  }

  private async browse(range: Record<string, string>, onJob: (job: Frame) => void): Promise<void> {
    const { source } = this;
    const ended = new Promise<void>((resolve) => {
      source.onMessage = (reply) => {
        if (reply.headers.has('scheduledJobId')) onJob(reply);
        else if (reply.headers.has('last')) resolve();
      };
    });
    const browse = { destination: MANAGEMENT, AMQ_SCHEDULER_ACTION: 'BROWSE', 'reply-to': REPLIES, ...range };
    await source.request('SEND', Object.entries(browse));
    // The list has no end of its own.
    await source.request('SEND', Object.entries({ destination: REPLIES, priority: '0', last: 'true' }));
    await source.unlessLost(ended);
  }

  private remove({ headers }: Frame): Promise<void> {
    const scheduledJobId = headers.get('scheduledJobId');
    const removal = { destination: MANAGEMENT, AMQ_SCHEDULER_ACTION: 'REMOVE', scheduledJobId };
    return this.source.request('SEND', Object.entries(removal));
  }
}

const UNBROWSABLE =
  'Its scheduler cannot be browsed over STOMP. That needs schedulerSupport="true", and XStream and Jettison on the ' +
  "class path, which Debian's package lacks. Or leave out --scheduled, and let the bridge run while the messages fire.";

/** Undefined for a cron, and for a message that repeats, since ActiveMQ does not tell how many repeats are left. */
function dueTimeOf({ headers }: Frame): number | undefined {
  const number = (name: string): number => Number(headers.get(name)) || 0;
  if (headers.get(CRON) || number(REPEAT) !== 0) return undefined;
  return number('timestamp') + (number(DELAY) || number(PERIOD));
}

function slotOf(time: number): number {
  return time - (time % SLOT_MS);
}

function scheduleHeaders(job: Frame, now: number): Headers {
  const key = `activemq ${job.headers.get('scheduledJobId')}`;
  const destination = job.headers.get('original-destination') as string;
  const headers = sendHeaders({ message: job, source: 'activemq', destination, key, receivedAt: now }, 'hoofbeat', now);
  // In a listed copy, ActiveMQ has written over these and `persistent`.
  for (const name of ['type', 'original-destination', 'original-message-id', 'scheduledJobId']) headers.delete(name);
  headers.set('persistent', 'true');
  // An idempotency key lasts only minutes, and a move that was cut short may be run again much later.
  headers.set('schedule-key', key);
  const dueAt = dueTimeOf(job);
  if (dueAt !== undefined) headers.set('AMQ_SCHEDULED_TIME', String(dueAt));
  for (const name of dueAt === undefined ? [CRON, DELAY, PERIOD, REPEAT] : []) {
    const value = job.headers.get(name);
    if (value !== undefined) headers.set(name, value);
  }
  // In ActiveMQ a message's time to live starts again when it fires.
  const [expires, sentAt] = [Number(headers.get('expires')), Number(headers.get('timestamp'))];
  if (expires > 0 && sentAt > 0) headers.set('expires', String((dueAt ?? now) + expires - sentAt));
  return headers;
}
