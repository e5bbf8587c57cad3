import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import { encode } from '../support/wire.ts';
import { JOBS, refused, World } from '../support/world.ts';

describe('CONNECT', () => {
  test.each([
    [undefined, '1.0'],
    ['1.0', '1.0'],
    ['1.1,1.0', '1.1'],
    ['1.0,1.2,1.1', '1.2'],
    ['1.1, 1.2, 2.0', '1.2'],
  ])('accept-version %s agrees on %s', async (offered, version) => {
    const client = await (await World.open()).connect({ 'accept-version': offered });
    expect(client.frames[0].headers).toEqual({
      version,
      session: expect.stringMatching(/^[^:\\]+$/),
      'heart-beat': expect.stringMatching(/^\d+,\d+$/),
      server: expect.stringMatching(/^hoofbeat\/\d+\.\d+\.\d+\S*\(ActiveMQ-compatible\)$/),
    });
  });

  test('with no version in common, the ERROR lists those there are', async () => {
    const refusal = (await World.open()).connect({ 'accept-version': '2.0' });
    await expect(refusal).rejects.toMatchObject({ code: 'unsupported-version', headers: { version: '1.0,1.1,1.2' } });
  });

  test('STOMP is CONNECT, and each connection is a session of its own', async () => {
    const world = await World.open();
    const client = world.dial();
    client.post('STOMP', { 'accept-version': '1.2', host: 'anywhere' });
    const other = await world.connect();
    expect(client.frames[0].command).toBe('CONNECTED');
    expect(client.frames[0].headers.session).not.toBe(other.frames[0].headers.session);
  });

  test('has no escapes', async () => {
    const world = await World.open();
    await (await world.connect({ login: 'corp\\nick:x' })).send(JOBS);
    expect((await world.drain(JOBS))[0].headers.JMSXUserID).toBe('corp\\nick:x');
  });

  test.each([
    ['1.0', 'ann'],
    ['1.1', ' ann '],
    ['1.2', ' ann '],
  ])('its values are trimmed only in 1.0: %s reads %j', async (version, user) => {
    const world = await World.open();
    const client = await world.connect({ 'accept-version': ` ${version}`, 'heart-beat': ' 0, 0 ', login: ' ann ' });
    await client.send(JOBS);
    expect((await world.drain(JOBS))[0].headers.JMSXUserID).toBe(user);
  });

  test('frames sent before CONNECTED take effect in order, in the agreed version', async () => {
    const world = await World.open();
    const client = world.dial();
    const frames = [
      encode('CONNECT', { 'accept-version': '1.2' }),
      encode('SUBSCRIBE', { destination: JOBS, id: 1 }),
      encode('SEND', { destination: JOBS, at: '12:30' }, 'early'),
    ];
    client.write(Buffer.concat(frames));
    expect(await client.receive()).toMatchObject({ body: 'early', headers: { at: '12:30' } });
  });

  test('nothing may come before it', async () => {
    const world = await World.open();
    await expect(world.dial().send(JOBS, 'early')).rejects.toMatchObject(refused('not-connected'));
    expect(await world.waiting(JOBS)).toEqual([]);
  });

  test.each(['CONNECT', 'STOMP'])('a second %s is an error', async (command) => {
    const client = await (await World.open()).connect();
    await expect(client.confirm(command)).rejects.toMatchObject(refused('already-connected'));
  });

  test.each(['soon', '1000', '-1,0', '1,2,3'])('a heart-beat of %j is an error', async (value) => {
    const world = await World.open();
    await expect(world.connect({ 'heart-beat': value })).rejects.toMatchObject(refused('bad-header', 'heart-beat'));
  });
});

describe('versions', () => {
  test('input may come a byte at a time, with CRLF and blank lines', async () => {
    const world = await World.open();
    const client = world.dial();
    const stream = '\r\nCONNECT\r\naccept-version:1.2\r\n\r\n\0\n\r\nSEND\r\ndestination:jobs\r\n\r\n折扣\0\n';
    for (const byte of Buffer.from(stream)) {
      client.write(Buffer.of(byte));
      await world.settle();
    }
    await client.sync();
    expect(await world.waiting(JOBS)).toEqual(['折扣']);
  });

  test.each([
    ['1.0', 'a:\\c b ', '\\c b'],
    ['1.1', 'a:\\c\\t ', ':\\t '],
    ['1.2', 'a:\\c\\r ', ':\r '],
  ])('what a %s client writes as %j arrives as %j', async (version, line, value) => {
    const world = await World.open();
    const sender = await world.connect({ 'accept-version': version });
    sender.write(`SEND\ndestination:${JOBS}\n${line}\na:second\n\n\0`);
    await sender.sync();
    expect((await world.drain(JOBS))[0].headers.a).toBe(value);
  });

  test.each(['1.0', '1.1', '1.2'])('no sender can add a header for a %s client', async (version) => {
    const world = await World.open();
    const reader = await world.consumer('/queue/*', { id: 1 }, { 'accept-version': version });
    const attack = 'x\nadmin:true\r\n\n';
    const sender = await world.connect();
    await sender.send(`/queue/a${attack}b`, 'body', { note: attack, [attack]: 1, 'admin:true': 1, 'reply-to': attack });
    const { head, body } = await reader.receive();
    expect(head).not.toMatch(/^admin:|\r/m);
    expect(body).toBe('body');
  });

  test('a 1.0 header whose name is only padding is an error, and is not stored', async () => {
    const world = await World.open();
    const reader = await world.consumer(JOBS, {}, { 'accept-version': '1.1' });
    const sender = await world.connect({ 'accept-version': '1.0' });
    sender.write(`SEND\ndestination:${JOBS}\n :12:30\n\n\0`);
    expect(await sender.refusal()).toMatchObject(refused('bad-frame', 'name:value'));
    expect(reader.inbox).toEqual([]);
  });

  test('a 1.0 client needs no subscription id, and unsubscribes by destination', async () => {
    const world = await World.open();
    const client = await world.consumer(JOBS, { id: undefined, ack: 'client' }, { 'accept-version': undefined });
    await world.send(JOBS, 'first');
    await client.confirm('ACK', { 'message-id': (await client.receive()).headers['message-id'] });
    await client.confirm('UNSUBSCRIBE', { destination: JOBS });
    await world.send(JOBS, 'second');
    expect(bodies(client.inbox)).toEqual([]);
    expect(await world.waiting(JOBS)).toEqual(['second']);
  });

  test.each(['1.0', '1.1', '1.2'])("a %s client's own ids come back as it wrote them", async (version) => {
    const world = await World.open();
    const client = await world.consumer(JOBS, { id: 'a:b\\c' }, { 'accept-version': version });
    client.post('SEND', { destination: JOBS, receipt: 'x:y\\z' });
    await client.receipt('x:y\\z');
    const { headers } = await client.receive();
    expect(headers.subscription).toBe('a:b\\c');
    expect(`${headers['message-id']}${headers.ack}`).not.toMatch(/[:\\]/);
    expect('ack' in headers).toBe(version === '1.2');
  });
});
