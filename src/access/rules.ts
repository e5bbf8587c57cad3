import type { Rule } from '../config/settings.ts';
import { type Address, parseMatch, virtualTopicOf } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';
import { ADMINS } from './groups.ts';

type Right = 'read' | 'write';

const USERS_DEAD_LETTERS = '/queue/ActiveMQ.DLQ.User';

/** Which groups may read and write which destinations. */
export class Rules {
  private readonly tree = new PatternTree<Record<Right, Set<string>>>();

  constructor(rules: readonly Rule[]) {
    for (const { match, read, write } of rules) {
      this.tree.add(parseMatch(match), { read: new Set(read), write: new Set(write) });
    }
  }

  mayRead(groups: readonly string[], address: Address): boolean {
    // Only its owner can name a per-user destination in SUBSCRIBE.
    if (address.scope === 'user' || groups.includes(ADMINS)) return true;
    return address.full !== USERS_DEAD_LETTERS && this.allow('read', groups, address);
  }

  mayWrite(groups: readonly string[], address: Address): boolean {
    return groups.includes(ADMINS) || this.allow('write', groups, address.generic);
  }

  private allow(right: Right, groups: readonly string[], address: Address): boolean {
    if (!this.tree.find(address).some((rule) => groups.some((group) => rule[right].has(group)))) return false;
    // To read a virtual topic's queue is to read the topic, and what is written to it passes for the topic's.
    const topic = virtualTopicOf(address);
    return !topic || this.allow(right, groups, topic);
  }
}
