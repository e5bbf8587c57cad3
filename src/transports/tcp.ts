import { createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import type { Acceptor } from '../connections/connections.ts';
import type { BrokerView } from './broker-view.ts';
import type { Protocol } from './port-listener.ts';
import type { SocketBudget } from './socket-budget.ts';
import { SocketLink } from './socket-link.ts';

// A client that half-closes must still get its receipts. Keep-alive finds dead peers that asked for no heart-beats.
const OPTIONS = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

/** STOMP straight over TCP or TLS. */
export function tcpProtocol(broker: BrokerView, sockets: SocketBudget): Protocol {
  const accept = (socket: Socket): void => {
    if (broker.connections) acceptTcp(broker.connections, socket, sockets, broker.settings.tcp.autoSubscribeReplies);
    else socket.destroy();
  };
  return {
    name: 'tcp',
    scheme: { plain: 'tcp', secure: 'tls' },
    createServer(certificate, handshakes) {
      if (!certificate) return createServer(OPTIONS, accept);
      return createTlsServer({ ...OPTIONS, ...certificate })
        .on('connection', (socket: Socket) => handshakes.begin(socket))
        .on('secureConnection', (socket) => {
          handshakes.finish(socket);
          accept(socket);
        });
    },
  };
}

type ClientSocket = Duplex & { remoteAddress?: string | undefined };

export function acceptTcp(
  connections: Acceptor,
  socket: ClientSocket,
  sockets?: SocketBudget,
  subscribesToReplies = false,
): void {
  new TcpLink(connections, socket, sockets, subscribesToReplies).open(connections);
}

class TcpLink extends SocketLink {
  readonly transport = 'tcp';
  readonly isBrowser = false;
  readonly query = '';
  readonly remoteAddress: string;

  constructor(
    connections: Acceptor,
    socket: ClientSocket,
    sockets: SocketBudget | undefined,
    readonly subscribesToReplies: boolean,
  ) {
    super(connections, socket, sockets, undefined);
    this.remoteAddress = socket.remoteAddress ?? '';
  }

  protected get isWritable(): boolean {
    return this.socket.writable;
  }

  protected decode(chunk: Buffer): void {
    this.receive(chunk);
  }

  protected inputEnded(): void {
    this.listener.inputEnded('lost');
  }

  protected writeHeartBeat(): void {
    // STOMP 1.2, "Heart-beating": a sender that has no frame to send sends an end-of-line.
    this.socket.write('\n');
  }

  protected closeSocket(): void {
    this.socket.end();
  }
}
