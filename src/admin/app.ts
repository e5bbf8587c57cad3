import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import type { AdminContext } from './context.ts';
import type { Routes } from './http-protocol.ts';
import { pages } from './pages.ts';

export function createRoutes(context: AdminContext): Routes {
  const app = new Hono<{ Bindings: HttpBindings }>();
  app.route('/', pages(context));
  app.notFound((c) => c.text('There is nothing here. Try /console/ or /demo/.\n', 404));
  app.onError((error, c) => {
    context.log.error({ err: error }, 'an HTTP request failed');
    return c.text('The broker failed to answer. Its log says why.\n', 500);
  });
  // The broker may be a guest in another program, whose Request and Response are not ours to replace.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}
