import type { Address } from '../../names/address.ts';
import { Policies } from '../../policy/policies.ts';
import { DEFAULT_SETTINGS, type DestinationEntry, type HistoryPolicy } from '../settings.ts';
import { deadLetterOf } from './dead-letters.ts';
import { DestinationMap } from './destination-map.ts';
import type { Element } from './element.ts';
import { EVERYWHERE, withOverlaps } from './patterns.ts';
import { retriesOf } from './redelivery.ts';

type Fields = Omit<DestinationEntry, 'match'>;

/**
 * In ActiveMQ one entry wins whole; here all matching entries merge, and rank differently. So each pattern and each
 * overlap of patterns, widest first, gets the fields in which ActiveMQ's winner differs from what it would inherit.
 */
export function destinationsOf(broker: Element): DestinationEntry[] {
  const map = broker.first('destinationPolicy', 'policyMap');
  const policies = new DestinationMap(
    map?.all('policyEntries', 'policyEntry') ?? [],
    map?.first('defaultEntry', 'policyEntry'),
    policyOf,
  );
  const retries = retriesOf(broker);
  const idleExpiry = Math.max(broker.whole('offlineDurableSubscriberTimeout', -1) ?? 0, 0);

  function wantedFor(pattern: Address): Fields {
    const { deadLetter, history } = policies.choose(pattern) ?? policyOf(undefined);
    const { redelivery, thenDrops } = retries?.for(pattern) ?? {};
    return {
      ...(redelivery && { redelivery }),
      deadLetter: thenDrops ? { strategy: 'discard' } : deadLetter,
      ...(pattern.kind === 'topic' && { history, idleExpiry }),
    };
  }

  const written: { pattern: Address; entry: DestinationEntry }[] = [];
  for (const pattern of withOverlaps([...EVERYWHERE, ...policies.patterns, ...(retries?.patterns ?? [])])) {
    const destinations = written.filter((wider) => wider.pattern.covers(pattern)).map(({ entry }) => entry);
    const fields = changes(new Policies({ ...DEFAULT_SETTINGS, destinations }).for(pattern), wantedFor(pattern));
    if (fields) written.push({ pattern, entry: { match: pattern.full, ...fields } });
  }
  return written.map(({ entry }) => entry);
}

function policyOf(entry: Element | undefined): Fields {
  entry?.always('prioritizedMessages', true);
  return { deadLetter: deadLetterOf(entry), history: historyOf(entry?.first('subscriptionRecoveryPolicy')) };
}

function historyOf(recovery: Element | undefined): Partial<HistoryPolicy> {
  if (recovery?.first('lastImageSubscriptionRecoveryPolicy')) return { messages: 1 };
  const fixedCount = recovery?.first('fixedCountSubscriptionRecoveryPolicy');
  return { messages: fixedCount ? (fixedCount.whole('maximumSize', 0) ?? 100) : 0 };
}

/** The parts of `wanted`, at any depth, that `inherited` does not have already. */
function changes(inherited: object, wanted: object): object | undefined {
  const changed = Object.entries(wanted).flatMap(([key, value]) => {
    const present = Reflect.get(inherited, key);
    const change = typeof value === 'object' ? changes(present, value) : value;
    return change === undefined || change === present ? [] : [[key, change]];
  });
  return changed.length > 0 ? Object.fromEntries(changed) : undefined;
}
