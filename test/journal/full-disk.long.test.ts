import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, readdirSync, rmdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RESERVE_FILE } from '../../src/journal/leveldb/reserve.ts';
import { clientOf, hoofbeat, prepared } from '../offline/stock.ts';
import type { Fields } from '../support/client.ts';
import type { BrokerProcess } from '../support/process.ts';

// These run a real broker on a small tmpfs. Mounting one needs root on Linux, so elsewhere they are skipped, and
// reserve.test.ts, which runs the same code on a fake folder, is all that covers a full disk.
const MIB = 1 << 20;
const DLQ = '/queue/ActiveMQ.DLQ';
const BATCH = 500;

const mount = (path: string, mib: number) => spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${mib}m`, 'tmpfs', path]);

function canMount() {
  const path = mkdtempSync(join(tmpdir(), 'hoofbeat-disk-'));
  const isMounted = process.platform === 'linux' && mount(path, 1).status === 0;
  if (isMounted) execFileSync('umount', [path]);
  rmdirSync(path);
  return isMounted;
}

/** A running broker that refuses sends once two thirds of its disk are used. */
async function onSmallDisk(mib: number) {
  const disk = mkdtempSync(join(tmpdir(), 'hoofbeat-disk-'));
  const data = join(disk, 'data');
  expect(mount(disk, mib).status).toBe(0);
  onTestFinished(() => {
    execFileSync('umount', ['--lazy', disk]);
    rmdirSync(disk);
  });
  const config = { limits: { minFreeDiskBytes: Math.floor((mib * MIB) / 3) } };
  const broker = await prepared({ config, flags: ['--data', data] });
  await broker.start();
  const fill = () =>
    expect(() => {
      for (;;) appendFileSync(join(disk, 'other'), Buffer.alloc(MIB));
    }).toThrow(/ENOSPC/);
  const freeBytes = () => statfsSync(disk).bavail * statfsSync(disk).bsize;
  return { broker, data, fill, freeBytes, empty: () => rmSync(join(disk, 'other')) };
}

/** Sends to each queue in turn, until there are `most` in each or the disk is too full. */
async function send(broker: BrokerProcess, queues: Record<string, Fields>, bytes: number, most = Infinity) {
  const client = await clientOf(broker);
  const body = 'x'.repeat(bytes);
  for (let sent = 0; sent < most; sent += BATCH) {
    for (let n = 0; n < BATCH; n++) {
      for (const [destination, fields] of Object.entries(queues)) client.post('SEND', { destination, ...fields }, body);
    }
    const refusal = await client.sync().then(
      () => undefined,
      (error) => error,
    );
    if (refusal) return expect([refusal.code, most]).toEqual(['disk-full', Infinity]);
  }
}

async function readyIn(broker: BrokerProcess, queue: string): Promise<number> {
  return (await (await fetch(`${broker.httpUrl}/api/destination?destination=${queue}`)).json()).ready ?? 0;
}

async function consume(broker: BrokerProcess, queue: string, count: number) {
  const client = await clientOf(broker);
  await client.subscribe(queue, { ack: 'client' });
  for (let left = count; left > 0; left -= BATCH) {
    await client.ack((await client.receiveMany(Math.min(BATCH, left))).at(-1) as never);
    client.frames.length = 0;
  }
  await client.disconnect();
}

const run = async (broker: BrokerProcess, ...args: string[]) =>
  expect(await hoofbeat(...args, '--url', broker.httpUrl)).toMatchObject({ code: 0 });

const eventually = (look: () => unknown) => expect.poll(look, { timeout: 100_000, interval: 100 });

/** Waits until a figure stays the same for longer than the time between checkpoints. */
async function untilSteady(look: () => number) {
  const seen: number[] = [];
  await vi.waitUntil(() => seen.push(look()) >= 40 && new Set(seen.slice(-40)).size === 1, {
    timeout: 100_000,
    interval: 100,
  });
}

/** A store that failed and opened again would have logged it. */
const expectNoFailure = ({ log }: BrokerProcess) =>
  expect(log.filter(({ msg }) => /stepping down|damaged/.test(msg))).toEqual([]);

describe.runIf(canMount())('on a small disk', { timeout: 180_000 }, () => {
  /** Restarts the broker an hour on, so that no test has to guess how long the filling takes. */
  async function anHourLater(broker: BrokerProcess, data: string) {
    await broker.kill('SIGTERM');
    const env = { NODE_OPTIONS: '--import=data:text/javascript,Date.now=()=>new(Date)-0+3600000' };
    const later = await prepared({ config: { limits: { minFreeDiskBytes: MIB } }, flags: ['--data', data], env });
    await later.start();
    return later;
  }

  test.each<[string, Record<string, Fields>, boolean]>([
    ['alone', {}, false],
    ['among messages that stay', { '/queue/stays': {} }, false],
    ['as a consumer comes to it', {}, true],
  ])('a backlog that expires %s becomes dead letters', async (_, others, hasConsumer) => {
    const { broker, data } = await onSmallDisk(300);
    await send(broker, { '/queue/a': { expiration: 1_800_000 }, ...others }, 3000);
    const count = await readyIn(broker, '/queue/a');
    const later = await anHourLater(broker, data);
    if (hasConsumer) await (await clientOf(later)).subscribe('/queue/a');
    await eventually(() => readyIn(later, DLQ)).toBe(count);
    expect(count).toBeGreaterThan(10_000);
    expectNoFailure(later);
  });

  test.each([
    [3000, 300],
    [60, 64],
  ])('a backlog of %i-byte messages is moved', async (bytes, mib) => {
    const { broker } = await onSmallDisk(mib);
    await send(broker, { '/queue/a': {} }, bytes);
    const count = await readyIn(broker, '/queue/a');
    await run(broker, 'move', '/queue/a', '/queue/b');
    expect([await readyIn(broker, '/queue/b'), count > 10_000]).toEqual([count, true]);
    expectNoFailure(broker);
  });

  describe.each([
    [3000, 10_000],
    [60, 60_000],
  ])('that something else fills, a backlog of %i-byte messages', (bytes, count) => {
    test.each(['is down', 'runs'])('is consumed and purged, if that is while the broker %s', async (when) => {
      const { broker, fill, freeBytes } = await onSmallDisk(300);
      await send(broker, { '/queue/a': {}, '/queue/b': {} }, bytes, count);
      // A write that is under way as the disk fills does fail, and the store then opens again.
      await (when === 'is down' ? broker.kill() : untilSteady(freeBytes));
      fill();
      if (when === 'is down') await broker.start();
      await consume(broker, '/queue/a', count / 2);
      await expect((await clientOf(broker)).send('/queue/a')).rejects.toMatchObject({ code: 'disk-full' });
      expectNoFailure(broker);
      await broker.restart();
      await consume(broker, '/queue/a', count / 2);
      await run(broker, 'purge', '/queue/b', '--yes');
      expect([await readyIn(broker, '/queue/a'), await readyIn(broker, '/queue/b')]).toEqual([0, 0]);
      await eventually(freeBytes).toBeGreaterThan(2 * count * bytes);
      expectNoFailure(broker);
    });
  });

  test('a store with no reserve opens by deleting the files that it no longer needs', async () => {
    const { broker, data, fill } = await onSmallDisk(100);
    await send(broker, { '/queue/a': {} }, 3000, 4000);
    await broker.kill();
    rmSync(join(data, RESERVE_FILE));
    writeFileSync(join(data, '000900.values'), Buffer.alloc(20 * MIB));
    writeFileSync(join(data, '000901.ldb'), Buffer.alloc(MIB));
    fill();
    await broker.start();
    await consume(broker, '/queue/a', 4000);
    expect(readdirSync(data).filter((name) => name.startsWith('0009'))).toEqual([]);
    expectNoFailure(broker);
  });

  test('a store with no reserve and nothing to delete says what to do, and loses nothing', async () => {
    const { broker, data, fill, empty } = await onSmallDisk(100);
    await send(broker, { '/queue/a': {} }, 3000, 500);
    await broker.kill();
    rmSync(join(data, RESERVE_FILE));
    fill();
    await expect(broker.start()).rejects.toThrow(/exited with 1/);
    expect(broker.stderr).toMatch(/^hoofbeat: .*disk is full.*free some space.*\n$/);
    empty();
    await broker.start();
    await vi.waitFor(async () => expect(await readyIn(broker, '/queue/a')).toBe(500));
    expectNoFailure(broker);
  });
});
