import type { Action, AuthSettings } from '../config/settings.ts';
import { Address, isAdvisory, parseMatch, virtualTopicOf, watchedTopicOf } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import { claimNamedBy, hasSegment } from './claims.ts';
import { ADMINS } from './groups.ts';
import type { Identity } from './identity.ts';

const USERS_DEAD_LETTERS = '/queue/ActiveMQ.DLQ.User';

interface Rule extends Record<Action, ReadonlySet<string>> {
  /** Each `{claim}` in its pattern, with its position among the segments. */
  readonly claims: readonly { name: string; at: number }[];
}

/** Who may read and write which destinations, and which of them `auth.authorize` decides. */
export class Rules {
  /** The claims that any rule names. */
  readonly claimNames = new Set<string>();
  private readonly tree = new PatternTree<Rule>();
  private readonly authorized = new PatternTree<true>();

  constructor({ rules, authorize }: Pick<AuthSettings, 'rules' | 'authorize'>) {
    for (const { match, read, write } of rules) {
      const written = parseMatch(match);
      const claims = written.segments.flatMap((segment, at) => {
        const name = claimNamedBy(segment);
        return name === undefined ? [] : { name, at };
      });
      for (const { name } of claims) this.claimNames.add(name);
      // The tree finds the rule whatever is in a claim's position, and `hasRule` then compares that with the claim.
      const name = written.segments.map((segment) => (claimNamedBy(segment) ? '*' : segment)).join('.');
      const rule = { read: new Set(read), write: new Set(write), claims };
      this.tree.add(new Address(written.kind, written.scope, written.prefix, name), rule);
    }
    for (const match of authorize?.match ?? []) this.authorized.add(parseMatch(match), true);
  }

  allow(identity: Identity, action: Action, address: Address): boolean {
    if (!this.allowName(identity, action, watchedTopicOf(address))) return false;
    // A virtual topic's queue holds the topic's messages, so it needs the same right on the topic too.
    const topic = virtualTopicOf(address);
    return !topic || this.allowName(identity, action, topic);
  }

  /** The names that the authorizer must allow before `address` may be used, or undefined if that is not for it to say. */
  toAuthorize(identity: Identity, action: Action, given: Address): Address[] | undefined {
    const address = watchedTopicOf(given);
    if (address.isPattern || isAdvisory(address) || address.full === USERS_DEAD_LETTERS) return undefined;
    const names = [address, virtualTopicOf(address) ?? []].flat();
    const unruled = names.filter((name) => !this.allowName(identity, action, name));
    return unruled.every(({ generic }) => this.authorized.find(generic).length > 0) ? unruled : undefined;
  }

  private allowName(identity: Identity, action: Action, address: Address): boolean {
    const isAdmin = identity.groups.includes(ADMINS);
    if (action === 'write') return !isAdvisory(address) && (isAdmin || this.hasRule(identity, action, address.generic));
    // Only its owner can name a per-user destination in SUBSCRIBE.
    if (isAdmin || address.scope === 'user') return true;
    return address.full !== USERS_DEAD_LETTERS && this.hasRule(identity, action, address);
  }

  private hasRule(identity: Identity, action: Action, address: Address): boolean {
    return this.tree
      .find(address)
      .some(
        (rule) =>
          identity.groups.some((group) => rule[action].has(group)) &&
          rule.claims.every(({ name, at }) => hasSegment(identity, name, address.segments[at] as string)),
      );
  }
}
