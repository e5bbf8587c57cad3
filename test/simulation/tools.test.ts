import { describe, expect, test } from 'vitest';
import { TestClock } from '../support/clock.ts';
import { MemoryDisk } from '../support/memory-store.ts';
import { socketPair } from '../support/socket-pair.ts';
import { storeContract } from '../support/store-contract.ts';

describe('the simulated disk', () => {
  storeContract(() => {
    const disk = new MemoryDisk();
    return async () => disk.open();
  });

  test.each([
    ['forget', []],
    ['keep', ['a']],
  ] as const)('a crash can %s the write in flight, which is never confirmed', async (unflushed, keys) => {
    const clock = new TestClock();
    const disk = new MemoryDisk(clock);
    let isConfirmed = false;
    disk.writes.delayMs = () => 5;
    void disk
      .open()
      .write([['a', Buffer.from('1')]])
      .then(() => (isConfirmed = true));
    await clock.advance(4);
    disk.crash(unflushed);
    await clock.advance(10);
    expect({ isConfirmed, keys: [...disk.entries.keys()] }).toEqual({ isConfirmed: false, keys });
  });
});

describe('the simulated socket', () => {
  test('a stalled reader holds up the writer, and then gets it all and the end', async () => {
    const clock = new TestClock();
    const { client, server } = socketPair(4);
    const heard: string[] = [];
    client.on('data', (bytes) => heard.push(String(bytes))).on('end', () => heard.push('end'));
    client.stall();
    server.end('too long');
    await clock.settle();
    expect([server.writableLength, heard]).toEqual([8, []]);
    client.unstall();
    await clock.settle();
    expect([server.writableLength, heard, client.writable]).toEqual([0, ['too long', 'end'], true]);
  });

  test('a drop is an error at the other end', async () => {
    const { client, server } = socketPair();
    const error = new Promise((resolve) => server.on('error', resolve));
    client.drop();
    expect(await error).toMatchObject({ code: 'ECONNRESET' });
  });
});
