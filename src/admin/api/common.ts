import { z } from '@hono/zod-openapi';

export const MAX_PAGE_ITEMS = 1000;

export const Problem = z
  .object({
    code: z.string().describe('Stable, and the same as in an ERROR frame where there is one.'),
    message: z.string().describe('The cause and the cure, on one line.'),
  })
  .openapi('Problem');
export type Problem = z.infer<typeof Problem>;

export const count = z.int().nonnegative();
export const epochMs = z.number().describe('Epoch milliseconds.');

export const destinationParameter = z
  .string()
  .min(1)
  .describe('A full name, as `name` in the list of destinations.')
  .openapi({ example: '/queue/orders' });

export const oneDestination = z.strictObject({ destination: destinationParameter });

export const paging = {
  after: z.string().max(8192).optional().describe('The `next` of the page before.'),
  limit: z.coerce.number().int().min(1).max(MAX_PAGE_ITEMS).default(100),
};

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export function pageOf<Item extends z.ZodType>(item: Item) {
  return z.object({
    items: z.array(item),
    next: z.string().nullable().describe('Pass as `after`. Only null ends the list: a short or empty page does not.'),
  });
}

export function json<Schema extends z.ZodType>(description: string, schema: Schema) {
  return { description, content: { 'application/json': { schema } } };
}

export function bytes(description: string, type = 'application/octet-stream') {
  return { description, content: { [type]: { schema: { type: 'string', format: 'binary' } as const } } };
}

export const problems = { default: json('The request was refused, or failed.', Problem) };
export const done = { 204: { description: 'Done, and on disk.' }, ...problems };
