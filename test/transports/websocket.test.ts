import { expect, test } from 'vitest';
import { Sender } from 'ws';
import { bodies } from '../support/client.ts';
import { encode } from '../support/wire.ts';
import { attempts, JOBS, NEWS, numbered, refused, World } from '../support/world.ts';

test.each([
  [['v10.stomp', 'v11.stomp'], 'v11.stomp'],
  [['stomp', 'v12.stomp', 'v10.stomp'], 'v12.stomp'],
  [['mqtt', 'stomp'], 'stomp'],
  [[], ''],
])('of the subprotocols %j the broker takes %j', async (protocols, taken) => {
  const client = await (await World.open()).webSocket({ protocols });
  expect((await client.logIn()).socket.protocol).toBe(taken);
});

test('a frame may span text and binary messages, and a message may hold several', async () => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  const stream = Buffer.concat(['一', '二', '三'].map((body) => encode('SEND', { destination: JOBS }, body)));
  const insideFirstCharacter = stream.indexOf('一') + 1;
  client.socket.send(stream.subarray(0, insideFirstCharacter), { binary: false });
  client.socket.send('');
  client.socket.send(stream.subarray(insideFirstCharacter), { binary: true });
  await client.sync();
  expect(await world.waiting(JOBS)).toEqual(['一', '二', '三']);
});

test('output is one frame a message, at every size that WebSocket frames differently', async () => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  await client.subscribe(NEWS);
  const texts = numbered(400).map((n) => 'x'.repeat(Number(n) < 2 ? Number(n) : 65_200 + Number(n)));
  await world.send(NEWS, texts);
  expect(bodies(client.inbox).map(({ length }) => length)).toEqual(texts.map(({ length }) => length));
  expect(client.parcels).toHaveLength(client.frames.length);
  expect(client.parcels.every(({ data }) => data.indexOf(0) === data.length - 1)).toBe(true);

  for (const length of numbered(140)) client.post('UNSUBSCRIBE', { id: 0, receipt: 'r'.repeat(Number(length) + 1) });
  await client.receipt('r'.repeat(140));
});

test.each([JOBS, NEWS])('from %s, valid UTF-8 comes as text and all else as binary', async (destination) => {
  const world = await World.open();
  const [client, sender] = [await (await world.webSocket()).logIn(), await world.connect()];
  await client.subscribe(destination);
  const sent = [Buffer.from('折扣\0'), Buffer.of(0xff, 0, 0xfe), Buffer.from('折').subarray(0, 2)];
  await sender.sendAll(destination, sent);
  expect(client.inbox.map(({ bytes }) => bytes)).toEqual(sent);
  expect(client.parcels.slice(-3).map(({ isBinary }) => isBinary)).toEqual([false, true, true]);
});

test('a header that is not UTF-8 does not break a text client, even after a crash', async () => {
  const world = await World.open();
  const sender = await world.connect();
  sender.write(Buffer.from(`SEND\ndestination:${JOBS}\nname:caf\xe9\n\nbody\0`, 'latin1'));
  await sender.send(JOBS, Buffer.of(0xff));
  await world.crash();
  const client = await (await world.webSocket()).logIn();
  await client.subscribe(JOBS);
  expect(client.inbox.map(({ bytes }) => bytes)).toEqual([Buffer.from('body'), Buffer.of(0xff)]);
});

test('after a binary CONNECT, all output is binary', async () => {
  const world = await World.open();
  const client = await world.webSocket();
  client.sendsBinary = true;
  await client.logIn({ 'heart-beat': '0,100' });
  client.sendsBinary = false;
  await client.subscribe(NEWS);
  await client.send(NEWS, 'text');
  await world.advance(100);
  expect(client.parcels.length).toBeGreaterThan(4);
  expect(client.parcels.filter(({ isBinary }) => !isBinary)).toEqual([]);
});

test('frames written just before a close take effect', async () => {
  const world = await World.open();
  const client = await world.webSocket();
  client.post('CONNECT');
  for (const body of numbered(3000)) client.post('SEND', { destination: JOBS }, body);
  client.socket.close(1000);
  await world.advance(100);
  expect(await world.waiting(JOBS)).toEqual(numbered(3000));
});

test('an ERROR is followed by a proper close', async () => {
  const client = await (await (await World.open()).webSocket()).logIn();
  client.post('WRONG');
  expect(await client.refusal()).toMatchObject(refused('unknown-command'));
  expect(client.closeCode).not.toBe(1006);
});

test.each([
  ['what is no WebSocket frame', Buffer.alloc(20, 0xff)],
  ['an unknown control frame', Buffer.of(0x8b, 0x80, 0, 0, 0, 0)],
  ['a fragment of a ping', Buffer.of(0x09, 0x80, 0, 0, 0, 0)],
  ['a close with half a code', Buffer.of(0x88, 0x81, 0, 0, 0, 0, 3)],
])('%s ends that connection only', async (_, bytes) => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  client.wire.write(bytes);
  await client.closed();
  await world.send(JOBS, 'still serving');
});

const OPCODE = { text: 1, close: 8, ping: 9, pong: 10 };
const frame = (opcode: number, payload = Buffer.of(), fin = true) =>
  Buffer.concat(Sender.frame(payload, { opcode, fin, mask: true, readOnly: true }));

test.each([
  ['a close', frame(OPCODE.close)],
  ['a close with a code that is not allowed', frame(OPCODE.close, Buffer.of(0, 1))],
  ['an unknown control frame', frame(11)],
  ['a fragment of a ping', frame(OPCODE.ping, Buffer.of(), false)],
])('what comes after %s is not obeyed', async (_, last) => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  const send = (body: string) => frame(OPCODE.text, encode('SEND', { destination: JOBS }, body));
  client.wire.write(Buffer.concat([send('before'), last, send('after')]));
  await client.closed();
  expect(await world.waiting(JOBS)).toEqual(['before']);
});

test('a close is orderly, whatever follows it', async () => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  await client.subscribe(JOBS, { ack: 'client' });
  await world.send(JOBS, 'job');
  client.wire.write(Buffer.concat([frame(OPCODE.close), frame(OPCODE.pong), Buffer.alloc(20, 0xff)]));
  await client.closed();
  expect(attempts(await world.drain(JOBS))).toEqual(['job 1*']);
});

test('a client that pings and does not read is owed few pongs, and gets the one for its last ping', async () => {
  const world = await World.open();
  const client = await (await world.webSocket()).logIn();
  const pongs: number[] = [];
  client.socket.on('pong', (payload) => pongs.push(Number(payload)));
  client.wire.stall();
  for (const payload of numbered(5000, 125)) client.socket.ping(payload);
  await world.settle();
  expect(client.wire.peer.writableLength).toBeLessThan(4096);
  client.wire.unstall();
  await world.settle();
  expect(pongs.at(-1)).toBe(4999);
});

test("a bad policy in the URL's query is an ERROR", async () => {
  const client = await (await World.open()).webSocket({ query: '?jms.redeliveryPolicy.maximumRedeliveries=x' });
  await expect(client.logIn()).rejects.toMatchObject(refused('bad-header', 'maximumRedeliveries'));
});
