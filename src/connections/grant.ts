import type { Answer, Question } from '../access/authorizer.ts';
import type { Address } from '../names/address.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import type { StompError } from '../runtime/errors.ts';
import type { Memory } from '../runtime/memory.ts';
import { refuseSubscription } from './errors.ts';
import { forbidden, type Permissions } from './permissions.ts';
import type { Client } from './session-port.ts';

/** However short a `ttl` is, what is running is asked about no more often than this. */
export const LEAST_ASKING_INTERVAL_MS = 250;
const RETRY_MS = { least: 1000, most: 60_000 };
const BYTES_PER = { grant: 400, question: 150 };

export interface GrantContext {
  readonly client: Pick<Client, 'account' | 'refuse' | 'log'>;
  readonly core: { readonly clock: Clock; readonly memory: Memory };
  readonly permissions: Permissions;
}

/** The authorizer's yes to one running subscription. It asks again when that runs out, and on a no ends the connection. */
export class Grant {
  private questions: readonly Question[] = [];
  private alarm: Alarm | undefined = undefined;
  private asking: Promise<void> | undefined = undefined;
  private ttl = 0;
  /** Whether the subscription would outlive an unanswered question: only if the last one got a yes. */
  private mayGoUnanswered = false;
  private bytes = 0;
  private hasEnded = false;

  constructor(
    private readonly subscriptionId: string,
    private readonly addresses: readonly Address[],
    private readonly context: GrantContext,
  ) {}

  /** For a subscription that has just passed its check. */
  start(): void {
    this.setQuestions(this.questionsNow());
    const answers = this.questions.map((question) => this.context.permissions.answerTo(question));
    // An answer may have run out in the moment since the check.
    this.holdUntilFirstEnds(answers.map((answer) => answer ?? { isAllowed: true, ttl: 0, until: 0 }));
  }

  /** For a new token or a reload. Resolves once the subscription has been asked about as things are now. */
  async recheck(): Promise<void> {
    await this.asking;
    const questions = this.questionsNow();
    const isSame = (question: Question, at: number): boolean => question.key === this.questions[at]?.key;
    if (questions.length !== this.questions.length || !questions.every(isSame)) await this.askAgain();
  }

  end(): void {
    this.hasEnded = true;
    this.alarm?.cancel();
    this.charge(0);
  }

  private questionsNow(): Question[] {
    // The session has ended the connection if there is a name that may not even be asked about.
    return this.addresses.flatMap((address) => this.context.permissions.questionsAbout('read', address) ?? []);
  }

  private askAgain(): Promise<void> {
    this.asking ??= this.ask().finally(() => {
      this.asking = undefined;
    });
    return this.asking;
  }

  private async ask(): Promise<void> {
    if (this.hasEnded) return;
    const questions = this.questionsNow();
    const known = new Set(this.questions.map(({ destination }) => destination));
    // A name that a rule allowed until now has never had a yes.
    if (questions.some(({ destination }) => !known.has(destination))) this.mayGoUnanswered = false;
    this.alarm?.cancel();
    this.setQuestions(questions);
    const results = await Promise.allSettled(questions.map((question) => question.authorizer.answer(question)));
    if (this.hasEnded) return;
    const refused = questions[results.findIndex((result) => result.status === 'fulfilled' && !result.value.isAllowed)];
    const unanswered = results.find((result) => result.status === 'rejected');
    if (refused) this.refuse(forbidden('go on reading', refused.destination, refused.identity, true));
    else if (unanswered) this.goUnanswered(unanswered.reason as StompError);
    else this.holdUntilFirstEnds(results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])));
  }

  private holdUntilFirstEnds(answers: Answer[]): void {
    this.mayGoUnanswered = true;
    if (answers.length === 0) return;
    const { until, ttl } = answers.reduce((first, answer) => (answer.until < first.until ? answer : first));
    this.ttl = ttl;
    this.askAfter(Math.max(LEAST_ASKING_INTERVAL_MS, until - this.context.core.clock.uptime()));
  }

  private goUnanswered(error: StompError): void {
    if (!this.mayGoUnanswered) {
      this.refuse(error);
      return;
    }
    this.mayGoUnanswered = false;
    this.context.client.log(error);
    // Questions that failed together are spread out, or their number could make them fail again.
    this.askAfter(Math.max(RETRY_MS.least, (Math.min(this.ttl, RETRY_MS.most) * (1 + Math.random())) / 2));
  }

  private askAfter(ms: number): void {
    this.alarm = this.context.core.clock.after(ms, () => void this.askAgain());
  }

  private refuse(error: StompError): void {
    refuseSubscription(this.context.client, this.subscriptionId, error);
  }

  private setQuestions(questions: readonly Question[]): void {
    this.questions = questions;
    this.charge(questions.reduce((sum, { key }) => sum + BYTES_PER.question + 2 * key.length, BYTES_PER.grant));
  }

  private charge(bytes: number): void {
    const moreBytes = bytes - this.bytes;
    this.bytes = bytes;
    this.context.client.account.hold(moreBytes);
    this.context.core.memory.subscriptions.charge(moreBytes);
  }
}
