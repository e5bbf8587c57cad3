import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { Socket } from 'node:net';
import type { BrokerState } from './broker-view.ts';
import type { Certificate } from './certificates.ts';
import type { Handshakes } from './handshakes.ts';

/** An HTTP or HTTPS server whose sockets count as handshakes until the caller says that they have finished. */
export function createWebServer(certificate: Certificate | undefined, handshakes: Handshakes): Server {
  const server: Server = certificate ? createHttpsServer(certificate) : createServer();
  return server.on('connection', (socket: Socket) => handshakes.begin(socket));
}

export function pathOf({ url = '' }: IncomingMessage): string {
  return url.split('?', 1)[0] as string;
}

export function answerText(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, {
    'Content-Type': 'text/plain; charset=utf-8',
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'no-store',
  });
  response.end(`${text}\n`);
}

export function answerJson(response: ServerResponse, value: object, status: number): void {
  response.statusCode = status;
  response.setHeader('Content-Type', 'application/json').end(JSON.stringify(value));
}

/** Answers `/healthz` and `/readyz`, and returns whether the request was for one of them. */
export function answerHealth(request: IncomingMessage, response: ServerResponse, state: BrokerState): boolean {
  const path = pathOf(request);
  if (path !== '/healthz' && path !== '/readyz') return false;
  answerText(response, path === '/healthz' || state === 'serving' ? 200 : 503, state);
  return true;
}
