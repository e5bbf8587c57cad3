export const ADMINS = 'admins';
export const ANONYMOUS = 'anonymous';
const EVERYONE = 'everyone';

/** The groups of someone who has logged in, and so is never anonymous. */
export function loggedInGroups(named: readonly string[]): string[] {
  return [...new Set([...named, EVERYONE])].filter((group) => group !== ANONYMOUS);
}
