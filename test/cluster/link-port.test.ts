import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { connect as connectTls, createServer as createTlsServer } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { dial, readLine, writeLine } from '../../src/cluster/hello.ts';
import { LinkPort, MAX_LINK_HANDSHAKES } from '../../src/cluster/link-port.ts';
import { settingsFrom } from '../../src/config/load.ts';
import { SocketBudget } from '../../src/transports/socket-budget.ts';
import { listening, recordingLog, tempFolder } from '../broker/support.ts';
import { TestClock } from '../support/clock.ts';
import { writeCertificate } from '../transports/certificate.ts';

const PATIENCE = { timeout: 20_000, interval: 10 };
const HELLO = { purpose: 'http' } as const;

async function openPort(config = {}) {
  const broker = { settings: await settingsFrom(config), clock: new TestClock(), log: recordingLog() };
  const contact = { host: '', port: 0, key: 'the first key' };
  const announce = async (host: string, port: number) => [Object.assign(contact, { host, port }).key];
  const accepted = [];
  const port = new LinkPort(broker, new SocketBudget(Infinity), { localAddress: '127.0.0.1', announce }, (socket) => {
    accepted.push(socket);
    void readLine(socket).then(() => writeLine(socket, {}));
  });
  onTestFinished(() => port.close());
  await port.keepAnnounced();
  return { ...broker, contact, accepted, termKey: port.termKey };
}

function dialed(contact) {
  const ended = new AbortController();
  onTestFinished(() => ended.abort());
  return dial(contact, HELLO, ended.signal);
}

test('a peer with the key links, and one with another is refused before its hello is read', async () => {
  const { contact, accepted, log } = await openPort();
  await expect(dialed({ ...contact, key: 'a guess' })).rejects.toThrow(/^the link to 127.0.0.1:\d+ failed: .*psk/);
  expect(accepted).toEqual([]);
  const [socket] = await dialed(contact);
  expect([socket.getCipher().name, accepted.length]).toEqual(['ECDHE-PSK-CHACHA20-POLY1305', 1]);
  expect(JSON.stringify(log.lines)).toMatch(/does not have the key/);
  expect(JSON.stringify(log.lines)).not.toContain(contact.key);
});

test('plain text, and TLS with a certificate, get nothing', async () => {
  const { contact, accepted } = await openPort();
  const { host, port } = contact;
  expect(await buffer(connect(port, host).end(`${JSON.stringify(HELLO)}\n`))).toHaveLength(0);
  const { tls } = writeCertificate(tempFolder());
  const [cert, key] = [readFileSync(tls.cert), readFileSync(tls.key)];
  for (const maxVersion of ['TLSv1.2', 'TLSv1.3'] as const) {
    const socket = connectTls({ host, port, cert, key, maxVersion, rejectUnauthorized: false });
    await expect(once(socket, 'secureConnect')).rejects.toThrow(/handshake failure/);
  }
  expect(accepted).toEqual([]);
});

test('a server that shows a certificate is told nothing, even where any certificate would do', async () => {
  vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
  vi.spyOn(process, 'emitWarning').mockReturnValue();
  const { tls } = writeCertificate(tempFolder());
  const onSecure = vi.fn();
  const port = await listening(createTlsServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, onSecure));
  await expect(dialed({ host: '127.0.0.1', port, key: 'the key' })).rejects.toThrow(/handshake failure/);
  expect(onSecure).not.toHaveBeenCalled();
});

test('peers that have not shown the key are bounded in number and in time, and keep no broker out', async () => {
  const { contact, clock } = await openPort({ limits: { connectTimeout: 1000 } });
  const idle = [];
  while (idle.length < MAX_LINK_HANDSHAKES + 10) {
    const socket = connect(contact.port, contact.host)
      .on('error', () => {})
      .resume();
    await once(socket, 'connect');
    idle.push(socket);
  }
  const [linked] = await dialed(contact);
  const open = () => idle.filter(({ destroyed }) => !destroyed).length;
  await expect.poll(open, PATIENCE).toBe(MAX_LINK_HANDSHAKES - 1);
  await clock.advance(1000);
  await expect.poll(open, PATIENCE).toBe(0);
  expect(linked.destroyed).toBe(false);
});

test("a key works for ten seconds after it was last announced, and the term's own throughout", async () => {
  const { contact, clock, accepted, termKey } = await openPort();
  const first = { ...contact };
  contact.key = 'the second key';
  await clock.advance(9999);
  await Promise.all([dialed(first), dialed(contact)]);
  await clock.advance(1);
  await expect(dialed(first)).rejects.toThrow(/psk/);
  await Promise.all([dialed(contact), dialed({ ...contact, key: termKey })]);
  expect(accepted).toHaveLength(4);
});

test.for([
  [{ advertise: 'broker-a.example:7000' }, { host: 'broker-a.example', port: 7000 }],
  [{ advertise: '[fd00::7]:7000' }, { host: 'fd00::7', port: 7000 }],
  [{ advertise: 'fd00::7' }, { host: 'fd00::7' }],
  [{ host: '127.0.0.2' }, { host: '127.0.0.2' }],
])('cluster: %j announces %j', async ([cluster, announced]) => {
  expect((await openPort({ cluster })).contact).toMatchObject(announced);
});
