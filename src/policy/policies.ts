import {
  DEFAULT_POLICY,
  DEFAULT_SETTINGS,
  type DestinationEntry,
  type DestinationPolicy,
  type Settings,
} from '../config/settings.ts';
import { type Address, parseMatch } from '../names/address.ts';
import { PatternTree } from '../names/pattern-tree.ts';

export const USER_DEAD_LETTERS = 'ActiveMQ.DLQ.User';

const BUILT_IN: DestinationEntry[] = [
  { match: '/user/topic/>', history: { messages: 100, maxAge: 300_000 } },
  // Most users never come back for some of their notices, and as dead letters those would stay for ever.
  { match: '/user/queue/>', deadLetter: { processExpired: false } },
];
const MAX_REMEMBERED = 10_000;

interface Ranked {
  entry: DestinationEntry;
  /** Sorts the less specific first. */
  specificity: string;
  position: number;
}

/** Which settings apply to which destination. */
export class Policies {
  readonly discard: Settings['discardDeadLetters'];
  readonly hasIdleExpiry: boolean;
  private readonly entries = new PatternTree<Ranked>();
  /** The patterns of the entries that turn history off. */
  private readonly withoutHistory: Address[] = [];
  private readonly merged = new Map<string, DestinationPolicy>();
  private readonly deadLetterNames = new Set([USER_DEAD_LETTERS]);
  private readonly deadLetterPrefixes: string[] = [];
  private readonly dropOnly: RegExp[];

  static of(destinations: DestinationEntry[]): Policies {
    return new Policies({ destinations, discardDeadLetters: DEFAULT_SETTINGS.discardDeadLetters });
  }

  constructor(settings: Pick<Settings, 'destinations' | 'discardDeadLetters'>) {
    [...BUILT_IN, ...settings.destinations].forEach((entry, position) => {
      const pattern = parseMatch(entry.match);
      this.entries.add(pattern, { entry, specificity: specificityOf(pattern), position });
      if (entry.history?.messages === 0 || entry.history?.maxBytes === 0) this.withoutHistory.push(pattern);
    });
    for (const { deadLetter } of [DEFAULT_POLICY, ...settings.destinations]) {
      if (deadLetter?.queue) this.deadLetterNames.add(deadLetter.queue);
      if (deadLetter?.queuePrefix) this.deadLetterPrefixes.push(deadLetter.queuePrefix);
      if (deadLetter?.topicPrefix) this.deadLetterPrefixes.push(deadLetter.topicPrefix);
    }
    this.hasIdleExpiry = settings.destinations.some(({ idleExpiry }) => idleExpiry);
    this.discard = settings.discardDeadLetters;
    this.dropOnly = this.discard.dropOnly.map((source) => new RegExp(`^(?:${source})$`));
  }

  for(address: Address): DestinationPolicy {
    const matching = this.entries.find(address.generic);
    if (matching.length === 0) return DEFAULT_POLICY;
    // Destinations that match the same entries share one policy, however many they are.
    const key = matching.map(({ position }) => position).join();
    let policy = this.merged.get(key);
    if (!policy) {
      if (this.merged.size >= MAX_REMEMBERED) this.merged.clear();
      policy = matching.sort(leastSpecificFirst).reduce(overlay, DEFAULT_POLICY);
      if (policy.history.maxBytes > 0 && matching.every(({ entry }) => entry.history?.messages === undefined))
        policy.history.messages = Number.MAX_SAFE_INTEGER;
      this.merged.set(key, policy);
    }
    return policy;
  }

  /** Whether every topic that a name or pattern can match is sure to have a history. */
  keepsHistoryOfAll(address: Address): boolean {
    const { generic } = address;
    const hasException = this.withoutHistory.some((pattern) => !pattern.covers(generic) && overlap(pattern, generic));
    return !hasException && this.for(address).history.messages > 0;
  }

  /** It goes by the name, for topics too. Otherwise a dead letter that failed on a topic would be published there again. */
  holdsDeadLetters({ scope, name }: Address): boolean {
    if (scope !== 'public') return false;
    return this.deadLetterNames.has(name) || this.deadLetterPrefixes.some((prefix) => name.startsWith(prefix));
  }

  discardsDeadLettersOf({ scope, kind, name }: Address): boolean {
    if (this.discard.dropAll || this.dropOnly.some((expression) => expression.test(name))) return true;
    return (
      scope === 'temporary' && (kind === 'queue' ? this.discard.dropTemporaryQueues : this.discard.dropTemporaryTopics)
    );
  }
}

/** Whether some name matches both. */
function overlap(one: Address, other: Address): boolean {
  if (one.root !== other.root) return false;
  for (let at = 0; ; at++) {
    const pair = [one.segments[at], other.segments[at]];
    if (pair.includes('>')) return true;
    if (pair.includes(undefined)) return pair[0] === pair[1];
    if (pair[0] !== pair[1] && !pair.includes('*')) return false;
  }
}

// A digit for each segment, higher for a more specific one. The last 2 ranks `a` above `a.>`, which also matches `a`.
function specificityOf(pattern: Address): string {
  return `${pattern.segments.map((segment) => (segment === '>' ? 0 : segment === '*' ? 1 : 2)).join('')}2`;
}

function leastSpecificFirst(a: Ranked, b: Ranked): number {
  if (a.specificity === b.specificity) return a.position - b.position;
  return a.specificity < b.specificity ? -1 : 1;
}

function overlay(policy: DestinationPolicy, { entry }: Ranked): DestinationPolicy {
  const { match: _, redelivery, deadLetter, history, rateLimit, ...plain } = entry;
  return {
    ...policy,
    ...plain,
    redelivery: { ...policy.redelivery, ...redelivery },
    deadLetter: { ...policy.deadLetter, ...deadLetter },
    history: { ...policy.history, ...history },
    rateLimit: { ...policy.rateLimit, ...rateLimit },
  };
}
