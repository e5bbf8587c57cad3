import type { IncomingMessage, Server } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import type { BrokerView } from './broker-view.ts';
import { urlOf } from './listener.ts';
import { pathOf } from './plain-http.ts';
import { refuseUpgrade, Upgrades } from './upgrades.ts';

/** STOMP over WebSocket, on an HTTP server that belongs to the program around the broker. */
export class Attachment {
  private readonly upgrades: Upgrades;

  constructor(
    broker: BrokerView,
    private readonly server: Server,
    private readonly path: string | undefined,
  ) {
    this.upgrades = new Upgrades(broker);
    server.on('upgrade', this.onUpgrade);
  }

  /** Undefined unless the server is listening on a port. */
  get url(): string | undefined {
    const bound = this.server.address();
    if (!bound || typeof bound === 'string') return undefined;
    return urlOf(this.server instanceof TlsServer ? 'wss' : 'ws', bound.address, bound.port) + (this.path ?? '');
  }

  detach(): void {
    this.server.off('upgrade', this.onUpgrade);
  }

  private readonly onUpgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    if (this.path === undefined || pathOf(request) === this.path) this.upgrades.handle(request, socket, head);
    // Node leaves an upgrade open for ever if it has listeners and none of them answers.
    else if (this.server.listenerCount('upgrade') === 1) refuseUpgrade(socket, 404, 'There is no WebSocket here.');
  };
}
