import type { IncomingMessage } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import { quote, StompError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import { VERSION } from '../runtime/version.ts';
import { clientAddress } from '../transports/guards.ts';
import { addBrokerRoutes, addWhoAmIRoute } from './api/broker.ts';
import { addConnectionRoutes } from './api/connections.ts';
import { addCountRoute } from './api/count.ts';
import { addDeadLetterRoute } from './api/dead-letters.ts';
import { addDestinationRoutes } from './api/destinations.ts';
import { addHistoryRoutes } from './api/history.ts';
import { addJobRoutes } from './api/jobs.ts';
import { addMessageRoutes } from './api/messages.ts';
import { addPreparedRoutes } from './api/prepared.ts';
import { addPublishRoute } from './api/publish.ts';
import { type Api, createRouter } from './api/router.ts';
import { addScheduledRoutes } from './api/scheduled.ts';
import { addSearchRoute } from './api/search.ts';
import { addTailRoute } from './api/tail.ts';
import { type AdminBrokerView, AdminContext } from './context.ts';
import { HttpError, refusalFor, statusOf } from './errors.ts';
import { logIn, requireAdmin } from './login.ts';
import { Metrics } from './metrics.ts';
import type { Rates } from './rates.ts';
import { Streams } from './streams.ts';
import { webPages } from './web-pages.ts';

const CHALLENGE = 'Basic realm="Hoofbeat", charset="UTF-8"';

const FOR_ANY_USER = [addWhoAmIRoute, addPublishRoute];
const FOR_ADMINS = [
  addBrokerRoutes,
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
export function createRoutes(
  broker: AdminBrokerView,
  rates: Rates,
  closed: AbortSignal,
): ReturnType<typeof getRequestListener> {
  const app = new Hono<{ Bindings: HttpBindings }>();
  let metrics: Metrics | undefined;
  app.route('/', webPages(broker));
  app.route('/api', createApi(new AdminContext(broker, rates, new Streams(broker.log))));
  app.get('/metrics', async (c) => {
    if (broker.settings.http.port === 'shared') requireAdmin(broker.access, await logIn(broker.access, c.env.incoming));
    metrics ??= new Metrics(broker, rates, closed);
    return metrics.answer();
  });
  app.notFound((c) => c.text('There is nothing here. Try /console/ or /demo/.\n', 404));
  app.onError((error, c) => {
    const refusal = refusalFor(error, broker.log);
    if (statusOf(refusal) === 401) c.header('WWW-Authenticate', CHALLENGE);
    return c.text(`${refusal.message}\n`, statusOf(refusal));
  });
  // The broker may be embedded in another program, so hono must not replace the global Request and Response.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}

/** All that is under /api. Each check guards the routes that are added after it. */
function createApi(context: AdminContext): Api {
  const { broker } = context;
  const api = createRouter();
  answerErrors(api, broker);
  publishDocument(api);

  api.use(async (c, next) => {
    c.env.outgoing.setHeader('Cache-Control', 'no-store').setHeader('X-Content-Type-Options', 'nosniff');
    if (isEmbeddedElsewhere(c.env.incoming)) {
      throw new StompError('forbidden', "Another site's page may not lead to the API. Open the address yourself.");
    }
    c.set('identity', await logIn(broker.access, c.env.incoming));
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

function answerErrors(api: Api, broker: Pick<AdminBrokerView, 'log' | 'clock'>): void {
  const refusals = new RefusalLog(broker);
  api.onError((error, c) => {
    const refusal = refusalFor(error, broker.log);
    const { code, message } = refusal;
    const status = statusOf(refusal);
    // A first request often comes with no credentials, only to learn that it needs some.
    if (status === 403 || (status === 401 && c.req.header('Authorization')))
      refusals.note(message, clientAddress(c.env.incoming), { code });
    if (status === 401 && !c.req.header('X-Requested-With')) c.header('WWW-Authenticate', CHALLENGE);
    return c.json({ code, message }, status);
  });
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

/** Links, images and frames send no Origin. They may lead to our pages, but not make a visitor call the API. */
function isEmbeddedElsewhere({ headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  return headers.origin === undefined && (site === 'cross-site' || site === 'same-site');
}
