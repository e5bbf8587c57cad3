import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { Topics } from '../topics/topics.ts';
import type { Publisher } from './commit/publisher.ts';
import type { Uses } from './context.ts';
import { readDraft } from './messages/draft.ts';
import type { Sender } from './messages/sender.ts';
import type { TopicBindings } from './queues/topic-bindings.ts';

const HEADERS = new Map([['content-type', 'application/json']]);

export interface AdvisoriesParts {
  readonly topics: Pick<Topics, 'countSubscribers'>;
  readonly bindings: Pick<TopicBindings, 'hasAny'>;
  readonly publisher: Pick<Publisher, 'publish'>;
  readonly sender: Sender;
}

/** Publishes the broker's own events on `/topic/Hoofbeat.Advisory.…`, as ordinary persistent messages. */
export class Advisories {
  private readonly refusals: RefusalLog;
  private isStopped = false;

  constructor(
    private readonly context: Uses<'journal' | 'policies' | 'taps' | 'now' | 'log' | 'clock'>,
    private readonly parts: AdvisoriesParts,
  ) {
    this.refusals = new RefusalLog(context);
  }

  /** Whether a subscription, the topic's history or an operator's tail could take a message. */
  isWanted(topic: Address): boolean {
    const { policies, taps } = this.context;
    const { topics, bindings } = this.parts;
    if (this.isStopped) return false;
    const hasSubscriber = topics.countSubscribers(topic) > 0 || bindings.hasAny(topic) || taps.size > 0;
    return hasSubscriber || policies.for(topic).history.messages > 0;
  }

  /** Never refuses, since the event has happened. An advisory for which there is no room is dropped and logged. */
  publish(topic: Address, fields: object): void {
    if (!this.isWanted(topic)) return;
    const { publisher, sender } = this.parts;
    const draft = readDraft([topic], HEADERS, Buffer.from(JSON.stringify(fields)), sender, this.context.now);
    // It must not overtake the change that it reports.
    sender.round = this.context.journal.lastRound;
    try {
      publisher.publish([draft], [], undefined);
    } catch (error) {
      if (!(error instanceof StompError)) throw error;
      this.refusals.note(`An advisory was dropped. ${error.message}`, undefined, {
        code: error.code,
        topic: topic.full,
      });
    }
  }

  stop(): void {
    this.isStopped = true;
  }
}
