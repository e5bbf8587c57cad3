import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { Clients } from '../../bench/harness/target.ts';
import { Flow } from '../../bench/load/flow.ts';
import { Decoder } from '../../src/frames/decoder.ts';

/** Sends ten messages through a relay that delivers whatever `spoil` makes of the fourth. */
async function relayed(spoil: (body: string) => string[], size = 100) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  let deliver = (_body: string) => {};
  let sends = 0;
  server.on('connection', (socket) => {
    const decoder = new Decoder({ maxFrameBytes: 1 << 20, maxHeaderBytes: 1 << 10 });
    socket.on('message', (data: Buffer) => {
      decoder.push(data);
      for (let frame = decoder.next(); frame; frame = decoder.next()) {
        const { command, headers, body } = frame;
        if (command === 'CONNECT') socket.send('CONNECTED\nversion:1.2\n\n\0');
        if (command === 'SUBSCRIBE') deliver = (text) => socket.send(`MESSAGE\nack:1\n\n${text}\0\n`);
        if (command === 'SEND') (++sends === 4 ? spoil(`${body}`) : [`${body}`]).forEach(deliver);
        if (headers.has('receipt')) socket.send(`RECEIPT\nreceipt-id:${headers.get('receipt')}\n\n\0`);
      }
    });
  });
  await once(server, 'listening');
  onTestFinished(() => server.close());

  const flow = new Flow(new Clients({ url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}` }), { size });
  await flow.subscribe();
  await flow.fill(10);
  // There is no need for patience, since the receipt for DISCONNECT comes after all that was delivered.
  await flow.finish(0);
  return flow.ledger.received;
}

test.each([10, 1000, 300_000])('a faithful broker passes, with bodies of %i bytes', async (size) => {
  expect(await relayed((body) => [body], size)).toBe(10);
});

test.each([
  ['1 lost, 0 repeated, 0 damaged', () => []],
  ['0 lost, 1 repeated, 0 damaged', (body: string) => [body, body]],
  ['1 lost, 0 repeated, 1 damaged', (body: string) => [`${body.slice(0, -1)}!`]],
])('the benchmark fails with %s', async (complaint, spoil) => {
  await expect(relayed(spoil)).rejects.toThrow(complaint);
});
