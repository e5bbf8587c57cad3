import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { writeAtOnce } from '../../src/transports/outbox.ts';

async function connected() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const reader = connect((server.address() as AddressInfo).port, '127.0.0.1');
  const [writer] = (await once(server, 'connection')) as [Socket];
  onTestFinished(() => void [reader.destroy(), writer.destroy(), server.close()]);
  return { reader, writer };
}

test.skipIf(process.platform === 'win32')('a socket takes what it has room for, and the stream the rest', async () => {
  const { reader, writer } = await connected();
  const bytes = Buffer.alloc(32 << 20, 'abcdefg');
  let taken = writeAtOnce(writer, bytes, bytes.length);
  expect(taken).toBeGreaterThan(0);
  for (let more = 1; more > 0; taken += more) more = writeAtOnce(writer, bytes.subarray(taken), bytes.length - taken);
  expect(taken).toBeLessThan(bytes.length);
  writer.end(bytes.subarray(taken));
  expect(Buffer.concat(await reader.toArray()).equals(bytes)).toBe(true);
});

test('nothing overtakes what the stream holds, goes below TLS, or goes to a closed socket', async () => {
  const [held, secure, closed] = [await connected(), await connected(), await connected()];
  held.writer.cork();
  held.writer.write('first');
  const sockets = [held.writer, new TLSSocket(secure.writer, { isServer: true }), closed.writer.destroy()];
  expect(sockets.map((socket) => writeAtOnce(socket, Buffer.from('second'), 6))).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
