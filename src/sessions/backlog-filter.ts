import { refuseSubscription } from '../connections/errors.ts';
import { LEAST_ASKING_INTERVAL_MS } from '../connections/grant.ts';
import { forbidden, type Permissions } from '../connections/permissions.ts';
import type { Client } from '../connections/session-port.ts';
import type { Core, QueueEntry } from '../core/core.ts';
import { type Address, isAdvisory, parseAddress, parseSubscribed } from '../names/address.ts';
import type { StompError } from '../runtime/errors.ts';
import type { TopicMessage } from '../topics/topics.ts';

export interface BacklogContext {
  readonly client: Pick<Client, 'identity' | 'account' | 'refuse'>;
  readonly core: Pick<Core, 'clock'>;
  readonly permissions: Permissions;
}

/**
 * Keeps from the holder of a durable subscription the messages of topics that it may not read now. A backlog can have
 * those because a SUBSCRIBE may give the subscription other topics, and keeps what it holds.
 */
export class BacklogFilter {
  private lastSubscribed: string | undefined = undefined;
  /** What the authorizer last said, so that a backlog moves even if the `ttl` is 0. */
  private lastAnswer: { key: string; isAllowed: boolean; until: number } | undefined = undefined;
  private isAsking = false;

  constructor(
    private readonly subscription: { readonly id: string; readonly addresses: Address[]; readonly hasEnded: boolean },
    private readonly context: BacklogContext,
    private readonly onAnswer: () => void,
  ) {}

  /** Whether it needs no check: it is from a topic in this SUBSCRIBE, whose holder's rights are watched anyway. */
  passes(message: TopicMessage): boolean {
    const { account, identity } = this.context.client;
    if (account.isAdmin) return true;
    const destination = message.header('destination') as string;
    if (destination === this.lastSubscribed) return true;
    if (!anyCovers(this.subscription.addresses, parseSubscribed(destination, identity.user))) return false;
    this.lastSubscribed = destination;
    return true;
  }

  /** Undefined means that the message must wait where it is. `entry` is undefined for a browser's copy. */
  mayRead(message: TopicMessage, entry: QueueEntry | undefined): boolean | undefined {
    if (this.passes(message)) return true;
    const { identity } = this.context.client;
    const topic = parseSubscribed(message.header('destination') as string, identity.user);
    const isAllowed = this.decide(topic);
    const topics = entry?.queue.definition.durable?.topics ?? [];
    if (isAllowed !== false || !anyCovers(topics.map(parseAddress), topic)) return isAllowed;
    // Another holder has since subscribed it to this topic, and is owed the message.
    this.refuse(forbidden('go on reading', topic.full, identity));
    return undefined;
  }

  private decide(topic: Address): boolean | undefined {
    const { permissions, core } = this.context;
    const questions = permissions.questionsAbout('read', topic);
    // A topic needs one question at most.
    const question = questions?.[0];
    if (!question) return questions !== undefined;
    const { lastAnswer } = this;
    const isKnown = lastAnswer?.key === question.key && lastAnswer.until > core.clock.uptime();
    const answer = permissions.answerTo(question) ?? (isKnown ? lastAnswer : undefined);
    if (answer || this.isAsking) return answer?.isAllowed;
    this.isAsking = true;
    question.authorizer.answer(question).then(
      ({ isAllowed }) => {
        const until = core.clock.uptime() + LEAST_ASKING_INTERVAL_MS;
        this.lastAnswer = { key: question.key, isAllowed, until };
        this.isAsking = false;
        this.onAnswer();
      },
      (error: StompError) => this.refuse(error),
    );
    return undefined;
  }

  private refuse(error: StompError): void {
    const { id, hasEnded } = this.subscription;
    if (!hasEnded) refuseSubscription(this.context.client, id, error);
  }
}

function anyCovers(patterns: readonly Address[], topic: Address): boolean {
  return patterns.some((pattern) => pattern.covers(topic) && isAdvisory(pattern) === isAdvisory(topic));
}
