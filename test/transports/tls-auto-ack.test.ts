import { expect, test } from 'vitest';
import { embed, tempFolder } from '../broker/support.ts';
import { tcpClient, webSocketClient } from '../support/client.ts';
import { JOBS, labels, numbered } from '../support/world.ts';
import { writeCertificate } from './certificate.ts';

// Under TLS no write finishes at once, so a pong or a DISCONNECT may meet one that is still in progress.
test('over TLS, an ack:auto consumer that leaves in the middle of a backlog loses and repeats nothing', async () => {
  const { tls, ca } = writeCertificate(tempFolder());
  const { urls } = await embed({ ws: { port: 0, tls } });
  const other = await (await tcpClient(urls.tcp)).logIn();
  await other.sendAll(JOBS, numbered(3000, 1000));
  const page = await (await webSocketClient(urls.ws.replace('127.0.0.1', 'localhost'), undefined, { ca })).logIn();
  await page.subscribe(JOBS, { 'prefetch-count': 100 });
  const first = await page.receiveMany(500);
  await page.disconnect();
  await other.send(JOBS, '3000');
  await other.subscribe(JOBS);
  const rest = await other.receiveMany(3001 - first.length - page.inbox.length);
  expect(labels([...first, ...page.inbox, ...rest])).toEqual(numbered(3001));
});
