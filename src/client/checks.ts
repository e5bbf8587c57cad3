// Callers in plain JavaScript have no compiler to catch a misspelt or mistyped option, so each call checks its own.
import { ClientError } from './errors.ts';

export interface Rule {
  /** Completes "Give ...". */
  readonly wanted: string;
  fits(value: unknown): boolean;
}

/** A rule for each field, so the compiler reports an option that has none. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

// Above this, timers fire at once.
const MOST_COUNT = 2 ** 31 - 1;

export function wholeNumber(least: number, most: number = MOST_COUNT): Rule {
  return {
    wanted: `a whole number from ${least} to ${most}`,
    fits: (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  };
}

export const NUMBER: Rule = { wanted: 'a number', fits: Number.isFinite };
export const TEXT: Rule = { wanted: 'a string', fits: (value) => typeof value === 'string' };
export const NAME: Rule = { wanted: 'a string that is not empty', fits: (value) => TEXT.fits(value) && value !== '' };
export const FLAG: Rule = { wanted: 'true or false', fits: (value) => typeof value === 'boolean' };
export const FUNCTION: Rule = { wanted: 'a function', fits: (value) => typeof value === 'function' };
export const OBJECT: Rule = {
  wanted: 'an object with a field for each',
  // An array, a Map or fetch's Headers would look empty.
  fits: (value) => Object.prototype.toString.call(value) === '[object Object]',
};
export const TIME: Rule = {
  wanted: 'a Date, or whole milliseconds since 1970',
  fits: (value) => wholeNumber(0, Number.MAX_SAFE_INTEGER).fits(value instanceof Date ? value.getTime() : value),
};

export function check(name: string, value: unknown, rule: Rule): void {
  if (!rule.fits(value)) throw new ClientError('bad-option', `${name} is ${shown(name, value)}. Give ${rule.wanted}.`);
}

/** An option that is `undefined` counts as left out. */
export function checkOptions<Options extends object>(call: string, options: Options, rules: Rules<Options>): void {
  check(`The options argument of ${call}`, options, OBJECT);
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) {
      const known = Object.keys(rules).join(', ');
      throw new ClientError('bad-option', `${call} has no option ${JSON.stringify(name)}. It takes ${known}.`);
    }
    if (value !== undefined) check(name, value, rules[name as keyof Options]);
  }
}

function shown(name: string, value: unknown): string {
  const type = typeof value;
  const isSecret = name === 'passcode' || name === 'token';
  if (value === null || value === undefined) return String(value);
  if (value instanceof Date && Number.isNaN(value.getTime())) return 'an invalid Date';
  if (isSecret || type === 'object' || type === 'function') return `of type ${Array.isArray(value) ? 'array' : type}`;
  return type === 'string' ? JSON.stringify((value as string).slice(0, 80)) : String(value);
}
