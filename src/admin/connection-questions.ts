// What the API asks of each process that holds connections. The leader runs the same code on its own.
import type { Connections } from '../connections/connections.ts';
import type { SessionPort } from '../connections/session-port.ts';
import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import type { Session } from '../sessions/session.ts';
import { forEachLoggedIn, type LoggedInConnection } from './logged-in.ts';
import { containing, firstOf, type Order, type Page, PagePicker } from './paging.ts';

const MAX_NAMED_SUBSCRIPTIONS = 20;

export interface ConnectionRow extends SessionFields {
  id: string;
  broker: string;
  user: string | null;
  clientId: string | null;
  remoteAddress: string;
  transport: string;
  version: string;
  connectedAt: number;
  pendingBytes: number;
}

interface SessionFields {
  subscriptions: number;
  destinations: string[];
  destinationCount: number;
  inFlight: number;
  transactions: number;
}

export interface UserRow {
  name: string;
  connections: number;
  since: number;
  latest: number;
}

interface Filter {
  user?: string | undefined;
  search?: string | undefined;
  after?: string | undefined;
  limit: number;
}

/** One connection, or a user's that began by `until`. */
export interface Closing {
  id?: string;
  user?: string;
  until?: number | undefined;
}

export type ConnectionQuestion =
  ({ kind: 'connections' } & Filter) | ({ kind: 'users' } & Filter) | ({ kind: 'close' } & Closing);

export interface Answers {
  connections: Page<ConnectionRow> & { total: number };
  users: Page<UserRow> & { total: number };
  close: number;
}

interface Holdings {
  subscriptions: ReadonlyMap<string, { readonly addresses: readonly Address[] }>;
  inFlight: number;
  transactions: number;
}

export const BY_NAME: Order<UserRow> = { rank: () => 0, name: ({ name }) => name };

export function matchingUser({ user, search }: Filter): (name: string) => boolean {
  const matches = containing(search);
  return (name) => (user === undefined || name === user) && matches(name);
}

export function holdingsOf({ subscriptions, inFlight, transactions }: Session): Holdings {
  return { subscriptions: subscriptions.byId, inFlight: inFlight.size, transactions: transactions.size };
}

export function sessionFieldsOf({ subscriptions, inFlight, transactions }: Holdings): SessionFields {
  const names = new Set<string>();
  for (const { addresses } of subscriptions.values()) for (const { full } of addresses) names.add(full);
  const destinations = firstOf(names, MAX_NAMED_SUBSCRIPTIONS);
  return { subscriptions: subscriptions.size, destinations, destinationCount: names.size, inFlight, transactions };
}

export async function answerAbout<Kind extends SessionPort>(
  connections: Connections<Kind>,
  broker: string,
  question: ConnectionQuestion,
  holdings: (connection: LoggedInConnection<Kind>) => Holdings,
): Promise<Answers[keyof Answers]> {
  if (question.kind === 'close') return close(connections, question);
  if (question.kind === 'users') return listUsers(connections, question);
  const page = await listConnections(connections, question);
  return { ...page, items: page.items.map((connection) => rowOf(connection, broker, holdings(connection))) };
}

async function listConnections<Kind extends SessionPort>(connections: Connections<Kind>, filter: Filter) {
  const oldestFirst: Order<LoggedInConnection<Kind>> = { rank: ({ login }) => login.connectedAt, name: ({ id }) => id };
  const picker = new PagePicker(oldestFirst, filter);
  const matches = containing(filter.search);
  await forEachLoggedIn(connections, (connection) => {
    const { identity, clientId } = connection.login;
    if (filter.user !== undefined && identity.user !== filter.user) return;
    if (matches(identity.user) || matches(clientId) || matches(connection.link.remoteAddress)) picker.offer(connection);
  });
  return picker.page();
}

async function listUsers<Kind extends SessionPort>(
  connections: Connections<Kind>,
  filter: Filter,
): Promise<Answers['users']> {
  const picker = new PagePicker(BY_NAME, filter);
  const users = new Map<string, UserRow>();
  const matches = matchingUser(filter);
  await forEachLoggedIn(connections, ({ login: { identity, connectedAt } }) => {
    const name = identity.user;
    if (name === undefined || !matches(name)) return;
    const online = users.get(name) ?? { name, connections: 0, since: connectedAt, latest: connectedAt };
    if (online.connections++ === 0) picker.offer(online);
    online.since = Math.min(online.since, connectedAt);
    online.latest = Math.max(online.latest, connectedAt);
    users.set(name, online);
  });
  return picker.page();
}

async function close<Kind extends SessionPort>(
  connections: Connections<Kind>,
  { id, user, until = Infinity }: Closing,
): Promise<number> {
  const refusal = new StompError('closed-by-operator', 'An operator closed this connection. You may connect again.');
  let closed = 0;
  await forEachLoggedIn(connections, (connection) => {
    if (id === undefined ? connection.login.identity.user !== user : connection.id !== id) return;
    if (connection.login.connectedAt > until) return;
    connection.refuse(refusal);
    closed++;
  });
  return closed;
}

function rowOf(connection: LoggedInConnection<SessionPort>, broker: string, holdings: Holdings): ConnectionRow {
  const { id, login, link, version, pendingBytes } = connection;
  return {
    id,
    broker,
    user: login.identity.user ?? null,
    clientId: login.clientId ?? null,
    remoteAddress: link.remoteAddress,
    transport: link.transport,
    version: version as string,
    connectedAt: login.connectedAt,
    ...sessionFieldsOf(holdings),
    pendingBytes,
  };
}
