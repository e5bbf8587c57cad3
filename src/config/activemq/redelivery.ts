import type { Address } from '../../names/address.ts';
import { DEFAULT_POLICY, type RedeliveryPolicy } from '../settings.ts';
import { DestinationMap } from './destination-map.ts';
import type { Element } from './element.ts';

const DEFAULTS = DEFAULT_POLICY.redelivery;

export interface Retries {
  patterns: Address[];
  for(address: Address): { redelivery: Partial<RedeliveryPolicy>; thenDrops: boolean };
}

/** What the broker's redeliveryPlugin does, if it has one. */
export function retriesOf(broker: Element): Retries | undefined {
  const plugin = broker.first('plugins', 'redeliveryPlugin');
  if (!plugin) return undefined;
  const map = plugin.first('redeliveryPolicyMap', 'redeliveryPolicyMap');
  const policies = new DestinationMap(
    map?.all('redeliveryPolicyEntries', 'redeliveryPolicy') ?? [],
    map?.first('defaultEntry', 'redeliveryPolicy'),
    redeliveryOf,
  );
  const dropsSpent = plugin.flag('sendToDlqIfMaxRetriesExceeded') === false;
  const dropsUnmatched = plugin.flag('fallbackToDeadLetter') === false;
  if (dropsSpent || dropsUnmatched) {
    plugin.note('drops failed messages but keeps expired ones. It becomes "strategy: discard", which drops both.');
  }
  return {
    patterns: policies.patterns,
    for(address: Address): ReturnType<Retries['for']> {
      const redelivery = policies.choose(address);
      if (redelivery) return { redelivery, thenDrops: dropsSpent };
      return { redelivery: { maximumRedeliveries: 0 }, thenDrops: dropsUnmatched };
    },
  };
}

function redeliveryOf(policy: Element): Partial<RedeliveryPolicy> {
  const redeliveryDelay = policy.whole('redeliveryDelay', 0) ?? DEFAULTS.redeliveryDelay;
  const multiplier = policy.decimal('backOffMultiplier') ?? DEFAULTS.backOffMultiplier;
  const cap = policy.whole('maximumRedeliveryDelay', -1) ?? DEFAULTS.maximumRedeliveryDelay;
  const percent = policy.whole('collisionAvoidancePercent', 0, 100);
  return {
    maximumRedeliveries: policy.whole('maximumRedeliveries', -1) ?? DEFAULTS.maximumRedeliveries,
    initialRedeliveryDelay: policy.whole('initialRedeliveryDelay', 0) ?? DEFAULTS.initialRedeliveryDelay,
    redeliveryDelay,
    // ActiveMQ backs off only with a multiplier above 1, and lets redeliveryDelay outrank a lower cap.
    useExponentialBackOff: (policy.flag('useExponentialBackOff') ?? false) && multiplier > 1,
    backOffMultiplier: Math.max(multiplier, 1),
    maximumRedeliveryDelay: cap < 0 ? cap : Math.max(cap, redeliveryDelay),
    useCollisionAvoidance: policy.flag('useCollisionAvoidance') ?? false,
    collisionAvoidanceFactor: percent === undefined ? DEFAULTS.collisionAvoidanceFactor : percent / 100,
  };
}
