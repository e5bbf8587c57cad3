// The JSON that an edge sends. Only the leader loads this file, and an edge needs just its types.
import { z } from 'zod';
import type { Identity } from '../access/identity.ts';
import { VERSIONS } from '../frames/frame.ts';
import { ERROR_CODES } from '../runtime/errors.ts';
import { wellFormed } from './records.ts';

const texts = z.array(z.string());

/** An identity, as far as rules, quotas and the authorizer need it. */
export const SharedIdentity = z.object({
  user: z.string().optional(),
  groups: texts.readonly(),
  isVisitor: z.boolean().optional(),
  claims: z
    .string()
    .refine((claims) => wellFormed(() => JSON.parse(claims)))
    .optional(),
  segments: z.array(z.tuple([z.string(), texts])).optional(),
});
export type SharedIdentity = z.infer<typeof SharedIdentity>;

export function identityOf({ user, groups, isVisitor, claims, segments }: SharedIdentity): Identity {
  const bySegment = segments && new Map(segments.map(([claim, values]) => [claim, new Set(values)]));
  // The edge watches the token's end.
  return { user, groups, isVisitor, claims, segments: bySegment, expiresAt: undefined };
}

/** What a session needs to know of its connection. */
export const Opening = z.object({
  id: z.string().regex(/^[\w-]+$/),
  version: z.enum(VERSIONS),
  identity: SharedIdentity,
  clientId: z.string().optional(),
  retryOverrides: z.record(z.string(), z.union([z.number(), z.boolean()])).optional(),
  takesRefusalsInReceipts: z.boolean(),
  remoteAddress: z.string(),
  subscribesToReplies: z.boolean(),
  answeredPing: z.number(),
});
export type Opening = z.infer<typeof Opening>;

/** The part of an edge's `auth` by which the leader judges its clients, or null if it has no `auth`. */
export const EdgeRules = z
  .object({
    rules: z.array(z.object({ match: z.string(), read: texts, write: texts })),
    quotas: z.array(z.object({ group: z.string() }).catchall(z.union([z.number(), z.string()]))),
    /** `isNew` says that the last one's answers no longer hold. */
    authorize: z.object({ match: texts, isNew: z.boolean() }).optional(),
  })
  .nullable();
export type EdgeRules = z.infer<typeof EdgeRules>;

/** A refusal that the edge has decided on, with the frame at fault. */
export const Refusal = z.object({
  code: z.enum(ERROR_CODES),
  message: z.string(),
  command: z.string(),
  headers: z.array(z.tuple([z.string(), z.string()])),
});
export type Refusal = z.infer<typeof Refusal>;
