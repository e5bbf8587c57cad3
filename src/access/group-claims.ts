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
  // In V8 a part of a string keeps the whole alive, and a copy does not.
  return structuredClone(kept);
}
