import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { BrokerState, BrokerView } from './broker-view.ts';
import type { Protocol } from './listener.ts';
import { answerHealth, answerText, pathOf } from './plain-http.ts';
import type { Sockets } from './sockets.ts';
import { Upgrades } from './upgrades.ts';
import { createWebServer } from './web-server.ts';

const EXPLANATION = `This is Hoofbeat's WebSocket port. Connect to it with a STOMP client such as stomp.js, on any path.
It does not speak SockJS. A proxy in front of it must pass on the Upgrade and Connection headers.
The HTTP API (/api/…), the demo and the console are on the broker's HTTP port, which is 8161 unless it was moved.`;

/** STOMP over WebSocket, on a port of its own. */
export function webSocketProtocol(broker: BrokerView, sockets: Sockets): Protocol {
  const upgrades = new Upgrades(broker, sockets);
  return {
    name: 'ws',
    scheme: { plain: 'ws', secure: 'wss' },
    createServer: (certificate, handshakes) =>
      createWebServer(certificate, handshakes)
        .on('upgrade', (request, socket: Socket, head) => {
          handshakes.finish(socket);
          upgrades.handle(request, socket, head);
        })
        .on('request', (request, response) => answerPlainRequest(request, response, broker.state)),
  };
}

// Any 2xx to a request that was meant for the API would look as if it had worked.
function answerPlainRequest(request: IncomingMessage, response: ServerResponse, state: BrokerState): void {
  response.setHeader('Connection', 'close');
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    response.setHeader('Allow', 'GET, HEAD');
    answerText(response, 405, EXPLANATION);
  } else if (!answerHealth(request, response, state)) {
    answerText(response, pathOf(request) === '/' ? 200 : 404, EXPLANATION);
  }
}
