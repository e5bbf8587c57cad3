import type { AuthConfig, Config } from './config.ts';
import { expressionsIn } from './schema/destinations.ts';
import { type AuthSettings, DEFAULT_SETTINGS, type Settings } from './settings.ts';

export const STORE_DEFAULTS = { leaseMs: 5000, name: 'hoofbeat' };
const DRAIN_MS_ON_POSTGRES = 5000;
export const JWT_DEFAULTS = { groupsClaim: 'groups' };

/** Destination entries get no defaults here: `Policies` merges the ones that match each destination. */
export function withDefaults({ store, auth, discardDeadLetters, ...config }: Config): Settings {
  const defaults = structuredClone(DEFAULT_SETTINGS);
  const discard = { ...defaults.discardDeadLetters, ...discardDeadLetters };
  return {
    ...defaults,
    ...(store && { drainMs: DRAIN_MS_ON_POSTGRES }),
    ...config,
    ws: { ...defaults.ws, ...config.ws },
    tcp: { ...defaults.tcp, ...config.tcp },
    http: { ...defaults.http, ...config.http },
    limits: { ...defaults.limits, ...config.limits },
    discardDeadLetters: { ...discard, dropOnly: expressionsIn(discard.dropOnly) },
    ...(store && { store: { ...STORE_DEFAULTS, ...store } }),
    ...(auth && { auth: authWithDefaults(auth) }),
  };
}

function authWithDefaults({
  users = [],
  jwt,
  anonymous = false,
  rules = [],
  authorize,
  quotas = [],
}: AuthConfig): AuthSettings {
  return {
    users: users.map((user) => ({ groups: [], ...user })),
    ...(jwt && { jwt: { ...JWT_DEFAULTS, ...jwt } }),
    anonymous,
    rules: rules.map((rule) => ({ read: [], write: [], ...rule })),
    ...(authorize && { authorize }),
    quotas,
  };
}
