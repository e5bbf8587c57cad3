import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import { quote } from '../runtime/errors.ts';
import { VERSION } from '../runtime/version.ts';
import { forwardedRequests } from '../transports/forwarded-requests.ts';
import { addBrokerRoutes, addWhoAmIRoute } from './api/broker.ts';
import { addBrokersRoute } from './api/brokers.ts';
import { addConnectionRoutes } from './api/connections.ts';
import { addCountRoute } from './api/count.ts';
import { addDeadLetterRoute } from './api/dead-letters.ts';
import { addDestinationRoutes } from './api/destinations.ts';
import { addHistoryRoutes } from './api/history.ts';
import { addJobRoutes } from './api/jobs.ts';
import { addMessageRoutes } from './api/messages.ts';
import { addPreparedRoutes } from './api/prepared.ts';
import { describePublishRoutes, isPublishRequest, PublishRoutes } from './api/publish.ts';
import { type Api, createRouter } from './api/router.ts';
import { addScheduledRoutes } from './api/scheduled.ts';
import { addSearchRoute } from './api/search.ts';
import { addTailRoute } from './api/tail.ts';
import { ApiGuard, CHALLENGE } from './api-guard.ts';
import { type AdminBrokerView, AdminContext } from './context.ts';
import { HttpError, refusalFor, statusOf } from './errors.ts';
import type { RequestHandler } from './http-protocol.ts';
import { forwardToLeader, isForLeader } from './leader-routes.ts';
import { logIn, requireAdmin } from './login.ts';
import { Metrics } from './metrics.ts';
import type { Rates } from './rates.ts';
import { Streams } from './streams.ts';
import { webPages } from './web-pages.ts';

const FOR_ANY_USER = [addWhoAmIRoute, describePublishRoutes];
const FOR_ADMINS = [
  addBrokerRoutes,
  addBrokersRoute,
  addDestinationRoutes,
  addMessageRoutes,
  addDeadLetterRoute,
  addTailRoute,
  addScheduledRoutes,
  addPreparedRoutes,
  addSearchRoute,
  addHistoryRoutes,
  addCountRoute,
  addJobRoutes,
  addConnectionRoutes,
];

/** Every route of the HTTP port but the health checks. */
export function createRoutes(broker: AdminBrokerView, rates: Rates, closed: AbortSignal): RequestHandler {
  const app = new Hono<{ Bindings: HttpBindings }>();
  const context = new AdminContext(broker, rates, new Streams(broker.log));
  const guard = new ApiGuard(broker);
  const publishRoutes = new PublishRoutes(context, guard);
  let metrics: Metrics | undefined;
  app.route('/', webPages(broker));
  app.route('/api', createApi(context, guard));
  app.get('/metrics', async (c) => {
    if (broker.settings.http.port === 'shared') requireAdmin(broker.access, await logIn(broker.access, c.env.incoming));
    metrics ??= new Metrics(broker, rates, closed);
    return metrics.answer(forwardedRequests.get(c.env.incoming)?.login !== undefined);
  });
  app.notFound((c) => c.text('There is nothing here. Try /console/ or /demo/.\n', 404));
  app.onError((error, c) => {
    const refusal = refusalFor(error, broker.log);
    if (statusOf(refusal) === 401) c.header('WWW-Authenticate', CHALLENGE);
    return c.text(`${refusal.message}\n`, statusOf(refusal));
  });
  // The broker may be embedded in another program, so hono must not replace the global Request and Response.
  const others = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return (request, response) => {
    const { leader } = broker;
    if (leader && isForLeader(request)) return forwardToLeader(request, response, leader, broker, guard);
    return isPublishRequest(request) ? publishRoutes.answer(request, response) : others(request, response);
  };
}

/** All that is under /api. Each check guards the routes that are added after it. */
function createApi(context: AdminContext, guard: ApiGuard): Api {
  const { broker } = context;
  const api = createRouter();
  api.onError((error, c) => c.json(...guard.refuse(error, c.env.incoming, c.env.outgoing)));
  publishDocument(api);

  api.use(async (c, next) => {
    c.set('identity', await guard.admit(c.env.incoming, c.env.outgoing));
    await next();
  });
  for (const addRoutes of FOR_ANY_USER) addRoutes(api, context);

  api.use(async (c, next) => {
    const { identity } = c.var;
    const { method, path } = c.req;
    requireAdmin(broker.access, identity);
    await next();
    if ((method !== 'POST' && method !== 'DELETE') || c.error) return;
    broker.log.info(
      { user: identity.user, method, path, destination: c.req.query('destination') },
      'an operator acted',
    );
  });
  for (const addRoutes of FOR_ADMINS) addRoutes(api, context);

  api.all('*', ({ req: { method, path } }) => {
    throw new HttpError('not-found', `The API has no ${method} ${quote(path)}. See /api/openapi.json.`);
  });
  return api;
}

function publishDocument(api: Api): void {
  api.openAPIRegistry.registerComponent('securitySchemes', 'password', { type: 'http', scheme: 'basic' });
  api.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  let document: object | undefined;
  api.get('/openapi.json', (c) => {
    document ??= api.getOpenAPI31Document({
      openapi: '3.1.0',
      info: { title: 'Hoofbeat', version: VERSION },
      servers: [{ url: '/api' }],
      security: [{ password: [] }, { token: [] }, {}],
    });
    return c.json(document);
  });
}
