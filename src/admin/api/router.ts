import type { HttpBindings } from '@hono/node-server';
import { OpenAPIHono, z } from '@hono/zod-openapi';
import type { Identity } from '../../access/identity.ts';
import { quote } from '../../runtime/errors.ts';
import { HttpError } from '../errors.ts';

export type Api = OpenAPIHono<{ Bindings: HttpBindings; Variables: { identity: Identity } }>;

/** A router that refuses a request which does not fit its route's schema. */
export function createRouter(): Api {
  return new OpenAPIHono({
    defaultHook(result) {
      if (!result.success) throw new HttpError('bad-request', explain(result.error.issues[0] as z.core.$ZodIssue));
    },
  });
}

function explain(issue: z.core.$ZodIssue): string {
  const cure = 'See /api/openapi.json.';
  // A mistyped filter must not widen a purge to the whole queue.
  if (issue.code === 'unrecognized_keys')
    return `There is no parameter ${quote(issue.keys[0] as string)} here. ${cure}`;
  return `The parameter ${quote(String(issue.path[0]))} is missing or wrong. ${issue.message}. ${cure}`;
}

// The pieces of schema that several resources share.

export const Problem = z
  .object({
    code: z.string().describe('Stable, and the same as in an ERROR frame where there is one.'),
    message: z.string().describe('The cause and the cure, on one line.'),
  })
  .openapi('Problem');
export type Problem = z.infer<typeof Problem>;

export const count = z.int().nonnegative();
export const max = z.coerce.number().int().min(0);
export const epochMs = z.number().describe('Epoch milliseconds.');

export const destinationParameter = z
  .string()
  .min(1)
  .describe('A full name, as `name` in the list of destinations.')
  .openapi({ example: '/queue/orders' });

export const oneDestination = z.strictObject({ destination: destinationParameter });

export function json<Schema extends z.ZodType>(description: string, schema: Schema) {
  return { description, content: { 'application/json': { schema } } };
}

export function bytes(description: string, type = 'application/octet-stream') {
  return { description, content: { [type]: { schema: { type: 'string', format: 'binary' } as const } } };
}

export const problems = { default: json('The request was refused, or failed.', Problem) };
export const done = { 204: { description: 'Done, and on disk.' }, ...problems };
