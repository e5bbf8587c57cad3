import { createServer, type Server } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { Socket } from 'node:net';
import type { Certificate } from './certificates.ts';
import type { Handshakes } from './handshakes.ts';

/** An HTTP or HTTPS server whose sockets count as handshakes until the caller says that they have finished. */
export function createWebServer(certificate: Certificate | undefined, handshakes: Handshakes): Server {
  const server: Server = certificate ? createHttpsServer(certificate) : createServer();
  return server.on('connection', (socket: Socket) => handshakes.begin(socket));
}
