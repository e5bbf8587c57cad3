import Denque from 'denque';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { Topics } from '../topics/topics.ts';
import type { Backpressure } from './commit/backpressure.ts';
import type { Publisher } from './commit/publisher.ts';
import type { Uses } from './context.ts';
import { bytesOf, type Draft, readDraft } from './messages/draft.ts';
import type { Sender } from './messages/sender.ts';
import type { TopicBindings } from './queues/topic-bindings.ts';

// One NACK may make thousands of dead letters. Above this load on the journal, their advisories wait for a later write.
const MOST_LOAD = 4;
const HEADERS = new Map([['content-type', 'application/json']]);

export interface AdvisoriesParts {
  readonly topics: Pick<Topics, 'countSubscribers'>;
  readonly bindings: Pick<TopicBindings, 'hasAny'>;
  readonly publisher: Pick<Publisher, 'publish'>;
  readonly backpressure: Pick<Backpressure, 'whenRoom'>;
  readonly sender: Sender;
}

/** Publishes the broker's own events on `/topic/Hoofbeat.Advisory.…`, as ordinary persistent messages. */
export class Advisories {
  private readonly refusals: RefusalLog;
  /** Those that wait for the disk, the oldest first. */
  private readonly waiting = new Denque<Draft>();
  private isStopped = false;

  constructor(
    private readonly context: Uses<'journal' | 'policies' | 'taps' | 'now' | 'log' | 'clock' | 'memory'>,
    private readonly parts: AdvisoriesParts,
  ) {
    this.refusals = new RefusalLog(context);
  }

  /** Whether some wait for the disk. What could make more should then wait too, or they would pile up. */
  get isBehind(): boolean {
    return !this.waiting.isEmpty();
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
    const { journal, memory, now } = this.context;
    const draft = readDraft([topic], HEADERS, Buffer.from(JSON.stringify(fields)), this.parts.sender, now);
    if (!this.isBehind && journal.load <= MOST_LOAD) {
      this.send(draft);
      return;
    }
    this.waiting.push(draft);
    memory.charge(bytesOf(draft));
    this.parts.backpressure.whenRoom(() => this.sendOldest());
  }

  stop(): void {
    this.isStopped = true;
    while (this.isBehind) this.sendOldest();
  }

  private sendOldest(): void {
    const draft = this.waiting.shift();
    if (!draft) return;
    this.context.memory.charge(-bytesOf(draft));
    this.send(draft);
  }

  private send(draft: Draft): void {
    // It must not overtake the change that it reports.
    draft.sender.round = this.context.journal.lastRound;
    try {
      this.parts.publisher.publish([draft], [], undefined);
    } catch (error) {
      if (!(error instanceof StompError)) throw error;
      this.refusals.note(`An advisory was dropped. ${error.message}`, undefined, {
        code: error.code,
        topic: draft.addresses[0]?.full,
      });
    }
  }
}
