import type { Config } from '../../src/config/config.ts';
import type { Received } from '../support/client.ts';
import { withQuota } from '../support/quotas.ts';
import { type Policy, World } from '../support/world.ts';

export const CHAT = '/topic/chat.a';
export const WHO = '/presence/chat.a';
export const GATHER = 250;
export const GRACE = 3000;

export const chatConfig = (policy: Policy = { presence: 'names' }, config: Config = {}, quota = {}) =>
  withQuota(quota, { destinations: [{ match: '/topic/chat.*', ...policy }], ...config });

export const chatWorld = (...settings: Parameters<typeof chatConfig>) => World.open(chatConfig(...settings));

/** Takes all that is in the inbox, and gives the JSON of each, with its `snapshot` header if it has one. */
export const reports = ({ inbox }: { inbox: Received[] }) =>
  inbox.splice(0).map(({ body, headers: { snapshot } }) => ({ ...JSON.parse(body), ...(snapshot && { snapshot }) }));

export const snapshot = (joined: string[], count = joined.length) => ({ snapshot: 'true', joined, left: [], count });
