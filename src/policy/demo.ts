import type { DestinationEntry, Settings } from '../config/settings.ts';
import { parseMatch } from '../names/address.ts';

const OFFERS: DestinationEntry = { match: '/topic/shopping-discount', history: { messages: 100 } };
const DEMO_ONLY: DestinationEntry[] = [
  { match: '/user/topic/demo.received', history: { messages: 100, maxAge: 0 } },
  { match: '/topic/demo.order-events', history: { messages: 1000 } },
  { match: '/topic/demo.visitors', presence: 'names', presenceGrace: 1500 },
];

/**
 * Adds the policies that the demo needs to a broker with no auth, the only kind that it runs on. They become entries of
 * the config, because history records which entries were in force to tell whether a subscriber has missed anything.
 */
export function withDemoPolicies(settings: Settings): Settings {
  if (settings.auth) return settings;
  // Other programs use the offers' topic too, so even a wildcard entry of the config decides its history.
  const offers = parseMatch(OFFERS.match);
  const isConfigured = settings.destinations.some(({ match, history }) => history && parseMatch(match).covers(offers));
  return { ...settings, destinations: [...(isConfigured ? [] : [OFFERS]), ...DEMO_ONLY, ...settings.destinations] };
}
