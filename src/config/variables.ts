import { type KeyPath, mistake, type Source } from './mistakes.ts';

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;
const LITERAL_CURE = `Write $\${ for a literal \${.`;

/** YAML reads a section whose lines are all commented out as null. `auth` is not listed, since without it all may log in. */
const MAY_BE_EMPTY = new Set(['destinations', 'discardDeadLetters', 'limits', 'users', 'rules']);

/** A copy of the source's value with each `${NAME}` filled in, and without undefined values and empty sections. */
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

/** Escapes each `${`, so that `expandVariables` gives the text back unchanged. */
export function literal(text: string): string {
  return text.replaceAll('${', () => '$${');
}

function isPlain(value: unknown): value is object {
  return typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
