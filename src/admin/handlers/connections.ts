import { quote, StompError } from '../../runtime/errors.ts';
import type { Engine } from '../../sessions/engine.ts';
import * as routes from '../api/connections.ts';
import type { Desk } from '../desk.ts';
import { containing, firstOf, type Order, PagePicker } from '../paging.ts';
import { HttpError } from '../refusal.ts';
import { eachOnline, type Online } from '../totals.ts';
import type { Api } from './router.ts';

const MOST_NAMED_SUBSCRIPTIONS = 20;
const OLDEST_FIRST: Order<Online> = { rank: ({ login }) => login.connectedAt, name: ({ id }) => id };
const BY_NAME: Order<routes.OnlineUser> = { rank: () => 0, name: ({ name }) => name };

export function handleConnections(api: Api, desk: Desk): void {
  api.openapi(routes.listConnections, async (c) => {
    const { user, search, ...paging } = c.req.valid('query');
    const picker = new PagePicker(OLDEST_FIRST, paging);
    const matches = containing(search);
    await eachOnline(desk.engine, (connection) => {
      const { identity, clientId } = connection.login;
      if (user !== undefined && identity.user !== user) return;
      if (matches(identity.user) || matches(clientId) || matches(connection.link.remoteAddress))
        picker.offer(connection);
    });
    const page = picker.page();
    return c.json({ ...page, items: page.items.map(describe) }, 200);
  });

  api.openapi(routes.listUsers, async (c) => {
    const { user, ...paging } = c.req.valid('query');
    const picker = new PagePicker(BY_NAME, paging);
    const users = new Map<string, routes.OnlineUser>();
    await eachOnline(desk.engine, ({ login: { identity, connectedAt } }) => {
      const name = identity.user;
      if (name === undefined || (user !== undefined && name !== user)) return;
      const online = users.get(name) ?? { name, connections: 0, since: connectedAt };
      if (online.connections++ === 0) picker.offer(online);
      online.since = Math.min(online.since, connectedAt);
      users.set(name, online);
    });
    return c.json(picker.page(), 200);
  });

  api.openapi(routes.closeConnection, async (c) => {
    const { id } = c.req.valid('param');
    const closed = await close(desk.engine, (connection) => connection.id === id);
    if (closed === 0) throw new HttpError('not-found', `There is no connection ${quote(id)}. It may have closed.`);
    return c.json({ closed }, 200);
  });

  api.openapi(routes.closeUser, async (c) => {
    const { user } = c.req.valid('query');
    return c.json({ closed: await close(desk.engine, ({ login }) => login.identity.user === user) }, 200);
  });
}

async function close(engine: Engine, isChosen: (connection: Online) => boolean): Promise<number> {
  const refusal = new StompError('closed-by-operator', 'An operator closed this connection. You may connect again.');
  let closed = 0;
  await eachOnline(engine, (connection) => {
    if (!isChosen(connection)) return;
    connection.refuse(refusal);
    closed++;
  });
  await engine.core.journal.flushed();
  return closed;
}

function describe(connection: Online): routes.Connection {
  const { id, login, link, version, pendingBytes } = connection;
  const { subscriptions, inFlight, transactions } = connection.session;
  const named = firstOf(subscriptions.byId.values(), MOST_NAMED_SUBSCRIPTIONS).flatMap(({ addresses }) => addresses);
  return {
    id,
    user: login.identity.user ?? null,
    clientId: login.clientId ?? null,
    remoteAddress: link.remoteAddress,
    transport: link.transport,
    version: version as string,
    connectedAt: login.connectedAt,
    subscriptions: subscriptions.byId.size,
    destinations: firstOf(new Set(named.map(({ full }) => full)), MOST_NAMED_SUBSCRIPTIONS),
    inFlight: inFlight.size,
    transactions: transactions.size,
    pendingBytes,
  };
}
