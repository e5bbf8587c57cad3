import { createRoute, z } from '@hono/zod-openapi';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Engine } from '../../sessions/engine.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { forEachLoggedIn, type LoggedInConnection } from '../inventory.ts';
import { containing, firstOf, type Order, PagePicker, pageOf, paging } from '../paging.ts';
import { type Api, count, epochMs, json, problems } from './router.ts';

const tags = ['Connections'];

export const ConnectionSummary = z
  .object({
    id: z.string().describe('The `session` of its CONNECTED frame.'),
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

const MAX_NAMED_SUBSCRIPTIONS = 20;
const OLDEST_FIRST: Order<LoggedInConnection> = { rank: ({ login }) => login.connectedAt, name: ({ id }) => id };
const BY_NAME: Order<OnlineUser> = { rank: () => 0, name: ({ name }) => name };

export function addConnectionRoutes(api: Api, context: Pick<AdminContext, 'engine'>): void {
  api.openapi(listConnections, async (c) => {
    const { user, search, ...pageQuery } = c.req.valid('query');
    const picker = new PagePicker(OLDEST_FIRST, pageQuery);
    const matches = containing(search);
    await forEachLoggedIn(context.engine, (connection) => {
      const { identity, clientId } = connection.login;
      if (user !== undefined && identity.user !== user) return;
      if (matches(identity.user) || matches(clientId) || matches(connection.link.remoteAddress))
        picker.offer(connection);
    });
    const page = picker.page();
    return c.json({ ...page, items: page.items.map(summaryOf) }, 200);
  });

  api.openapi(listUsers, async (c) => {
    const { user, search, ...pageQuery } = c.req.valid('query');
    const matches = containing(search);
    const picker = new PagePicker(BY_NAME, pageQuery);
    const users = new Map<string, OnlineUser>();
    await forEachLoggedIn(context.engine, ({ login: { identity, connectedAt } }) => {
      const name = identity.user;
      if (name === undefined || (user !== undefined && name !== user) || !matches(name)) return;
      const online = users.get(name) ?? { name, connections: 0, since: connectedAt, latest: connectedAt };
      if (online.connections++ === 0) picker.offer(online);
      online.since = Math.min(online.since, connectedAt);
      online.latest = Math.max(online.latest, connectedAt);
      users.set(name, online);
    });
    return c.json(picker.page(), 200);
  });

  api.openapi(closeConnection, async (c) => {
    const { id } = c.req.valid('param');
    const closed = await close(context.engine, (connection) => connection.id === id);
    if (closed === 0) throw new HttpError('not-found', `There is no connection ${quote(id)}. It may have closed.`);
    return c.json({ closed }, 200);
  });

  api.openapi(closeUser, async (c) => {
    const { user, until = Infinity } = c.req.valid('query');
    const closed = await close(
      context.engine,
      ({ login }) => login.identity.user === user && login.connectedAt <= until,
    );
    return c.json({ closed }, 200);
  });
}

async function close(engine: Engine, matches: (connection: LoggedInConnection) => boolean): Promise<number> {
  const refusal = new StompError('closed-by-operator', 'An operator closed this connection. You may connect again.');
  let closed = 0;
  await forEachLoggedIn(engine, (connection) => {
    if (!matches(connection)) return;
    connection.refuse(refusal);
    closed++;
  });
  await engine.core.journal.flushed();
  return closed;
}

function summaryOf(connection: LoggedInConnection): ConnectionSummary {
  const { id, login, link, version, pendingBytes } = connection;
  const { subscriptions, inFlight, transactions } = connection.session;
  const names = new Set<string>();
  for (const { addresses } of subscriptions.byId.values()) for (const { full } of addresses) names.add(full);
  return {
    id,
    user: login.identity.user ?? null,
    clientId: login.clientId ?? null,
    remoteAddress: link.remoteAddress,
    transport: link.transport,
    version: version as string,
    connectedAt: login.connectedAt,
    subscriptions: subscriptions.byId.size,
    destinations: firstOf(names, MAX_NAMED_SUBSCRIPTIONS),
    destinationCount: names.size,
    inFlight: inFlight.size,
    transactions: transactions.size,
    pendingBytes,
  };
}
