import { DEFAULT_SETTINGS, type DestinationEntry, type Settings } from '../../src/config/settings.ts';
import type { Random } from './random.ts';

export const USER = 'ann';
export const CLIENT_ID = 'shop';
export const WORK_QUEUES = ['/queue/work.a', '/queue/work.b', '/queue/work.c'];
export const NEWS_TOPICS = ['/topic/news.a', '/topic/news.b'];
export const VIRTUAL_TOPIC = '/topic/VirtualTopic.v';
export const VIRTUAL_QUEUES = ['/queue/Consumer.A.VirtualTopic.v', '/queue/Consumer.B.VirtualTopic.v'];
export const INBOX = { sentTo: `/user/${USER}/queue/inbox`, readAs: '/user/queue/inbox' };
export const TEMPORARY_QUEUE = '/temp-queue/replies';
export const SHARED_DEAD_LETTERS = '/queue/ActiveMQ.DLQ';
/** Only a cron sends to it. */
export const TICKS = '/queue/ticks';
export const DEDUP_WINDOW_MS = 3_600_000;
export const HISTORY_MS = 10_000;
export const LONGEST_WAIT_MS = 2000;
/** For how long the stream between an edge and the leader may stand still. */
export const LONGEST_STALL_MS = 100;

/** Each selector with its meaning, over the header `n`. */
export const SELECTORS: Record<string, (n: number) => boolean> = {
  'n < 5': (n) => n < 5,
  'n >= 5': (n) => n >= 5,
  'n = 7 OR n BETWEEN 0 AND 1': (n) => n === 7 || n <= 1,
};

export const DURABLES: Record<string, { destination: string; topics: string[]; selector?: string }> = {
  one: { destination: '/topic/news.a', topics: ['/topic/news.a'] },
  all: { destination: '/topic/news.>', topics: NEWS_TOPICS },
  some: { destination: '/topic/news.*', topics: NEWS_TOPICS, selector: 'n < 5' },
};

/** What the checker is told of a queue's policy. It is not worked out by the broker's code. */
export interface Rules {
  maximumRedeliveries: number;
  shortestWaitMs: number;
  isStrict: boolean;
  strategy: 'shared' | 'individual' | 'discard';
  processExpired: boolean;
  processNonPersistent: boolean;
  rateLimit?: { messages: number; per: number };
  maxInFlight?: number;
}

/** One seed's world. Each feature and fault is left out of some seeds, so that the others get to pile up. */
export class Plan {
  readonly settings: Settings;
  readonly ackTimeout: number;
  readonly maxMessages: number;
  readonly historyMessages: number;
  readonly steps: number;
  readonly clients: number;
  readonly slowestDiskMs: number;
  private readonly rules = new Map<string, Rules>();
  private readonly shares = new Map<string, number>();

  constructor(
    private readonly random: Random,
    readonly edges: number,
  ) {
    this.steps = random.between(40, 260);
    this.clients = random.between(2, 5);
    this.slowestDiskMs = random.pick([0, 2, 10, 10, 60]);
    this.ackTimeout = random.pick([0, 0, 0, 0, 700]);
    this.maxMessages = random.chance(0.1) ? 25 : 0;
    this.historyMessages = random.pick([0, 5, 1000]);
    const everywhere = { ackTimeout: this.ackTimeout, maxMessages: this.maxMessages, dedupWindow: DEDUP_WINDOW_MS };
    const matches = [...WORK_QUEUES, ...VIRTUAL_QUEUES, '/topic/news.>', INBOX.readAs];
    this.settings = {
      ...DEFAULT_SETTINGS,
      destinations: [
        ...['/queue/>', '/topic/>', '/user/queue/>'].map((match) => ({ match, ...everywhere })),
        { match: '/topic/news.*', history: { messages: this.historyMessages, maxAge: HISTORY_MS } },
        { match: TICKS, maxMessages: 0 },
        ...matches.map((match) => this.entryFor(match)),
      ],
      limits: { ...DEFAULT_SETTINGS.limits, memoryBytes: random.pick([2 ** 17, 2 ** 18, 2 ** 20, 2 ** 28]) },
    };
  }

  /** How much this seed makes of something that is usually given `usual`: none, that, or more. */
  weight(name: string, usual: number): number {
    if (!this.shares.has(name)) this.shares.set(name, this.random.pick([0, 0, 1, 1, 1, 3]));
    return usual * (this.shares.get(name) as number);
  }

  uses(name: string, usualChance: number): boolean {
    return this.random.chance(this.weight(name, usualChance));
  }

  /** One of `names`, of which this seed favours some. */
  among(names: readonly string[]): string {
    return this.random.weighted(names.map((name) => [0.02 + this.weight(name, 1), name]));
  }

  /** A queue that has no entry is a dead-letter queue or a temporary one. */
  rulesOf(queue: string): Rules {
    const isDead = queue.startsWith(SHARED_DEAD_LETTERS);
    return (
      this.rules.get(queue in DURABLES ? '/topic/news.>' : queue) ?? {
        maximumRedeliveries: isDead ? Infinity : 6,
        shortestWaitMs: 1000,
        isStrict: false,
        strategy: 'discard',
        processExpired: false,
        processNonPersistent: false,
      }
    );
  }

  /** Where a queue's dead letters go. For a durable subscription, `topic` is where the message was sent. */
  deadLetterQueueOf(queue: string, topic: string): string {
    if (queue === INBOX.readAs) return `${SHARED_DEAD_LETTERS}.User`;
    if (this.rulesOf(queue).strategy !== 'individual') return SHARED_DEAD_LETTERS;
    return queue in DURABLES
      ? topic.replace('/topic/', `${SHARED_DEAD_LETTERS}.Topic.`)
      : queue.replace('/queue/', `${SHARED_DEAD_LETTERS}.Queue.`);
  }

  private entryFor(match: string): DestinationEntry {
    const { random } = this;
    const maximumRedeliveries = random.pick([0, 1, 2, 2, 3, -1]);
    const waitMs = random.pick([0, 20, 300]);
    const isStrict = random.chance(0.15);
    const deadLetter = {
      strategy: random.pick(['shared', 'shared', 'individual', 'individual', 'discard'] as const),
      processExpired: random.chance(0.85),
      processNonPersistent: random.chance(0.4),
    };
    const limits = {
      ...(this.uses('rate limit', 0.2) && {
        rateLimit: { messages: random.pick([1, 4]), per: random.pick([30, 400]) },
      }),
      ...(this.uses('in flight', 0.15) && { maxInFlight: random.pick([1, 3]) }),
    };
    this.rules.set(match, {
      maximumRedeliveries: maximumRedeliveries < 0 ? Infinity : maximumRedeliveries,
      shortestWaitMs: waitMs,
      isStrict,
      ...deadLetter,
      ...limits,
    });
    const redelivery = {
      maximumRedeliveries,
      initialRedeliveryDelay: waitMs,
      redeliveryDelay: waitMs,
      useExponentialBackOff: random.chance(0.3),
      maximumRedeliveryDelay: LONGEST_WAIT_MS,
      nonBlockingRedelivery: !isStrict,
    };
    return { match, redelivery, deadLetter, ...limits };
  }
}
