import { RxStomp, RxStompRPC } from '@stomp/rx-stomp';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { impatientBroker } from './support.ts';

function activated(url: string) {
  const stomp = new RxStomp();
  stomp.configure({ webSocketFactory: () => new WebSocket(url, ['v12.stomp']) });
  stomp.activate();
  onTestFinished(() => stomp.deactivate());
  return stomp;
}

test("rx-stomp's RPC works with its defaults, and each caller gets its own answers", async () => {
  const { ws } = await impatientBroker();
  const server = activated(ws);
  server.watch('/queue/double').subscribe(({ body, headers }) => {
    const answer = { 'correlation-id': headers['correlation-id'] };
    server.publish({ destination: headers['reply-to'], body: String(2 * Number(body)), headers: answer });
  });
  const callers = [new RxStompRPC(activated(ws)), new RxStompRPC(activated(ws))];
  const call = (n: number) => firstValueFrom(callers[n % 2].rpc({ destination: '/queue/double', body: String(n) }));
  const answers = await Promise.all([1, 2, 3, 4].map(call));
  expect(answers.map(({ body }) => body)).toEqual(['2', '4', '6', '8']);
});
