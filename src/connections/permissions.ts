import type { Access } from '../access/access.ts';
import type { Answer, Question } from '../access/authorizer.ts';
import type { Identity } from '../access/identity.ts';
import type { Action } from '../config/settings.ts';
import { type Address, isAdvisory } from '../names/address.ts';
import type { Policies } from '../policy/policies.ts';
import { quote, StompError } from '../runtime/errors.ts';

const NO_QUESTIONS: readonly Question[] = [];

/** A renewal or a reload replaces these, so they are read for each check. */
export interface Requester {
  readonly identity: Identity;
  readonly access: Access;
}

/** A check that cannot be finished until the authorizer has answered. Where nothing waits for that, it is a refusal. */
export class Unanswered extends StompError {
  constructor(readonly questions: readonly Question[]) {
    super('authorization-unavailable', 'The application at auth.authorize has not been asked yet. Try again shortly.');
  }
}

/** Decides what one client may do: by the rules, and where they do not allow it, by the authorizer's answers. */
export class Permissions {
  /** The answers that the running `retry` waited for. They count even if their `ttl` is 0. */
  private awaited: Map<string, Answer> | undefined = undefined;

  constructor(
    private readonly client: Requester,
    private readonly core: { readonly policies: Pick<Policies, 'holdsDeadLetters'> },
  ) {}

  /** The questions that must each get a yes: none if the rules allow it, and undefined if nothing can. */
  questionsAbout(action: Action, address: Address): readonly Question[] | undefined {
    const { identity, access } = this.client;
    // No rule covers a temporary destination. Anyone may answer to one, and `Rights` checks who reads it.
    if (address.scope === 'temporary') return NO_QUESTIONS;
    if (action === 'read' ? access.mayRead(identity, address) : access.mayWrite(identity, address)) return NO_QUESTIONS;
    const questions = access.questionsAbout(identity, action, address);
    return questions && this.core.policies.holdsDeadLetters(address) ? undefined : questions;
  }

  /** Throws `forbidden` or `Unanswered` unless all are allowed. Returns whether the rules alone allow them. */
  check(action: Action, addresses: Iterable<Address>): boolean {
    const unanswered: Question[] = [];
    let isByRules = true;
    for (const address of addresses) {
      const questions = this.questionsAbout(action, address);
      if (!questions) throw this.forbidden(action, address);
      for (const question of questions) {
        const answer = this.answerTo(question);
        if (answer?.isAllowed === false) throw this.forbidden(action, address, true);
        if (!answer) unanswered.push(question);
        isByRules = false;
      }
    }
    if (unanswered.length > 0) throw new Unanswered(unanswered);
    return isByRules;
  }

  answerTo(question: Question): Answer | undefined {
    return this.awaited?.get(question.key) ?? question.authorizer.recall(question);
  }

  /** Runs `act`, and again once any questions that it raises have answers. It must check before it changes anything. */
  async attempt<Result>(act: () => Result | Promise<Result>): Promise<Result> {
    try {
      return act();
    } catch (error) {
      if (!(error instanceof Unanswered)) throw error;
      return this.retry(error, () => this.attempt(act));
    }
  }

  /** Asks the questions, and then runs `act`, whose checks see the answers. */
  async retry<Result>({ questions }: Unanswered, act: () => Result | Promise<Result>): Promise<Result> {
    // Those of an earlier round are kept, or two checks with a `ttl` of 0 would each undo the other for ever.
    const answers = new Map(this.awaited);
    await Promise.all(questions.map(async (one) => answers.set(one.key, await one.authorizer.answer(one))));
    this.awaited = answers;
    try {
      return act();
    } finally {
      this.awaited = undefined;
    }
  }

  private forbidden(action: Action, address: Address, isByAuthorizer = false): StompError {
    if (action === 'write' && isAdvisory(address)) {
      return new StompError('forbidden', `Only the broker sends to ${quote(address.full)}. Use another topic.`);
    }
    return forbidden(
      action === 'read' ? 'subscribe to' : 'send to',
      address.full,
      this.client.identity,
      isByAuthorizer,
    );
  }
}

export function forbidden(
  action: string,
  name: string,
  { user, segments }: Identity,
  isByAuthorizer = false,
): StompError {
  const who = user === undefined ? 'An anonymous client' : `The user ${quote(user)}`;
  const byRule = `Ask for a rule that allows it${segments ? ', or renew the token if the right is new' : ''}`;
  const cure = isByAuthorizer ? 'The application at auth.authorize said no' : byRule;
  return new StompError('forbidden', `${who} may not ${action} ${quote(name)}. ${cure}.`);
}
