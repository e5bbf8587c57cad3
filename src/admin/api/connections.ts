import { createRoute, z } from '@hono/zod-openapi';
import { count, epochMs, json, pageOf, paging, problems } from './common.ts';

const tags = ['Connections'];

export const Connection = z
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
    inFlight: count,
    transactions: count,
    pendingBytes: count.describe('Written to it, and not yet taken by its socket.'),
  })
  .openapi('Connection');
export type Connection = z.infer<typeof Connection>;

export const OnlineUser = z
  .object({ name: z.string(), connections: count, since: epochMs.describe('When its oldest connection began.') })
  .openapi('OnlineUser');
export type OnlineUser = z.infer<typeof OnlineUser>;

export const Closed = z.object({ closed: count }).openapi('Closed');
export type Closed = z.infer<typeof Closed>;

const user = z.string().min(1).describe('A user name, exactly.');
const closed = { 200: json('How many were closed.', Closed), ...problems };

export const listConnections = createRoute({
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
  responses: { 200: json('A page of connections.', pageOf(Connection).extend({ total: count })), ...problems },
});

export const closeConnection = createRoute({
  tags,
  method: 'delete',
  path: '/connections/{id}',
  summary: 'Close one connection',
  request: { params: z.object({ id: z.string() }) },
  responses: closed,
});

export const closeUser = createRoute({
  tags,
  method: 'delete',
  path: '/connections',
  summary: "Close all of a user's connections",
  request: { query: z.strictObject({ user }) },
  responses: closed,
});

export const listUsers = createRoute({
  tags,
  method: 'get',
  path: '/users',
  summary: 'List the users who are online',
  request: { query: z.strictObject({ user: user.optional(), ...paging }) },
  responses: { 200: json('A page of users, by name.', pageOf(OnlineUser).extend({ total: count })), ...problems },
});
