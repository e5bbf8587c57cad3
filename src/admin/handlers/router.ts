import type { HttpBindings } from '@hono/node-server';
import { OpenAPIHono, type z } from '@hono/zod-openapi';
import type { Identity } from '../../access/identity.ts';
import { quote } from '../../runtime/errors.ts';
import { HttpError } from '../refusal.ts';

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
