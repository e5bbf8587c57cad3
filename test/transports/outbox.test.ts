import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Receiver } from 'ws';
import type { TrackedFrame } from '../../src/connections/link.ts';
import { Memory } from '../../src/runtime/memory.ts';
import { Outbox } from '../../src/transports/outbox.ts';
import { Pings, writeFrameHeader } from '../../src/transports/websocket-frames.ts';

const FRAME_BYTES = 1000;

/** A real socket whose peer does not read, which has been sent frames until it took no more. */
async function stalled() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const reader = connect((server.address() as AddressInfo).port, '127.0.0.1');
  const [writer] = (await once(server, 'connection')) as [Socket];
  onTestFinished(() => void [reader.destroy(), writer.destroy(), server.close()]);
  const memory = new Memory(Infinity, () => {});
  const outbox = new Outbox(writer, memory, writeFrameHeader, new Pings(), () => {});
  const frames: TrackedFrame[] = [];
  while (!outbox.isWriting) {
    for (let n = 0; n < 200; n++) {
      frames.push({ state: 'queued', needsPong: true, pingNumber: 0, writeEnded() {} });
      outbox.add(String(frames.length).padEnd(FRAME_BYTES), undefined, frames.at(-1));
    }
    outbox.write();
  }
  const count = (wanted: string) => frames.filter(({ state }) => state === wanted).length;
  const readAll = async () => {
    const [numbers, pings] = [[] as number[], new Map<number, number>()];
    const receiver = new Receiver({})
      .on('message', (data: Buffer) => numbers.push(Number.parseInt(String(data), 10)))
      .on('ping', (data: Buffer) => pings.set(Number(data), numbers.length));
    await once(reader.pipe(receiver), 'finish');
    return { numbers, pings };
  };
  return { writer, outbox, memory, frames, count, readAll };
}

const upTo = (last: number) => Array.from({ length: last }, (_, n) => n + 1);

test.skipIf(process.platform === 'win32')(
  'the peer of a closed socket gets just the frames called written',
  async () => {
    const { writer, outbox, memory, count, readAll } = await stalled();
    outbox.drop('all');
    expect(count('writing')).toBeLessThanOrEqual(1);
    expect(memory.usedBytes).toBeLessThan(2 * FRAME_BYTES);
    await once(writer.destroy(), 'close');
    expect((await readAll()).numbers).toEqual(upTo(count('written')));
    expect([count('writing'), memory.usedBytes, outbox.pendingBytes]).toEqual([0, 0, 0]);
  },
);

test('a write that is taken in part still has its ping behind it', async () => {
  const { writer, frames, count, readAll } = await stalled();
  const given = count('written') + count('writing');
  writer.end();
  const { numbers, pings } = await readAll();
  expect(numbers).toEqual(upTo(given));
  expect(frames.slice(0, given).every(({ pingNumber }, at) => (pings.get(pingNumber) ?? 0) > at)).toBe(true);
});
