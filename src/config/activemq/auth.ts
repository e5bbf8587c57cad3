import { ADMINS, ANONYMOUS, ASSIGNED } from '../../access/groups.ts';
import { quote } from '../../runtime/errors.ts';
import type { AuthConfig, UserConfig } from '../config.ts';
import type { Rule } from '../settings.ts';
import { literal } from '../variables.ts';
import type { Element } from './element.ts';
import { EVERYWHERE, patternsOf } from './patterns.ts';

const EVERYONE = 'everyone';
const ANY_GROUP = '*';
const GUARD = /authenticat|authoriz|shiro|jaas|security/i;
/** Passes the config check, but no password hashes to all zeros, so the user cannot log in. */
const LOCKED = `scrypt:15:${'A'.repeat(22)}:${'A'.repeat(43)}`;

type ImportedUser = UserConfig & { groups: string[] };

/** Where a plugin guards the broker in a way that cannot be read, the result lets in fewer, never more. */
export function authOf(broker: Element): AuthConfig | undefined {
  const guards =
    broker.first('plugins')?.children.filter((plugin) => GUARD.test(`${plugin.name} ${plugin.raw('class')}`)) ?? [];
  if (guards.length === 0) return undefined;
  const logins = broker.first('plugins', 'simpleAuthenticationPlugin');
  const users = logins ? usersOf(logins) : [];
  const anonymous = logins?.flag('anonymousAccessAllowed') ?? false;
  const anonymousGroup = logins?.text('anonymousGroup') ?? ANONYMOUS;
  const unrestricted = guards.every(({ name }) => name.includes('Authentication'));
  const rules = unrestricted
    ? EVERYWHERE.map(({ full }) => ({ match: full, read: [ANY_GROUP], write: [ANY_GROUP] }))
    : rulesOf(broker);

  const held = new Set(users.flatMap(({ groups }) => groups));
  const reserved = [...ASSIGNED, ...(hasEveryRight(ADMINS, rules) ? [] : [ADMINS])];
  const renamed = (group: string): string => (reserved.includes(group) ? `activemq-${group}` : group);
  for (const group of reserved.filter((name) => held.has(name))) {
    logins?.note(`has a group ${group}, which means more here. It is renamed ${renamed(group)}.`);
  }

  function granted(groups: string[]): string[] {
    const ours = groups.flatMap((group) => {
      if (group === ANY_GROUP) return anonymous ? [EVERYONE, ANONYMOUS] : EVERYONE;
      if (!anonymous || group !== anonymousGroup) return renamed(group);
      return held.has(group) ? [renamed(group), ANONYMOUS] : ANONYMOUS;
    });
    return [...new Set(ours)];
  }

  return {
    users: users.map((user) => ({ ...user, groups: user.groups.map(renamed) })),
    ...(anonymous && { anonymous }),
    rules: rules.map(({ match, read, write }) => ({ match, read: granted(read), write: granted(write) })),
  };
}

/** Matching entries add up in both brokers, so each carries over as it is. */
function rulesOf(broker: Element): Rule[] {
  const map = broker.first('plugins', 'authorizationPlugin', 'map', 'authorizationMap');
  const defaultEntry = map?.first('defaultEntry', 'authorizationEntry');
  const entries = map?.all('authorizationEntries', 'authorizationEntry').concat(defaultEntry ?? []) ?? [];
  if (entries.flatMap((entry) => entry.list('admin')).length > 0) {
    map?.note('admin rights have no counterpart. Whoever may read or write a destination may also create it.');
  }
  return entries.flatMap((entry) => {
    const rights = { read: entry.list('read'), write: entry.list('write') };
    const patterns = entry === defaultEntry ? EVERYWHERE : patternsOf(entry);
    if (patterns.some(({ kind, segments }) => kind === 'queue' && segments[0] === 'Consumer')) {
      entry.note("may not be enough: here a right to a virtual topic's queue also needs that right to the topic.");
    }
    return patterns.map(({ full }) => ({ match: full, ...rights }));
  });
}

function hasEveryRight(group: string, rules: Rule[]): boolean {
  const allows = (right: 'read' | 'write', match: string): boolean =>
    rules.some((rule) => rule.match === match && (rule[right].includes(group) || rule[right].includes(ANY_GROUP)));
  return EVERYWHERE.every(({ full }) => allows('read', full) && allows('write', full));
}

/** With their groups as ActiveMQ names them. Of two with one name the later counts, as it does there. */
function usersOf(plugin: Element): ImportedUser[] {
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
