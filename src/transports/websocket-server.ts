import { type IncomingMessage, type RequestListener, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { Server as TlsServer } from 'node:tls';
import { WebSocket, WebSocketServer } from 'ws';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerState, BrokerView } from './broker-view.ts';
import { clientAddress, webSocketRefusal } from './guards.ts';
import { answerHealth, answerText, createWebServer, pathOf } from './http-server.ts';
import { type Protocol, urlOf } from './port-listener.ts';
import { SOCKET_EVICTED, type SocketBudget } from './socket-budget.ts';
import { acceptWebSocket } from './websocket-link.ts';

const SUBPROTOCOLS = ['v12.stomp', 'v11.stomp', 'v10.stomp', 'stomp'];

const EXPLANATION = `This is Hoofbeat's WebSocket port. Connect to it with a STOMP client such as stomp.js, on any path.
It does not speak SockJS. A proxy in front of it must pass on the Upgrade and Connection headers.
The HTTP API (/api/…), the demo and the console are on the broker's HTTP port, which is 8161 unless it was moved.`;

/** STOMP over WebSocket. With `answerHttp`, the port's other requests go to that. */
export function webSocketProtocol(broker: BrokerView, sockets: SocketBudget, answerHttp?: RequestListener): Protocol {
  const upgrades = new WebSocketUpgrades(broker, sockets);
  return {
    name: 'ws',
    scheme: { plain: 'ws', secure: 'wss' },
    createServer: (certificate, handshakes) =>
      createWebServer(certificate, handshakes)
        .on('upgrade', (request, socket: Socket, head) => {
          const upgrade = (): void => {
            if (socket.destroyed) return;
            handshakes.finish(socket);
            upgrades.handle(request, socket, head);
          };
          const turn = broker.connections?.context.openings.wait();
          if (!turn) return upgrade();
          // The HTTP server has let go of the socket, and an error with no listener would end the process.
          const destroy = (): void => void socket.destroy();
          socket.on('error', destroy);
          void turn.then(() => {
            if (!socket.destroyed) socket.off('error', destroy);
            upgrade();
          });
        })
        .on('request', (request, response) => {
          if (!answerHttp) return answerPlainRequest(request, response, broker.state);
          handshakes.finish(request.socket);
          answerHttp(request, response);
        }),
  };
}

// A request for the API may come here by mistake. It must not get a 2xx, which would look like success.
function answerPlainRequest(request: IncomingMessage, response: ServerResponse, state: BrokerState): void {
  response.setHeader('Connection', 'close');
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    response.setHeader('Allow', 'GET, HEAD');
    answerText(response, 405, EXPLANATION);
  } else if (!answerHealth(request, response, state)) {
    answerText(response, pathOf(request) === '/' ? 200 : 404, EXPLANATION);
  }
}

/** `ws` does the handshake, and then calls `setSocket`. Its own reader and writer would take 2 kB for each connection. */
class HandshakeOnly extends WebSocket {
  setSocket(socket: Duplex, head: Buffer): void {
    if (socket instanceof Socket) socket.setTimeout(0).setNoDelay();
    if (head.length > 0) socket.unshift(head);
  }
}

/** Checks each HTTP upgrade request, and makes a connection of it or refuses it. */
export class WebSocketUpgrades {
  private readonly refusals: RefusalLog;
  private readonly webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    WebSocket: HandshakeOnly,
    perMessageDeflate: false,
    // RFC 6455, 4.2.2: the subprotocol must be one that the client offered, or none.
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
  });

  constructor(
    private readonly broker: BrokerView,
    private readonly sockets?: SocketBudget,
  ) {
    this.refusals = new RefusalLog(broker);
  }

  handle(request: IncomingMessage, socket: Socket, head: Buffer): void {
    const { connections, settings, state } = this.broker;
    const refusal = webSocketRefusal(request, settings);
    if (refusal) {
      this.refusals.note(refusal, clientAddress(request));
      refuseUpgrade(socket, 403, refusal);
    } else if (!connections) {
      refuseUpgrade(socket, 503, `The broker is not serving (${state}). Try again shortly.`);
    } else {
      this.webSockets.handleUpgrade(request, socket, head, () =>
        acceptWebSocket(connections, socket, request, this.sockets),
      );
    }
  }
}

function refuseUpgrade(socket: Socket, status: number, reason: string): void {
  const body = `${reason}\n`;
  const head = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
    'Connection: close',
    'Content-Type: text/plain; charset=utf-8',
    `Content-Length: ${Buffer.byteLength(body)}`,
  ];
  const destroy = (): void => void socket.destroy();
  socket.on('error', destroy).end(`${head.join('\r\n')}\r\n\r\n${body}`, destroy);
}

/** STOMP over WebSocket, on the HTTP server of a program that embeds the broker. */
export class ServerAttachment {
  private readonly upgrades: WebSocketUpgrades;
  private readonly refusals: RefusalLog;

  constructor(
    broker: BrokerView,
    private readonly sockets: SocketBudget,
    private readonly server: Server,
    private readonly path: string | undefined,
  ) {
    this.upgrades = new WebSocketUpgrades(broker, sockets);
    this.refusals = new RefusalLog(broker);
    server.on('connection', this.onConnection).on('upgrade', this.onUpgrade);
  }

  /** Undefined unless the server is listening on a port. */
  get url(): string | undefined {
    const bound = this.server.address();
    if (!bound || typeof bound === 'string') return undefined;
    return urlOf(this.server instanceof TlsServer ? 'wss' : 'ws', bound.address, bound.port) + (this.path ?? '');
  }

  detach(): void {
    this.server.off('connection', this.onConnection).off('upgrade', this.onUpgrade);
  }

  private accept(request: IncomingMessage, socket: Socket, head: Buffer): void {
    if (!this.sockets.makeEvictable(socket)) this.refusals.note(SOCKET_EVICTED, undefined);
    if (!socket.destroyed) this.upgrades.handle(request, socket, head);
  }

  // The program's own sockets use descriptors too, so they are counted, but they are never evicted.
  private readonly onConnection = (socket: Socket): void => this.sockets.count(socket);

  private readonly onUpgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    if (this.path === undefined || pathOf(request) === this.path) this.accept(request, socket, head);
    // Node leaves an upgrade open for ever if it has listeners and none of them answers.
    else if (this.server.listenerCount('upgrade') === 1) refuseUpgrade(socket, 404, 'There is no WebSocket here.');
  };
}
