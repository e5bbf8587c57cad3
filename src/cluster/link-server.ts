import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { isBeingServed, type RequestHandler } from '../admin/http-protocol.ts';
import type { Log } from '../runtime/log.ts';
import { type Forwarded, forwardedRequests } from '../transports/forwarded-requests.ts';
import type { SocketBudget } from '../transports/socket-budget.ts';
import { type Hello, readLine, type StreamHello, writeLine } from './hello.ts';
import { FORWARDED, MAX_FORWARDED_HEAD_BYTES } from './http-forwarder.ts';
import { identityOf } from './shapes.ts';

export interface LinkServerOptions {
  log: Log;
  sockets: SocketBudget;
  routes: RequestHandler;
  /** Must answer the hello, and may throw instead to refuse it. */
  acceptStream(socket: Socket, hello: StreamHello): void;
}

/** Takes the sockets of peers that are trusted already, and gives each to what its hello asks for. */
export class LinkServer {
  /** Those that are not streams, which the leader ends itself. */
  private readonly open = new Set<Socket>();
  // The process that took each request has its own time-outs for it.
  private readonly http = createServer(
    { maxHeaderSize: MAX_FORWARDED_HEAD_BYTES, keepAliveTimeout: 0, requireHostHeader: false },
    (request, response) => this.answer(request, response),
  );

  constructor(private readonly options: LinkServerOptions) {}

  async accept(socket: Socket): Promise<void> {
    const { sockets, acceptStream } = this.options;
    this.open.add(socket.on('close', () => this.open.delete(socket)));
    try {
      const hello = await readLine<Hello>(socket);
      if (hello.purpose === 'stream') {
        acceptStream(socket, hello);
        this.open.delete(socket);
        sockets.renew(socket, () => true);
      } else if (hello.purpose === 'http') {
        writeLine(socket, {});
        this.http.emit('connection', socket);
        socket.resume();
      } else {
        throw new Error('the leader does not know what this link is for. Run the same version on both');
      }
    } catch (error) {
      writeLine(socket, { refusal: (error as Error).message });
      socket.destroySoon();
    }
  }

  close(): void {
    for (const socket of this.open) socket.destroy();
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { sockets, routes, log } = this.options;
    sockets.renew(request.socket, () => isBeingServed(request, response));
    try {
      forwardedRequests.set(request, readForwarded(request));
      await routes(request, response);
    } catch (error) {
      log.error({ err: error }, 'an HTTP request failed');
      response.destroy();
    }
  }
}

function readForwarded({ headers }: IncomingMessage): Forwarded {
  const { address, login } = JSON.parse(Buffer.from(headers[FORWARDED] as string, 'base64').toString());
  return login ? { address, login: { ...login, identity: identityOf(login.identity) } } : { address };
}
