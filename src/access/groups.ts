export const ADMINS = 'admins';
export const ANONYMOUS = 'anonymous';
/** A name in `auth.quotas` alone. In a rule it is an ordinary group, which a shop may have had all along. */
export const VISITORS = 'visitors';
const EVERYONE = 'everyone';

/** The broker alone decides who is in these. */
export const ASSIGNED = [ANONYMOUS, EVERYONE];

export const ANONYMOUS_GROUPS: readonly string[] = [ANONYMOUS];

/** The groups of a user that the config names. */
export function configuredGroups(named: readonly string[]): string[] {
  return [...new Set(named.filter((group) => !ASSIGNED.includes(group))), EVERYONE];
}

/** The groups of a token's holder, who cannot claim to be an admin. */
export function tokenGroups(claimed: readonly string[], isAdmin: boolean): string[] {
  return [...configuredGroups(claimed.filter((group) => group !== ADMINS)), ...(isAdmin ? [ADMINS] : [])];
}
