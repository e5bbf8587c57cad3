import { expect, test } from 'vitest';
import { connect } from '../../src/client/index.ts';
import { embed, portOf, tempFolder } from '../broker/support.ts';
import { writeCertificate } from '../transports/certificate.ts';
import { bodies, drain, numbered, open, startNetwork, until } from './support.ts';

async function secureBroker() {
  const { tls, ca } = writeCertificate(tempFolder());
  const { urls } = await embed({ tcp: { port: 0, tls }, ws: { port: 0, tls } });
  return { ca, tls: `tls://localhost:${portOf(urls.tcp)}`, wss: `wss://localhost:${portOf(urls.ws)}` };
}

test('over TCP, sends whose receipts are lost arrive once and in order', async () => {
  const network = await startNetwork((await embed()).urls.tcp);
  const client = await open(network.url.replace('ws:', 'tcp:'));
  network.mostBytesToClient = 2000;
  await Promise.all(numbered(200).map((body) => client.send('/queue/a', body)));
  network.mostBytesToClient = Infinity;
  expect(client.losses).toContain('connection-lost');
  expect(bodies(await drain(client, '/queue/a'))).toEqual(numbered(200));
});

test('over TCP, a large body comes whole, and a refusal keeps the connection', async () => {
  const client = await open((await embed()).urls.tcp);
  const bytes = Buffer.alloc(300_000, Buffer.from([0, 10, 255]));
  await expect(client.send('/queue/*', 'x')).rejects.toMatchObject({ code: 'bad-destination' });
  await client.send('/queue/a', bytes);
  const [message] = await drain(client, '/queue/a');
  expect([bytes.equals(message.bytes), client.losses]).toEqual([true, []]);
});

test.each(['tls', 'wss'] as const)('%s trusts the given authority', async (scheme) => {
  const broker = await secureBroker();
  const client = await open(broker[scheme], { ca: Buffer.from(broker.ca) });
  await client.respond('/queue/echo', ({ body }) => body);
  expect((await client.request('/queue/echo', 'hé')).body).toBe('hé');
});

test.each([
  ['an unknown authority', 'localhost', false, /self-signed/],
  ['another name', '127.0.0.1', true, /does not match/],
])('tls refuses %s', async (_, host, isTrusted, cause) => {
  const broker = await secureBroker();
  const reasons: string[] = [];
  const connecting = connect(broker.tls.replace('localhost', host), {
    ca: isTrusted ? broker.ca : undefined,
    // The first failure is all that the test needs, and a token that cannot be sent ends the tries.
    token: () => (reasons.length > 0 ? '\n' : 'token'),
    onStatus: (_status, reason) => reasons.push(reason?.message as string),
  });
  await expect(connecting).rejects.toMatchObject({ code: 'bad-header' });
  await until(() => reasons.length > 0);
  expect(reasons[0]).toMatch(cause);
});
