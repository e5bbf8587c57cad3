import { createRoute, z } from '@hono/zod-openapi';
import type { Decision, PreparedTransaction as Prepared } from '../../core/core.ts';
import { quote } from '../../runtime/errors.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { type Order, PagePicker, pageOf, paging } from '../paging.ts';
import { type Api, count, done, epochMs, json, problems } from './router.ts';

const tags = ['Transactions'];

export const PreparedTransaction = z
  .object({
    id: z.string().describe('What to decide it by. An `xid` is unique only among those of one user.'),
    xid: z.string(),
    user: z.string().nullable(),
    preparedAt: epochMs,
    ageMs: z.number(),
    sends: count,
    acknowledgements: count.describe('Messages from queues that it has ACKed or NACKed.'),
    bytes: count.describe('Its size in the store.'),
    destinations: z.array(z.string()).describe('The first 20 that it took from or sends to.'),
  })
  .openapi('PreparedTransaction');
export type PreparedTransaction = z.infer<typeof PreparedTransaction>;

const listPrepared = createRoute({
  operationId: 'listPrepared',
  tags,
  method: 'get',
  path: '/prepared',
  summary: 'List the prepared transactions of all users, the oldest first',
  request: { query: z.strictObject(paging) },
  responses: { 200: json('A page of prepared transactions.', pageOf(PreparedTransaction)), ...problems },
});

const decidePrepared = createRoute({
  operationId: 'decidePrepared',
  tags,
  method: 'post',
  path: '/prepared/{id}/{decision}',
  summary: 'Commit or roll back a prepared transaction',
  description: "A decision that differs from that of the application's database loses or repeats work.",
  request: { params: z.object({ id: z.string(), decision: z.enum(['commit', 'rollback']) }) },
  responses: done,
});

const BY_AGE: Order<Prepared> = { rank: ({ id }) => id, name: () => '' };
const OUTCOMES: Record<'commit' | 'rollback', Decision> = { commit: 'committed', rollback: 'rolled-back' };

export function addPreparedRoutes(api: Api, context: Pick<AdminContext, 'core' | 'broker'>): void {
  api.openapi(listPrepared, (c) => {
    const { prepared, now } = context.core;
    const picker = new PagePicker(BY_AGE, c.req.valid('query'));
    for (const transaction of prepared.byId.values()) picker.offer(transaction);
    const { items, next } = picker.page();
    return c.json({ items: items.map((transaction) => describe(transaction, now())), next }, 200);
  });

  api.openapi(decidePrepared, async (c) => {
    const { prepared, journal } = context.core;
    const { id, decision } = c.req.valid('param');
    const transaction = /^\d+$/.test(id) ? prepared.byId.get(Number(id)) : undefined;
    const cause = 'An admin rolled back the prepared transaction.';
    const outcome =
      transaction && (await prepared.decide(transaction.user, transaction.xid, OUTCOMES[decision], cause));
    if (!transaction || outcome !== OUTCOMES[decision]) {
      throw new HttpError('not-found', `There is no prepared transaction ${quote(id)}. It may have been decided.`);
    }
    const fields = { xid: transaction.xid, user: transaction.user, outcome, by: c.var.identity.user };
    context.broker.log.warn(fields, 'an admin decided a prepared transaction');
    await journal.flushed();
    return c.body(null, 204);
  });
}

function describe(transaction: Prepared, now: number): PreparedTransaction {
  const { id, xid, user = null, preparedAt, sendCount, deliveries, record } = transaction;
  return {
    id: String(id),
    xid,
    user,
    preparedAt,
    ageMs: Math.max(0, now - preparedAt),
    sends: sendCount,
    acknowledgements: deliveries.length,
    bytes: record.length,
    destinations: transaction.destinations(),
  };
}
