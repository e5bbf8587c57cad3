import { fileURLToPath } from 'node:url';
import { serveStatic } from '@hono/node-server/serve-static';
import { Hono } from 'hono';
import type { AdminBrokerView } from './context.ts';

const WEB_ROOT = fileURLToPath(new URL('../../dist/web', import.meta.url));

type BrokerAddresses = Pick<AdminBrokerView, 'urls' | 'settings'>;

/** The demo, the console and the client helper, as vite built them. They hold no data, so they need no login. */
export function webPages(broker: BrokerAddresses): Hono {
  const app = new Hono();
  const files = serveStatic({ root: WEB_ROOT });
  // Relative, so that the redirects work behind a proxy that adds a prefix.
  app.get('/', (c) => c.redirect('console/'));
  for (const page of ['demo', 'console']) {
    app.get(`/${page}`, (c) => c.redirect(`${page}/`));
    app.use(`/${page}/*`, (c, next) => {
      c.header('Content-Security-Policy', contentSecurityPolicy(broker));
      c.header('X-Content-Type-Options', 'nosniff');
      c.header('Cache-Control', 'no-cache');
      return next();
    });
  }
  app.get('/demo/config.json', (c) => c.json({ ...webSocketOf(broker), ...isSharedOf(broker) }));
  app.use('/client.js', (c, next) => {
    // A browser runs another origin's module only if this header allows it.
    c.header('Access-Control-Allow-Origin', '*');
    c.header('X-Content-Type-Options', 'nosniff');
    c.header('Cache-Control', 'no-cache');
    return next();
  });
  app.on('GET', ['/demo/*', '/console/*', '/client.js'], files);
  return app;
}

function webSocketOf({ urls, settings }: BrokerAddresses): { wsPort: number | false; secure: boolean; path?: string } {
  if (!urls.ws) return { wsPort: settings.ws.port, secure: settings.ws.tls !== undefined };
  const { port, protocol, pathname } = new URL(urls.ws);
  const secure = protocol === 'wss:';
  return { wsPort: Number(port) || (secure ? 443 : 80), secure, path: pathname === '/' ? undefined : pathname };
}

/** On a shared port the page uses its own address, since a proxy in front may have another port and scheme. */
function isSharedOf({ settings }: BrokerAddresses): { isShared?: true } {
  return settings.http.port === 'shared' ? { isShared: true } : {};
}

function contentSecurityPolicy(broker: BrokerAddresses): string {
  const { wsPort, secure } = webSocketOf(broker);
  // Any host: the page uses the name that it was itself reached by, and a policy cannot spell an IPv6 address.
  const webSocket = wsPort ? ` ${secure ? 'wss' : 'ws'}://*:${wsPort}` : '';
  return [
    "default-src 'self'",
    `connect-src 'self'${webSocket}`,
    "img-src 'self' data:",
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
  ].join('; ');
}
