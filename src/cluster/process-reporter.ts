import { createHash } from 'node:crypto';
import type { ConnectionQuestion } from '../admin/connection-questions.ts';
import { countLoggedIn } from '../admin/logged-in.ts';
import type { BrokerIdentity, ProcessStatus } from '../admin/processes.ts';
import type { Settings } from '../config/settings.ts';
import type { DropCause } from '../runtime/counters.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import type { Edge } from './edge.ts';

/** The keys that should be the same on every broker. Ports, hosts and workers may differ. */
const SHARED_KEYS = ['auth', 'allowedOrigins', 'destinations', 'discardDeadLetters', 'limits'] as const;

type Digests = Record<string, string>;

export interface StatusQuestion {
  kind: 'status';
  /** Of the leader's config. */
  digests: Digests;
}

/** What an edge has counted since it linked. */
export interface EdgeCounts {
  delivered: number;
  dropped: Partial<Record<DropCause, number>>;
  exceeded: Record<string, number>;
}

export type StatusAnswer = ProcessStatus & { counts: EdgeCounts };

const knownDigests = new WeakMap<Settings, Digests>();

export function digestsOf(settings: Settings): Digests {
  const digest = (value: unknown): string =>
    createHash('sha256')
      .update(JSON.stringify([value]))
      .digest('base64');
  const digests =
    knownDigests.get(settings) ?? Object.fromEntries(SHARED_KEYS.map((key) => [key, digest(settings[key])]));
  knownDigests.set(settings, digests);
  return digests;
}

/** Answers what the leader asks of an edge on behalf of the API and the metrics. */
export class ProcessReporter {
  private configDiffers: string[] = [];

  constructor(
    private readonly broker: Pick<BrokerView, 'settings' | 'log'> & { readonly identity: BrokerIdentity },
    private readonly isWorker: boolean,
  ) {}

  async answer(edge: Edge, asked: unknown): Promise<unknown> {
    const question = asked as StatusQuestion | ConnectionQuestion;
    if (question.kind === 'status') return this.status(edge, question);
    const { answerAbout } = await import('../admin/connection-questions.ts');
    return answerAbout(edge.connections, this.broker.identity.id, question, ({ session }) => ({
      subscriptions: session.subscriptions,
      inFlight: 0,
      transactions: 0,
    }));
  }

  private async status({ connections }: Edge, { digests }: StatusQuestion): Promise<StatusAnswer> {
    const { counters, users } = connections.context;
    // A worker has its parent's config, and the parent speaks for it.
    if (!this.isWorker) this.compareConfig(digests);
    return {
      connections: await countLoggedIn(connections),
      residentBytes: process.memoryUsage.rss(),
      configDiffers: this.configDiffers,
      counts: {
        delivered: counters.delivered,
        dropped: Object.fromEntries(counters.dropped),
        exceeded: users.exceeded,
      },
    };
  }

  private compareConfig(leaders: Digests): void {
    const own = digestsOf(this.broker.settings);
    const keys = SHARED_KEYS.filter((key) => own[key] !== leaders[key]);
    if (keys.length > 0 && keys.join() !== this.configDiffers.join()) {
      this.broker.log.warn({ settings: keys }, "this broker's config differs from the leader's");
    }
    this.configDiffers = keys;
  }
}
