import { quote } from '../../runtime/errors.ts';
import type { UserConfig } from '../config.ts';
import { literal } from '../variables.ts';
import type { Element } from './element.ts';

/** Well formed, and the hash of no password. */
const LOCKED = `scrypt:15:${'A'.repeat(22)}:${'A'.repeat(43)}`;

export type ImportedUser = UserConfig & { groups: string[] };

/** With their groups as ActiveMQ names them. Of two with one name the later counts, as it does there. */
export function usersOf(plugin: Element): ImportedUser[] {
  const users = new Map<string, ImportedUser>();
  for (const user of plugin.all('users', 'authenticationUser')) {
    const written = user.raw('username') ?? '';
    const name = withVariables(written);
    const password = withVariables(user.raw('password') ?? '');
    const groups = user.list('groups');
    if (!name) {
      user.note(`${quote(written)} is left out, because its name is not in this file.`);
    } else if (!password || /^ENC\(.*\)$/.test(password)) {
      user.note(`${quote(written)} is locked, because its password is not in this file. Replace its passwordHash.`);
      users.set(name, { name, passwordHash: LOCKED, groups });
    } else {
      users.set(name, { name, password, groups });
    }
  }
  return [...users.values()];
}

/** Spring fills `${NAME}` from the environment, as we do. Undefined for a placeholder that a properties file fills. */
function withVariables(text: string): string | undefined {
  const parts = text
    .split(/(\$\{[^{}]*\})/)
    .map((part, at) => (at % 2 === 0 ? literal(part) : /^\$\{[A-Z_][A-Z\d_]*\}$/.exec(part)?.[0]));
  return parts.includes(undefined) ? undefined : parts.join('');
}
