export const ADMINS = 'admins';
export const ANONYMOUS = 'anonymous';
/** Means all visitors only in `auth.quotas`. In a rule it is an ordinary group, since configs may already have one of that name. */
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

/** OAuth puts several values in one string here (RFC 8693, section 4.2). Microsoft's name for it is `scp`. */
const SPACE_SEPARATED = ['scope', 'scp'];

const MOST_UNUSED_GROUPS = 200;
const MOST_UNUSED_CHARACTERS = 8192;

/** `claim` is a claim's name, a path such as Keycloak's `realm_access.roles`, or a path's parts as a list. */
export function groupsIn(claims: Record<string, unknown>, claim: string | readonly string[]): string[] {
  const path = typeof claim !== 'string' ? claim : Object.hasOwn(claims, claim) ? [claim] : claim.split('.');
  const value = path.reduce<unknown>(ownField, claims);
  if (typeof value === 'string' && SPACE_SEPARATED.includes(path.at(-1) as string)) return value.match(/[^ ]+/g) ?? [];
  return [value].flat().filter((group) => typeof group === 'string');
}

function ownField(parent: unknown, name: string): unknown {
  if (typeof parent !== 'object' || parent === null || !Object.hasOwn(parent, name)) return undefined;
  return (parent as Record<string, unknown>)[name];
}

/**
 * A connection holds its groups for as long as it lasts. It keeps all that the config uses, and a limited number of the
 * others, which a reload may come to use.
 */
export function groupsToKeep(claimed: readonly string[], inUse: ReadonlySet<string>): string[] {
  let groups = 0;
  let characters = 0;
  const kept = [...new Set(claimed)].filter((group) => {
    if (inUse.has(group)) return true;
    if (groups === MOST_UNUSED_GROUPS || characters + group.length > MOST_UNUSED_CHARACTERS) return false;
    groups++;
    characters += group.length;
    return true;
  });
  // In V8 a substring keeps its whole source string in memory, here the `scope` claim. A copy does not.
  return structuredClone(kept);
}
