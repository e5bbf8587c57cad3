import { describe, expect, test } from 'vitest';
import { JOBS, KIB, MIB, refused, World } from '../support/world.ts';

const announcing = (bytes: number) => `SEND\ndestination:${JOBS}\nreceipt:mine\ncontent-length:${bytes}\n\n`;

describe.each([
  ['TCP', async (world: World) => world.dial()],
  ['WebSocket', (world: World) => world.webSocket()],
])('over %s', (_, dial) => {
  test('maxFrameBytes refuses a size from its content-length, before any of the body', async () => {
    const client = await (await dial(await World.open())).logIn();
    client.write(announcing(16 * MIB));
    const refusal = await client.refusal();
    expect(refusal).toMatchObject(refused('frame-too-large', 'limits.maxFrameBytes'));
    expect(refusal.headers['receipt-id']).toBe('mine');
  });

  test.each([undefined, 200 * KIB])('and a body that has come whole (content-length: %s)', async (length) => {
    const client = await (await dial(await World.open({ limits: { maxFrameBytes: 100 * KIB } }))).logIn();
    await client.send(JOBS, 'x'.repeat(99 * KIB));
    const sent = client.send(JOBS, 'x'.repeat(200 * KIB), { 'content-length': length });
    await expect(sent).rejects.toMatchObject(refused('frame-too-large', 'limits.maxFrameBytes'));
  });

  test('before login a frame may have 64 KiB', async () => {
    const client = await dial(await World.open());
    client.write(`CONNECT\ncontent-length:${64 * KIB}\n\n`);
    expect(await client.refusal()).toMatchObject(refused('frame-too-large'));
  });

  test('but a large frame may follow CONNECT without waiting for the answer', async () => {
    const client = await dial(await World.open());
    client.post('CONNECT');
    expect((await client.send(JOBS, 'x'.repeat(MIB))).command).toBe('RECEIPT');
  });

  test('maxHeaderBytes counts all headers together, without waiting for their end', async () => {
    const client = await (await dial(await World.open())).logIn();
    await client.send(JOBS, '', { large: 'x'.repeat(63 * KIB) });
    client.write(`SEND\n${'name:value\n'.repeat(7000)}`);
    expect(await client.refusal()).toMatchObject(refused('headers-too-large', 'limits.maxHeaderBytes'));
  });

  test.each(['', '\n', 'x'])('connectTimeout ends a client that has not logged in, and trickles %j', async (drip) => {
    const world = await World.open();
    const [slow, prompt] = [await dial(world), await (await dial(world)).logIn()];
    for (let n = 0; n < 9; n++) await world.advance(1111).then(() => slow.write(drip));
    expect(slow.isClosed).toBe(false);
    await world.advance(1000);
    expect(await slow.refusal()).toMatchObject(refused('connect-timeout', 'limits.connectTimeout'));
    expect(prompt.isClosed).toBe(false);
  });
});

test('maxFrameBytes may be raised past 100 MiB, and such a message outlives a crash', async () => {
  const world = await World.open({ limits: { maxFrameBytes: 110 * MIB } });
  const body = Buffer.alloc(101 * MIB, 'large');
  const sender = await (await world.webSocket()).logIn();
  sender.sendsBinary = true;
  await sender.send(JOBS, body);
  await world.crash();
  const [message] = await world.drain(JOBS);
  expect(message.bytes.equals(body)).toBe(true);
});

test.each([
  ['maxSelectorBytes', `a = '${'x'.repeat(16 * KIB)}'`],
  ['64', `${'('.repeat(65)}a${')'.repeat(65)}`],
])('a selector over the limit of %s is refused', async (words, selector) => {
  const subscribed = (await World.open()).consumer(JOBS, { selector });
  await expect(subscribed).rejects.toMatchObject(refused('selector-too-large', words));
});
