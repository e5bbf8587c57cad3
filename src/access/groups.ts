export const ADMINS = 'admins';
export const ANONYMOUS = 'anonymous';
export const VISITORS = 'visitors';
const EVERYONE = 'everyone';

/** The broker alone decides who is in these. */
export const ASSIGNED = [ANONYMOUS, VISITORS, EVERYONE];

export const ANONYMOUS_GROUPS: readonly string[] = [ANONYMOUS, VISITORS];

/** The groups of a user that the config names. */
export function configuredGroups(named: readonly string[]): string[] {
  return [...new Set(named.filter((group) => !ASSIGNED.includes(group))), EVERYONE];
}

/** The groups of a token's holder, who is either an admin or a visitor. */
export function tokenGroups(claimed: readonly string[], isAdmin: boolean): string[] {
  return [...configuredGroups(claimed.filter((group) => group !== ADMINS)), isAdmin ? ADMINS : VISITORS];
}
