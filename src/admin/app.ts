import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import type { AdminContext, Routes } from './context.ts';
import { Desk } from './desk.ts';
import { createApi } from './handlers/api.ts';
import { Metrics } from './metrics.ts';
import { pages } from './pages.ts';
import type { Rates } from './rates.ts';
import { refusalFor, statusOf } from './refusal.ts';

export function createRoutes(context: AdminContext, rates: Rates, closed: AbortSignal): Routes {
  const app = new Hono<{ Bindings: HttpBindings }>();
  const desk = new Desk(context, rates);
  let metrics: Metrics | undefined;
  app.route('/', pages(context));
  app.route('/api', createApi(desk));
  app.get('/metrics', () => {
    metrics ??= new Metrics(desk, closed);
    return metrics.answer();
  });
  app.notFound((c) => c.text('There is nothing here. Try /console/ or /demo/.\n', 404));
  app.onError((error, c) => {
    const refusal = refusalFor(error, context.log);
    return c.text(`${refusal.message}\n`, statusOf(refusal));
  });
  // The broker may be a guest in another program, whose Request and Response are not ours to replace.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}
