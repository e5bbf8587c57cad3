import type { Socket } from 'node:net';
import type { BrokerView } from './broker-view.ts';
import type { Protocol } from './listener.ts';
import { answerHealth, answerText } from './plain-http.ts';
import { Upgrades } from './upgrades.ts';
import { createWebServer } from './web-server.ts';

const EXPLANATION = `This is Hoofbeat's WebSocket port. Connect to it with a STOMP client such as stomp.js, on any path.
It does not speak SockJS. A proxy in front of it must pass on the Upgrade and Connection headers.
The demo and the console are on the broker's HTTP port, which is 8161 unless it was moved.`;

/** STOMP over WebSocket, on a port of its own. */
export function webSocketProtocol(broker: BrokerView): Protocol {
  const upgrades = new Upgrades(broker);
  return {
    name: 'ws',
    scheme: { plain: 'ws', secure: 'wss' },
    createServer: (certificate, handshakes) =>
      createWebServer(certificate, handshakes)
        .on('upgrade', (request, socket: Socket, head) => {
          handshakes.finish(socket);
          upgrades.handle(request, socket, head);
        })
        .on('request', (request, response) => {
          response.setHeader('Connection', 'close');
          if (!answerHealth(request, response, broker.state)) answerText(response, 200, EXPLANATION);
        }),
  };
}
