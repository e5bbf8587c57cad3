import { createRoute, z } from '@hono/zod-openapi';
import { quote } from '../../runtime/errors.ts';
import {
  type Answers,
  answerAbout,
  BY_NAME,
  type Closing,
  type ConnectionQuestion,
  type ConnectionRow,
  holdingsOf,
  matchingUser,
  sessionFieldsOf,
  type UserRow,
} from '../connection-questions.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { forEachLoggedIn } from '../logged-in.ts';
import { mergePages, type Order, pageOf, paging } from '../paging.ts';
import type { EdgeProcess } from '../processes.ts';
import { forEachYielding } from '../yielding.ts';
import { type Api, count, epochMs, json, problems } from './router.ts';

const tags = ['Connections'];

export const ConnectionSummary = z
  .object({
    id: z.string().describe('The `session` of its CONNECTED frame.'),
    broker: z.string().describe('The `id` of the broker that holds it.'),
    user: z.string().nullable(),
    clientId: z.string().nullable(),
    remoteAddress: z.string(),
    transport: z.string(),
    version: z.string(),
    connectedAt: epochMs,
    subscriptions: count,
    destinations: z.array(z.string()).describe('Up to 20 that it subscribes to.'),
    destinationCount: count.describe(
      'How many it subscribes to. A subscription may name several, and two may name one.',
    ),
    inFlight: count,
    transactions: count,
    pendingBytes: count.describe('Written to it, and not yet taken by its socket.'),
  })
  .openapi('Connection');
export type ConnectionSummary = z.infer<typeof ConnectionSummary>;

export const OnlineUser = z
  .object({
    name: z.string(),
    connections: count,
    since: epochMs.describe('When its oldest connection began.'),
    latest: epochMs.describe('When its newest began.'),
  })
  .openapi('OnlineUser');
export type OnlineUser = z.infer<typeof OnlineUser>;

export const Closed = z.object({ closed: count }).openapi('Closed');
export type Closed = z.infer<typeof Closed>;

const user = z.string().min(1).describe('A user name, exactly.');
const closed = { 200: json('How many were closed.', Closed), ...problems };

const listConnections = createRoute({
  operationId: 'listConnections',
  tags,
  method: 'get',
  path: '/connections',
  summary: 'List connections, oldest first',
  request: {
    query: z.strictObject({
      user: user.optional(),
      broker: z.string().optional().describe('Only those of the broker with this `id`.'),
      search: z.string().optional().describe('Only those whose user, client id or address contains this.'),
      ...paging,
    }),
  },
  responses: { 200: json('A page of connections.', pageOf(ConnectionSummary).extend({ total: count })), ...problems },
});

const closeConnection = createRoute({
  operationId: 'closeConnection',
  tags,
  method: 'delete',
  path: '/connections/{id}',
  summary: 'Close one connection',
  request: { params: z.object({ id: z.string() }) },
  responses: closed,
});

const closeUser = createRoute({
  operationId: 'closeUserConnections',
  tags,
  method: 'delete',
  path: '/connections',
  summary: "Close all of a user's connections",
  request: {
    query: z.strictObject({
      user,
      until: z.coerce.number().optional().describe('Spare those that began after this, such as its `latest`.'),
    }),
  },
  responses: closed,
});

const listUsers = createRoute({
  operationId: 'listUsers',
  tags,
  method: 'get',
  path: '/users',
  summary: 'List the users who are online',
  request: {
    query: z.strictObject({
      user: user.optional(),
      search: z.string().optional().describe('Only names that contain this, in any case.'),
      ...paging,
    }),
  },
  responses: { 200: json('A page of users, by name.', pageOf(OnlineUser).extend({ total: count })), ...problems },
});

const OLDEST_FIRST: Order<ConnectionRow> = { rank: ({ connectedAt }) => connectedAt, name: ({ id }) => id };

type Context = Pick<AdminContext, 'broker' | 'engine'>;

export function addConnectionRoutes(api: Api, context: Context): void {
  api.openapi(listConnections, async (c) => {
    const { broker, ...filter } = c.req.valid('query');
    const answers = await askAll(context, { kind: 'connections', ...filter }, broker);
    const rows = answers.flatMap(({ edge, answer }) =>
      answer.items.map((row) => {
        const session = edge?.sessionOf(row.id);
        return session ? { ...row, ...sessionFieldsOf(holdingsOf(session)) } : row;
      }),
    );
    const pages = answers.map(({ answer }) => answer);
    return c.json(mergePages(OLDEST_FIRST, rows, pages, filter.limit), 200);
  });

  api.openapi(listUsers, async (c) => {
    const filter = c.req.valid('query');
    const pages = (await askAll(context, { kind: 'users', ...filter })).map(({ answer }) => answer);
    const users = new Map<string, UserRow>();
    for (const row of pages.flatMap(({ items }) => items)) users.set(row.name, together(row, users.get(row.name)));
    const page = mergePages(BY_NAME, users.values(), pages, filter.limit);
    // A user may be on several processes, so their totals cannot be added up.
    if (pages.length > 1) page.total = await countUsers(context, matchingUser(filter));
    return c.json(page, 200);
  });

  api.openapi(closeConnection, async (c) => {
    const { id } = c.req.valid('param');
    const closed = await close(context, { id });
    if (closed === 0) throw new HttpError('not-found', `There is no connection ${quote(id)}. It may have closed.`);
    return c.json({ closed }, 200);
  });

  api.openapi(closeUser, async (c) => c.json({ closed: await close(context, c.req.valid('query')) }, 200));
}

function together(one: UserRow, other: UserRow | undefined): UserRow {
  if (!other) return one;
  const [since, latest] = [Math.min(one.since, other.since), Math.max(one.latest, other.latest)];
  return { name: one.name, connections: one.connections + other.connections, since, latest };
}

async function countUsers(
  { broker: { edges, clock }, engine }: Context,
  matches: (name: string) => boolean,
): Promise<number> {
  const names = new Set<string>();
  const note = (name: string | undefined): unknown => name !== undefined && matches(name) && names.add(name);
  await forEachLoggedIn(engine.connections, ({ login }) => note(login.identity.user));
  for (const edge of edges) await forEachYielding(edge.userNames, clock, note);
  return names.size;
}

async function close(context: Context, which: Closing): Promise<number> {
  const { journal } = context.engine.core;
  const answers = await askAll(context, { kind: 'close', ...which });
  await journal.flushed();
  return answers.reduce((closed, { answer }) => closed + answer, 0);
}

/** Asks the leader and every edge, or only the processes of one broker. */
async function askAll<Question extends ConnectionQuestion>(
  { broker: { identity, edges }, engine }: Context,
  question: Question,
  brokerId?: string,
): Promise<{ edge: EdgeProcess | undefined; answer: Answers[Question['kind']] }[]> {
  const asked = [undefined, ...edges].filter((edge) => [undefined, (edge?.broker ?? identity).id].includes(brokerId));
  const answers = await Promise.all(
    asked.map((edge) =>
      edge
        ? edge.ask(question)
        : answerAbout(engine.connections, identity.id, question, ({ session }) => holdingsOf(session)),
    ),
  );
  return answers.flatMap((answer, index) =>
    answer === undefined ? [] : { edge: asked[index], answer: answer as Answers[Question['kind']] },
  );
}
