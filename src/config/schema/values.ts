// The kinds of value that settings have. Each error finishes a sentence that starts with the key's name.
import { z } from 'zod';
import { parseMatch } from '../../names/address.ts';

/** Text that spells a number or a truth value is taken as one, since that is all that `${NAME}` can give. */
export function spelled<Value>(schema: z.ZodType<Value>): z.ZodType<Value> {
  return z.preprocess((value) => {
    if (value === 'true' || value === 'false') return value === 'true';
    return typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value) ? Number(value) : value;
  }, schema);
}

export function whole(unit: string, min: number, max?: number): z.ZodType<number> {
  const range = max === undefined ? `${min} or more` : `from ${min} to ${max}`;
  const number = z.int(`must be a whole number of ${unit}, ${range}, in plain digits.`).min(min);
  return spelled(max === undefined ? number : number.max(max));
}

export const duration = whole('milliseconds', 0);

export const flag = spelled(z.boolean('must be true or false.'));

export const text = z.string("must be text. Put it in 'quotes'.").min(1, 'is empty. Give it a value.');

export function oneOf<const Choice extends string>(choices: readonly Choice[]): z.ZodType<Choice> {
  return z.enum(choices, `must be one of ${choices.join(', ')}.`);
}

export function list<Item extends z.ZodType>(item: Item): z.ZodArray<Item> {
  return z.array(item, 'must be a list: [a, b], or lines that start with "- ".');
}

export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, `must hold "key: value" pairs, such as ${Object.keys(shape)[0]}.`);
}

/** Makes a check of a function that returns what is wrong, if anything. */
export function checking<Value>(problemWith: (value: Value) => string | undefined): z.core.$ZodCheck<Value> {
  return z.superRefine((value: Value, context) => {
    const message = problemWith(value);
    if (message) context.addIssue({ code: 'custom', message });
  });
}

export function exactlyOne<Value>(...keys: (keyof Value & string)[]): z.core.$ZodCheck<Value> {
  return checking((value: Value) =>
    keys.filter((key) => value[key] !== undefined).length === 1
      ? undefined
      : `must have exactly one of ${keys.join(', ')}.`,
  );
}

export function problemWithMatch(match: string): string | undefined {
  try {
    const { scope, segments } = parseMatch(match);
    if (scope === 'temporary') return 'names temporary destinations, which take no policy or rule. Remove the entry.';
    if (!segments.some((segment) => segment.length > 1 && /[*>]/.test(segment))) return undefined;
    return 'has a wildcard inside a segment. * and > stand alone between dots, as in /queue/orders.*';
  } catch (error) {
    return `is not a pattern. ${(error as Error).message}`;
  }
}

export const match = text
  .trim()
  .check(checking(problemWithMatch))
  .describe('A destination or a pattern, such as /queue/orders.>. * is one segment, and > is the rest or nothing.');
