import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { BrokerView } from './broker-view.ts';
import type { Protocol } from './listener.ts';
import type { Sockets } from './sockets.ts';
import { acceptTcp } from './tcp-link.ts';

// A client that half-closes is still owed its receipts. Keep-alive finds dead peers that asked for no heart-beats.
const OPTIONS = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

/** STOMP straight over TCP or TLS. */
export function tcpProtocol(broker: BrokerView, sockets: Sockets): Protocol {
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
