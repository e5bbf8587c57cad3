import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { Certificate } from '../transports/certificates.ts';
import { clientAddress } from '../transports/guards.ts';
import type { Handshakes } from '../transports/handshakes.ts';
import type { Protocol } from '../transports/listener.ts';
import { answerHealth, answerText, pathOf } from '../transports/plain-http.ts';
import type { Sockets } from '../transports/sockets.ts';
import { createWebServer } from '../transports/web-server.ts';
import type { AdminContext, Routes } from './context.ts';
import { httpRefusal } from './guard.ts';
import { Rates } from './rates.ts';

const MAX_HTTP_CONNECTIONS = 20_000;

/** The operators' port. Health is answered here; the routes, and hono with them, load when first asked for. */
export class HttpProtocol implements Protocol {
  readonly name = 'http';
  readonly scheme = { plain: 'http', secure: 'https' };
  private readonly servers: Server[] = [];
  private readonly refusals: RefusalLog;
  private readonly rates: Rates;
  private readonly closing = new AbortController();
  private routes: Promise<Routes> | undefined;

  constructor(
    private readonly context: AdminContext,
    private readonly sockets: Sockets,
  ) {
    this.refusals = new RefusalLog(context);
    this.rates = new Rates(context);
  }

  createServer(certificate: Certificate | undefined, handshakes: Handshakes): Server {
    const server = createWebServer(certificate, handshakes).on('request', (request, response) => {
      handshakes.finish(request.socket);
      this.sockets.renew(request.socket, () => isBeingServed(request, response));
      this.answer(request, response).catch((error: Error) => {
        this.context.log.error({ err: error }, 'an HTTP request failed');
        response.destroy();
      });
    });
    server.maxConnections = MAX_HTTP_CONNECTIONS;
    this.servers.push(server);
    this.rates.start();
    return server;
  }

  /** Ends the requests that would otherwise hold up a shutdown, such as streams. */
  dropConnections(): void {
    this.rates.stop();
    this.closing.abort();
    for (const server of this.servers) server.closeAllConnections();
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const refusal = httpRefusal(request, this.context.settings);
    if (refusal) {
      this.refusals.note(refusal, clientAddress(request));
      answerText(response, 403, refusal);
    } else if (!answerHealth(request, response, this.context.state)) {
      this.routes ??= import('./app.ts').then(({ createRoutes }) =>
        createRoutes(this.context, this.rates, this.closing.signal),
      );
      await (await this.routes)(request, response);
    }
  }
}

/** The API answers a stranger at once, so a whole request that it is still working on, or streaming to, has logged in. */
function isBeingServed(request: IncomingMessage, response: ServerResponse): boolean {
  return request.complete && !response.writableEnded && pathOf(request).startsWith('/api/');
}
