import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { connect as connectPlain } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CONNECT, embed, get, greeting, portOf, tempFolder } from '../broker/support.ts';
import { writeCertificate } from './certificate.ts';

async function secured(limits = {}) {
  const folder = tempFolder();
  const { tls, ca } = writeCertificate(folder);
  const listener = { port: 0, tls };
  const embedded = await embed({ ws: listener, tcp: listener, http: listener, limits });
  const { urls } = embedded;
  const local = (url: string) => url.replace('127.0.0.1', 'localhost');
  const openTls = async (ca: string) => {
    const socket = connect({ host: 'localhost', port: portOf(urls.tcp), ca });
    onTestFinished(() => void socket.destroy());
    socket.write(CONNECT);
    expect(String(await once(socket, 'data'))).toMatch(/^CONNECTED/);
    return socket;
  };
  const expectAllToUse = async (ca: string) => {
    await openTls(ca);
    expect(await greeting(local(urls.ws), { ca })).toBe('CONNECTED');
    expect((await get(`${local(urls.http)}/readyz`, { ca })).status).toBe(200);
  };
  return { ...embedded, folder, tls, ca, openTls, expectAllToUse };
}

test('each listener speaks TLS, and a client that half-closes still gets its receipt', async () => {
  const { urls, ca, openTls, expectAllToUse } = await secured();
  expect(Object.values(urls).map((url) => new URL(url).protocol)).toEqual(['wss:', 'tls:', 'https:']);
  await expectAllToUse(ca);
  const socket = await openTls(ca);
  socket.end('SEND\ndestination:/queue/a\nreceipt:sent\n\nhello\0');
  expect(await text(socket)).toContain('receipt-id:sent');
});

test('a reload swaps the certificates, and open connections carry on', async () => {
  const { broker, folder, ca, openTls, expectAllToUse } = await secured();
  const earlier = await openTls(ca);
  const renewed = writeCertificate(folder);
  await broker.reload();
  await expectAllToUse(renewed.ca);
  await expect(openTls(ca)).rejects.toThrow(/certificate/);
  earlier.write('DISCONNECT\nreceipt:bye\n\n\0');
  expect(await text(earlier)).toContain('receipt-id:bye');
});

test('a reload with a key that does not fit keeps the old certificates', async () => {
  const { broker, tls, ca, expectAllToUse } = await secured();
  copyFileSync(writeCertificate(tempFolder()).tls.key, tls.key);
  await expect(broker.reload()).rejects.toThrow(/ws\.tls cannot be used/);
  await expectAllToUse(ca);
});

test('a missing certificate stops the start, by name', async () => {
  const tls = { ...writeCertificate(tempFolder()).tls, cert: `${tempFolder()}/missing.pem` };
  await expect(embed({ tcp: { port: 0, tls } })).rejects.toThrow(/tcp\.tls.*no such file/);
});

test('a stalled TLS handshake is dropped, and a finished one is not', async () => {
  const { urls, ca, openTls } = await secured({ connectTimeout: 1000 });
  const finished = await openTls(ca);
  await Promise.all(Object.values(urls).map((url) => once(connectPlain(portOf(url), '127.0.0.1').resume(), 'close')));
  finished.write('DISCONNECT\nreceipt:bye\n\n\0');
  expect(await text(finished)).toContain('receipt-id:bye');
});

test('a client that forgets TLS is closed, and the log says so', async () => {
  const { urls, refusals } = await secured();
  expect(await greeting(urls.ws.replace('wss', 'ws'))).not.toBe('CONNECTED');
  await vi.waitFor(() => expect(refusals()).toEqual([expect.stringContaining('TLS failed on the ws port')]));
});
