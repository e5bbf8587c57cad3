import type { IncomingMessage, Server } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerView } from './broker-view.ts';
import { urlOf } from './listener.ts';
import { pathOf } from './plain-http.ts';
import { MADE_WAY, type Sockets } from './sockets.ts';
import { refuseUpgrade, Upgrades } from './upgrades.ts';

/** STOMP over WebSocket, on an HTTP server that belongs to the program around the broker. */
export class Attachment {
  private readonly upgrades: Upgrades;
  private readonly refusals: RefusalLog;

  constructor(
    broker: BrokerView,
    private readonly sockets: Sockets,
    private readonly server: Server,
    private readonly path: string | undefined,
  ) {
    this.upgrades = new Upgrades(broker, sockets);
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
    if (!this.sockets.enter(socket)) this.refusals.note(MADE_WAY, undefined);
    if (!socket.destroyed) this.upgrades.handle(request, socket, head);
  }

  // The program's own sockets use descriptors too, but are never the broker's to close.
  private readonly onConnection = (socket: Socket): void => this.sockets.count(socket);

  private readonly onUpgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    if (this.path === undefined || pathOf(request) === this.path) this.accept(request, socket, head);
    // Node leaves an upgrade open for ever if it has listeners and none of them answers.
    else if (this.server.listenerCount('upgrade') === 1) refuseUpgrade(socket, 404, 'There is no WebSocket here.');
  };
}
