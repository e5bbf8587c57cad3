import { randomUUID } from 'node:crypto';
import type { Action, AuthorizeSettings } from '../config/settings.ts';
import type { Clock } from '../runtime/clock.ts';
import { authorizationUnavailable, callAuthorizer } from './authorizer-call.ts';
import { fingerprint } from './fingerprint.ts';
import type { Identity } from './identity.ts';

/** It includes the wait for a turn. */
export const ANSWER_WITHIN_MS = 3000;
const REMEMBER_NO_MS = 1000;
const MOST_IN_FLIGHT = { user: 4, all: 64 };
// A user's share has room for the longest composite destination.
const MOST_OPEN = { user: 2048, all: 16_384 };
const MOST_REMEMBERED_BYTES = 16 << 20;
const ANSWER_BYTES = 200;

export interface Question {
  /** Two questions have the same key if the same application would be sent the same request. */
  readonly key: string;
  readonly identity: Identity;
  readonly action: Action;
  readonly destination: string;
  readonly authorizer: Authorizer;
}

export interface Answer {
  readonly isAllowed: boolean;
  readonly ttl: number;
  /** The clock's uptime from which it no longer holds. */
  readonly until: number;
}

/** Runs a limited number of tasks at once, and the others in the order in which they came. */
class Limiter {
  running = 0;
  readonly waiting = new Set<() => void>();

  constructor(private readonly most: number) {}

  /** A task stops counting, or never starts, once `signal` is aborted. */
  enter(signal: AbortSignal, task: () => void): void {
    const start = (): void => {
      this.running++;
      task();
    };
    signal.addEventListener('abort', () => {
      if (this.waiting.delete(start)) return;
      this.running--;
      const [next] = this.waiting;
      if (next && this.waiting.delete(next)) next();
    });
    if (this.running < this.most) start();
    else this.waiting.add(start);
  }
}

/** Asks the application at `auth.authorize`, a few questions at a time, and remembers its answers. */
export class Authorizer {
  private readonly id = randomUUID();
  private readonly fingerprints = new WeakMap<Identity, string>();
  /** The questions that are in flight or waiting for a turn. */
  private readonly open = new Map<string, Promise<Answer>>();
  private readonly everyone = new Limiter(MOST_IN_FLIGHT.all);
  /** Anonymous clients share one, or each new connection would get more turns. */
  private readonly users = new Map<string | undefined, Limiter>();
  /** When `newer` has half of the room, it replaces `older`. */
  private newer = new Map<string, Answer>();
  private older = new Map<string, Answer>();
  private newerBytes = 0;

  constructor(
    readonly application: Pick<AuthorizeSettings, 'url' | 'secret'>,
    private readonly clock: Clock,
  ) {}

  question(identity: Identity, action: Action, destination: string): Question {
    let who = this.fingerprints.get(identity);
    if (who === undefined) {
      who = fingerprint(this.id, identity.user, identity.groups, identity.claims);
      this.fingerprints.set(identity, who);
    }
    return { key: [who, action, destination].join(' '), identity, action, destination, authorizer: this };
  }

  /** The answer that it remembers, if that still holds. */
  recall({ key }: Question): Answer | undefined {
    const answer = this.newer.get(key) ?? this.older.get(key);
    return answer && answer.until > this.clock.uptime() ? answer : undefined;
  }

  /** Rejects with `authorization-unavailable` if there is no answer in time. */
  async answer(question: Question): Promise<Answer> {
    return this.recall(question) ?? this.open.get(question.key) ?? this.ask(question);
  }

  private async ask(question: Question): Promise<Answer> {
    const { key, identity } = question;
    const limiter = this.users.get(identity.user) ?? new Limiter(MOST_IN_FLIGHT.user);
    if (limiter.waiting.size >= MOST_OPEN.user || this.open.size >= MOST_OPEN.all) {
      throw authorizationUnavailable('has too many questions waiting for it');
    }
    this.users.set(identity.user, limiter);
    const over = new AbortController();
    const answered = this.callInTurn(question, limiter, over.signal);
    this.open.set(key, answered);
    try {
      const answer = await answered;
      this.remember(key, answer);
      return answer;
    } finally {
      this.open.delete(key);
      over.abort();
      if (limiter.running === 0) this.users.delete(identity.user);
    }
  }

  /** `over` must be aborted once the result has settled. That frees its turns, and ends a request that is too late. */
  private callInTurn(
    { identity, action, destination }: Question,
    limiter: Limiter,
    over: AbortSignal,
  ): Promise<Answer> {
    const { clock } = this;
    return new Promise((resolve, reject) => {
      const alarm = clock.after(ANSWER_WITHIN_MS, () =>
        reject(authorizationUnavailable(`did not answer within ${ANSWER_WITHIN_MS} ms`)),
      );
      over.addEventListener('abort', () => alarm.cancel());
      const call = async (): Promise<Answer> => {
        const { user = null, groups, claims = '{}' } = identity;
        const request = { user, groups: [...groups], claims: JSON.parse(claims), action, destination };
        const { allow, ttl } = await callAuthorizer(this.application, request, over);
        const holdsMs = allow ? ttl : REMEMBER_NO_MS;
        return { isAllowed: allow, ttl: holdsMs, until: clock.uptime() + holdsMs };
      };
      limiter.enter(over, () => this.everyone.enter(over, () => void call().then(resolve, reject)));
    });
  }

  private remember(key: string, answer: Answer): void {
    if (this.newerBytes >= MOST_REMEMBERED_BYTES / 2) {
      this.older = this.newer;
      this.newer = new Map();
      this.newerBytes = 0;
    }
    if (!this.newer.has(key)) this.newerBytes += ANSWER_BYTES + 2 * key.length;
    this.newer.set(key, answer);
  }
}
