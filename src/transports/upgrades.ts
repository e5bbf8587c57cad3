import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerView } from './broker-view.ts';
import { clientAddress, webSocketRefusal } from './guards.ts';
import type { Sockets } from './sockets.ts';
import { acceptWebSocket } from './websocket-link.ts';

const SUBPROTOCOLS = ['v12.stomp', 'v11.stomp', 'v10.stomp', 'stomp'];

/** Turns the HTTP upgrade requests that may connect into connections. */
export class Upgrades {
  private readonly refusals: RefusalLog;
  private readonly webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    perMessageDeflate: false,
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
  });

  constructor(
    private readonly broker: BrokerView,
    private readonly sockets?: Sockets,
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
      this.webSockets.handleUpgrade(request, socket, head, (ws) =>
        acceptWebSocket(connections, ws, socket, request, this.sockets),
      );
    }
  }
}

export function refuseUpgrade(socket: Socket, status: number, reason: string): void {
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
