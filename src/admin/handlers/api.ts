import { quote, StompError } from '../../runtime/errors.ts';
import { RefusalLog } from '../../runtime/refusal-log.ts';
import { VERSION } from '../../runtime/version.ts';
import { clientAddress } from '../../transports/guards.ts';
import type { Desk } from '../desk.ts';
import { isEmbeddedElsewhere } from '../guard.ts';
import { logIn, requireAdmin } from '../login.ts';
import { HttpError, refusalFor, statusOf } from '../refusal.ts';
import { handleBroker, handleWhoAmI } from './broker.ts';
import { handleBrowsing } from './browse.ts';
import { handleBulkActions } from './bulk.ts';
import { handleConnections } from './connections.ts';
import { handleDestinations } from './destinations.ts';
import { handleMessage } from './message.ts';
import { handlePublish } from './publish.ts';
import { type Api, createRouter } from './router.ts';
import { handleScheduled } from './scheduled.ts';
import { handleTail } from './tail.ts';

const FOR_ANY_USER = [handleWhoAmI, handlePublish];
const FOR_ADMINS = [
  handleBroker,
  handleDestinations,
  handleBrowsing,
  handleMessage,
  handleTail,
  handleScheduled,
  handleBulkActions,
  handleConnections,
];

/** All that is under /api. Each check guards the routes that are added after it. */
export function createApi(desk: Desk): Api {
  const { broker } = desk;
  const api = createRouter();
  answerErrors(api, desk);
  publishDocument(api);

  api.use(async (c, next) => {
    c.env.outgoing.setHeader('Cache-Control', 'no-store').setHeader('X-Content-Type-Options', 'nosniff');
    if (isEmbeddedElsewhere(c.env.incoming)) {
      throw new StompError('forbidden', "Another site's page may not lead to the API. Open the address yourself.");
    }
    c.set('identity', await logIn(broker.access, c.env.incoming));
    await next();
  });
  for (const handle of FOR_ANY_USER) handle(api, desk);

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
  for (const handle of FOR_ADMINS) handle(api, desk);

  api.all('*', ({ req: { method, path } }) => {
    throw new HttpError('not-found', `The API has no ${method} ${quote(path)}. See /api/openapi.json.`);
  });
  return api;
}

function answerErrors(api: Api, { broker }: Desk): void {
  const refusals = new RefusalLog(broker);
  api.onError((error, c) => {
    const refusal = refusalFor(error, broker.log);
    const { code, message } = refusal;
    const status = statusOf(refusal);
    // A first request often comes with no credentials, only to learn that it needs some.
    if (status === 403 || (status === 401 && c.req.header('Authorization')))
      refusals.note(message, clientAddress(c.env.incoming), { code });
    if (status === 401 && !c.req.header('X-Requested-With'))
      c.header('WWW-Authenticate', 'Basic realm="Hoofbeat", charset="UTF-8"');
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
