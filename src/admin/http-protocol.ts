import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Settings } from '../config/settings.ts';
import { quote } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import type { Certificate } from '../transports/certificates.ts';
import { clientAddress, isLoopbackUrl, nonLocalRefusal } from '../transports/guards.ts';
import type { Handshakes } from '../transports/handshakes.ts';
import { answerHealth, answerText, createWebServer, pathOf } from '../transports/http-server.ts';
import type { Protocol } from '../transports/port-listener.ts';
import type { SocketBudget } from '../transports/socket-budget.ts';

const MAX_HTTP_CONNECTIONS = 20_000;

export type RequestHandler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** The operators' port. It checks where a request comes from and answers for health, and gives the rest to `routes`. */
export class HttpProtocol implements Protocol {
  readonly name = 'http';
  readonly scheme = { plain: 'http', secure: 'https' };
  private readonly refusals: RefusalLog;

  constructor(
    private readonly broker: BrokerView,
    private readonly sockets: SocketBudget,
    private readonly routes: RequestHandler,
  ) {
    this.refusals = new RefusalLog(broker);
  }

  createServer(certificate: Certificate | undefined, handshakes: Handshakes): Server {
    const server = createWebServer(certificate, handshakes).on('request', (request, response) => {
      handshakes.finish(request.socket);
      this.answer(request, response);
    });
    server.maxConnections = MAX_HTTP_CONNECTIONS;
    return server;
  }

  readonly answer = (request: IncomingMessage, response: ServerResponse): void => {
    this.sockets.renew(request.socket, () => isBeingServed(request, response));
    const refusal = httpRefusal(request, this.broker.settings);
    if (refusal) {
      this.refusals.note(refusal, clientAddress(request));
      answerText(response, 403, refusal);
    } else if (!answerHealth(request, response, this.broker.state)) {
      this.routes(request, response).catch((error: Error) => {
        this.broker.log.error({ err: error }, 'an HTTP request failed');
        response.destroy();
      });
    }
  };
}

/** The API refuses a bad login at once, so a complete request that it has not finished answering has logged in. */
export function isBeingServed(request: IncomingMessage, response: ServerResponse): boolean {
  return request.complete && !response.writableEnded && pathOf(request).startsWith('/api/');
}

/** Why a request may not reach the HTTP port, and the cure; or nothing if it may. */
function httpRefusal(request: IncomingMessage, settings: Settings): string | undefined {
  if (!settings.auth) return nonLocalRefusal(request) ?? foreignRefusal(request);
  // The client helper is a public file, and is there for other sites' pages to import.
  return pathOf(request) === '/client.js' ? undefined : crossSiteRefusal(request);
}

// DNS rebinding: a site can point its own name at 127.0.0.1, and so be same-origin. Only the Host header shows that.
function foreignRefusal({ headers: { host, origin } }: IncomingMessage): string | undefined {
  if (host !== undefined && !isLoopbackUrl(`http://${host}`)) {
    return `With no auth, the HTTP port does not answer to the name ${quote(host)}. Use localhost, or add an auth section to the config.`;
  }
  if (origin === undefined || isLoopbackUrl(origin)) return undefined;
  return `With no auth, pages from ${quote(origin)} may not use the HTTP port. Serve the page from http://localhost.`;
}

// A browser adds the Basic credentials that it remembers to any site's requests.
function crossSiteRefusal({ headers }: IncomingMessage): string | undefined {
  const { origin, host } = headers;
  if (origin === undefined || headers['sec-fetch-site'] === 'same-origin') return undefined;
  if (origin === `http://${host}` || origin === `https://${host}`) return undefined;
  return `Pages from ${quote(origin)} may not use the HTTP port. Call it from a server, or have the proxy pass on the Host header.`;
}
