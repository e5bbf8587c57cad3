import { expect, test } from 'vitest';
import type { Fields } from '../support/client.ts';
import { encode } from '../support/wire.ts';
import { JOBS, NEWS, refused, World } from '../support/world.ts';

const send = (fields: Fields): [string, Fields] => ['SEND', { destination: JOBS, ...fields }];
const subscribe = (fields: Fields): [string, Fields] => ['SUBSCRIBE', { destination: JOBS, id: 1, ...fields }];

test.each<[string, Fields, string, string]>([
  ['PUBLISH', {}, 'unknown-command', 'PUBLISH'],
  ['send', { destination: JOBS }, 'unknown-command', 'send'],
  ['constructor', {}, 'unknown-command', 'constructor'],
  ['SEND', {}, 'missing-header', 'destination'],
  ['SUBSCRIBE', { id: 1 }, 'missing-header', 'destination'],
  ['UNSUBSCRIBE', {}, 'missing-header', 'id'],
  ['ACK', {}, 'missing-header', 'id'],
  ['BEGIN', {}, 'missing-header', 'transaction'],
  ['COMMIT', { transaction: 'never' }, 'unknown-transaction', 'never'],
  ['ABORT', { transaction: 'never' }, 'unknown-transaction', 'never'],
  ['ACK', { id: 1, transaction: 'never' }, 'unknown-transaction', 'never'],
  [...send({ transaction: 'never' }), 'unknown-transaction', 'never'],
  [...send({ destination: '/queue/' }), 'bad-destination', '/queue/'],
  [...send({ destination: '/queue/a.*' }), 'bad-destination', 'a.*'],
  [...send({ destination: '/queue/a,/topic/>' }), 'bad-destination', '/topic/>'],
  [...send({ destination: '/queue/a,' }), 'bad-destination', ''],
  [...send({ destination: '/user/ann/queue/*' }), 'bad-destination', '*'],
  [...send({ expires: 'tomorrow' }), 'bad-header', 'expires'],
  [...send({ expiration: '-5' }), 'bad-header', 'expiration'],
  [...send({ priority: 'high' }), 'bad-header', 'priority'],
  [...send({ persistent: 'perhaps' }), 'bad-header', 'persistent'],
  [...send({ AMQ_SCHEDULED_DELAY: '1s' }), 'bad-header', 'AMQ_SCHEDULED_DELAY'],
  [...send({ AMQ_SCHEDULED_TIME: '' }), 'bad-header', 'AMQ_SCHEDULED_TIME'],
  [...send({ AMQ_SCHEDULED_PERIOD: '1.5' }), 'bad-header', 'AMQ_SCHEDULED_PERIOD'],
  [...send({ AMQ_SCHEDULED_PERIOD: 5, AMQ_SCHEDULED_REPEAT: 'x' }), 'bad-header', 'AMQ_SCHEDULED_REPEAT'],
  [...send({ AMQ_SCHEDULED_CRON: 'often' }), 'bad-header', 'AMQ_SCHEDULED_CRON'],
  [...send({ AMQ_SCHEDULED_CRON: '0 0 30 2 *' }), 'bad-header', 'AMQ_SCHEDULED_CRON'],
  [...subscribe({ ack: 'manual' }), 'bad-header', 'client-individual'],
  [...subscribe({ 'activemq.prefetchSize': 'lots' }), 'bad-header', 'activemq.prefetchSize'],
  [...subscribe({ 'prefetch-count': -1 }), 'bad-header', 'prefetch-count'],
  [...subscribe({ selector: 'a = ' }), 'bad-selector', ''],
  [...subscribe({ 'jms.redeliveryPolicy.maxRetries': 1 }), 'bad-header', 'maximumRedeliveries'],
  [...subscribe({ destination: NEWS, 'activemq.subscriptionName': 'mine' }), 'missing-header', 'client-id'],
])('%s with %j is refused as %s, and harms no one else', async (command, fields, code, words) => {
  const world = await World.open();
  const bystander = await world.consumer('/queue/>');
  const client = await world.connect();
  await expect(client.confirm(command, fields)).rejects.toMatchObject(refused(code, words));
  await client.closed();
  await world.send(JOBS, 'still serving');
  expect(bystander.inbox).toMatchObject([{ body: 'still serving' }]);
});

test('an id names one subscription, and one transaction, at a time', async () => {
  const world = await World.open();
  const [one, other] = [await world.consumer(JOBS), await world.connect()];
  await expect(one.subscribe(NEWS, { id: JOBS })).rejects.toMatchObject(refused('duplicate-subscription'));
  await other.commit(await other.begin('t'));
  await other.abort(await other.begin('t'));
  await other.begin('t');
  await expect(other.begin('t')).rejects.toMatchObject(refused('duplicate-transaction'));
});

test('an ERROR says which frame it answers', async () => {
  const client = await (await World.open()).connect();
  const named = { destination: JOBS, subscription: 's', transaction: 'never' };
  client.post('SEND', { ...named, receipt: 'mine' });
  expect((await client.refusal()).headers).toMatchObject({ ...named, 'receipt-id': 'mine' });
  const { headers, body } = client.frames[1];
  expect(headers['content-type']).toBe(body ? 'text/plain;charset=utf-8' : undefined);
});

test('a frame that cannot be read is still named by the headers that could', async () => {
  const client = await (await World.open()).connect();
  client.write(`SEND\nreceipt:mine\ndestination:${JOBS}\npath:C\\temp\n\n\0`);
  expect(await client.refusal()).toMatchObject({ code: 'bad-frame', headers: { 'receipt-id': 'mine' } });
});

test("its message is one short line, whatever the client's text", async () => {
  const client = await (await World.open()).connect();
  client.post('SEND', { destination: JOBS, priority: 'line\n'.repeat(5000) });
  expect((await client.refusal()).message).toMatch(/^.{10,500}$/);
});

test('earlier frames keep their effect and get their receipts first, and later ones are ignored', async () => {
  const world = await World.open();
  const client = await world.connect();
  const sending = (body: string) => encode('SEND', { destination: JOBS, receipt: body }, body);
  client.write(Buffer.concat([sending('before'), encode('WRONG'), sending('after')]));
  await client.closed();
  expect(client.frames.map(({ command }) => command)).toEqual(['CONNECTED', 'RECEIPT', 'ERROR']);
  await world.crash();
  expect(await world.waiting(JOBS)).toEqual(['before']);
});

test('a client that never closes its side after an ERROR is let go', async () => {
  const world = await World.open({ limits: { maxConnections: 1 } });
  const client = await world.connect();
  client.socket.stall();
  client.post('WRONG');
  await world.advance(60_000);
  expect(client.socket.peer.destroyed).toBe(true);
  await world.connect();
});

test('neither a body nor a passcode reaches the log', async () => {
  const world = await World.open();
  const client = await world.connect({ login: 'ann', passcode: 'hush-hush' });
  client.post('SEND', { destination: JOBS, 'content-length': 2 }, 'hush-hush');
  const other = await world.connect();
  other.write('SEND\ndestination:a\ncontent-length:0\n\n\0hush-hush\n\n\0');
  const third = world.dial();
  third.write('CONNECT\npasscode hush-hush\n\n\0');
  await world.settle();
  expect([client, other, third].map(({ isClosed }) => isClosed)).toEqual([true, true, true]);
  expect(JSON.stringify(world.log.lines)).not.toContain('hush');
});

test('an HTTP request to the TCP port is refused at once', async () => {
  const client = (await World.open()).dial();
  client.socket.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
  expect(await client.refusal()).toMatchObject(refused('not-connected', 'HTTP and WebSocket have other ports'));
});
