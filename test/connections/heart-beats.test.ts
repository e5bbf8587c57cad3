import { describe, expect, test } from 'vitest';
import { JOBS, KIB, numbered, refused, World } from '../support/world.ts';

// Silence is found by a sweep, which may be this late.
const SWEEP_MS = 1000;
const PAGE = { origin: 'http://localhost:3000' };

describe('from the broker', () => {
  test.each([100, 150, 1000, 10_000])('it is never silent for a whole interval of %i', async (interval) => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': `0,${interval}` });
    const [offered] = client.frames[0].headers['heart-beat'].split(',').map(Number);
    expect(offered).toBeGreaterThan(0);
    expect(offered).toBeLessThanOrEqual(interval);

    const heardAt = [world.clock.uptime()];
    client.socket.on('data', () => heardAt.push(world.clock.uptime()));
    for (let round = 0; round < 10; round++) {
      await world.advance(interval * 1.3);
      await client.sync();
    }
    expect(Math.max(...heardAt.slice(1).map((at, n) => at - heardAt[n]))).toBeLessThan(interval);
  });

  test('beats go on while a receipt waits for the disk', async () => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': '0,1000' });
    world.disk.writes.hold();
    client.post('SEND', { destination: JOBS, receipt: 1 });
    await world.advance(5000);
    expect(client.beats).toBeGreaterThanOrEqual(5);
  });

  test('a client that asks for none gets none, and may be silent for ever', async () => {
    const world = await World.open();
    const client = await world.connect();
    await world.advance(200_000);
    expect(client).toMatchObject({ beats: 0, isClosed: false });
  });
});

describe('from the client', () => {
  test.each([
    [100, 3000],
    [1000, 3000],
    [10_000, 20_000],
  ])('with an interval of %i it may be silent for %i', async (interval, allowed) => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': `${interval},0` });
    for (const sign of ['\n', '\r\n', 'SEND\ndestination:a\n', '\n\0']) {
      await world.advance(allowed - 1);
      client.write(sign);
    }
    await world.advance(allowed - 1);
    expect(client.isClosed).toBe(false);
    await world.advance(SWEEP_MS);
    expect(await client.refusal()).toMatchObject(refused('heart-beat-timeout'));
  });

  test('a jump of the wall clock is no silence', async () => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': '1000,0' });
    world.clock.jump(3_600_000);
    await world.advance(2000);
    expect(client.isClosed).toBe(false);
  });

  test('time in which the broker did not read does not count', async () => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': '1000,0' });
    world.disk.writes.hold();
    for (const body of numbered(400, 64 * KIB)) client.post('SEND', { destination: JOBS }, body);
    await world.advance(20_000);
    expect(client.socket.writableLength).toBeGreaterThan(0);
    world.disk.writes.release();
    await client.sync();
    await world.advance(2000);
    expect(client.isClosed).toBe(false);
  });

  test('one that has closed is not silent, so its last frames outwait a slow disk', async () => {
    const world = await World.open();
    const client = await world.connect({ 'heart-beat': '1000,0' });
    world.disk.reads.hold();
    client.post('SEND', { destination: JOBS, 'idempotency-key': 1 }, 'first');
    client.post('SEND', { destination: JOBS, receipt: 'last' }, 'last');
    client.socket.end();
    await world.advance(10_000);
    world.disk.reads.release();
    await client.receipt('last');
    expect(await world.waiting(JOBS)).toEqual(['first', 'last']);
  });
});

describe('on a WebSocket', () => {
  test('a page that answers pings may be silent for 90 seconds, again and again', async () => {
    const world = await World.open();
    const page = await (await world.webSocket(PAGE)).logIn({ 'heart-beat': '1000,0' });
    await world.advance(60_000);
    page.write('\n');
    await world.advance(89_999);
    expect(page.isClosed).toBe(false);
    await world.advance(SWEEP_MS);
    expect(await page.refusal()).toMatchObject(refused('heart-beat-timeout'));
  });

  test.each([
    ['a page that answers no ping', { ...PAGE, autoPong: false }],
    ['a client that is no page', {}],
  ])('%s gets no more than any client', async (_, options) => {
    const world = await World.open();
    const client = await (await world.webSocket(options)).logIn({ 'heart-beat': '20000,0' });
    await world.advance(40_000 + SWEEP_MS);
    expect(await client.refusal()).toMatchObject(refused('heart-beat-timeout'));
  });

  test('a quiet one is pinged every 25 seconds', async () => {
    const world = await World.open();
    const client = await (await world.webSocket()).logIn();
    let pings = 0;
    client.socket.on('ping', () => pings++);
    await world.advance(4 * (25_000 + SWEEP_MS));
    expect([pings, client.isClosed]).toEqual([4, false]);
  });

  test('a beat is a message of one line feed, which is all that old stomp.js takes for one', async () => {
    const world = await World.open();
    const client = await (await world.webSocket()).logIn({ 'heart-beat': '0,1000' });
    await world.advance(1000);
    expect(client.parcels[1]).toEqual({ data: Buffer.from('\n'), isBinary: false });
  });
});
