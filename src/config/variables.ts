import { type KeyPath, mistake, type Source } from './source.ts';

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;
const LITERAL_CURE = `Write $\${ for a literal \${.`;

/** A section whose lines are all commented out is as good as absent, except where that would open the broker up. */
const MAY_BE_EMPTY = new Set(['destinations', 'discardDeadLetters', 'limits', 'users', 'rules']);

/** A copy of the source's value with each `${NAME}` filled in, and with no keys that say nothing. */
export function expandVariables(source: Source, env: NodeJS.ProcessEnv): unknown {
  function expandText(text: string, path: KeyPath): string {
    return text.replace(REFERENCE, (reference: string, name: string | undefined) => {
      if (reference.startsWith('$$')) return reference.slice(1);
      if (!name) throw mistake(source, path, `has a \${ that is not of the form \${NAME}. ${LITERAL_CURE}`);
      const value = env[name];
      if (typeof value === 'string') return value;
      throw mistake(source, path, `needs the environment variable ${name}, which is not set. Set it. ${LITERAL_CURE}`);
    });
  }

  function expand(value: unknown, path: KeyPath): unknown {
    if (typeof value === 'string') return expandText(value, path);
    if (Array.isArray(value)) return value.map((item, index) => expand(item, [...path, index]));
    if (!isPlain(value)) return value;
    const given = Object.entries(value).filter(
      ([key, item]) => item !== undefined && !(item === null && MAY_BE_EMPTY.has(key)),
    );
    return Object.fromEntries(given.map(([key, item]) => [key, expand(item, [...path, key])]));
  }

  return expand(source.value, []);
}

/** Text that reads back as itself. */
export function literal(text: string): string {
  return text.replaceAll('${', () => '$${');
}

function isPlain(value: unknown): value is object {
  return typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
