import { expect, test } from 'vitest';
import { bodies, drain, numbered, startScene, withTimeout } from './support.ts';

test('text, JSON and bytes arrive as they were sent', async () => {
  const { client } = await startScene();
  const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index % 256);
  await Promise.all(['\ufeff八折\0🐎', { id: 7 }, bytes.subarray(1), undefined].map((body) => client.send('q', body)));
  const [text, json, binary, empty] = await drain(client, 'q');
  expect([text.body, text.headers['content-type']]).toEqual(['\ufeff八折\0🐎', 'text/plain;charset=utf-8']);
  expect([json.json(), json.headers['content-type']]).toEqual([{ id: 7 }, 'application/json']);
  expect(Buffer.compare(binary.bytes, bytes.subarray(1))).toBe(0);
  expect(empty.body).toBe('');
});

test('a body that JSON would empty is refused', async () => {
  const { client } = await startScene();
  for (const body of [new Blob(['a']), new Map([['a', 1]]), Promise.resolve('a'), new Error('a'), () => 'a']) {
    await expect(client.send('q', body)).rejects.toMatchObject({ code: 'bad-option' });
  }
  await client.send('q', {});
  expect(bodies(await drain(client, 'q'))).toEqual(['{}']);
});

test('header text that stomp.js would mangle arrives whole', async () => {
  const { client } = await startScene();
  const headers = { path: 'C:\\new\\cart\\readme', padded: '  a  ', 'a:b\nc\\n': 'x\r\ny', 名: '值', empty: '' };
  await client.send('q', '', headers);
  expect((await drain(client, 'q'))[0].headers).toMatchObject(headers);
});

test('a header that STOMP cannot carry is rejected without costing the connection', async () => {
  const { client } = await startScene();
  await expect(client.send('q', '', { note: 'a\0b' })).rejects.toMatchObject({ code: 'bad-header' });
  await expect(client.send('q', '', { '': 'a' })).rejects.toMatchObject({ code: 'bad-header' });
  expect([await drain(client, 'q'), client.losses]).toEqual([[], []]);
});

test('the headers of a received message can be passed on with another body', async () => {
  const { client } = await startScene();
  await client.send('first', 'a long body', { trace: 't' });
  const [{ headers }] = await drain(client, 'first');
  await client.send('second', 'short', { ...headers, transaction: 'none', receipt: 'mine' });
  expect(await drain(client, 'second')).toMatchObject([{ body: 'short', headers: { trace: 't' } }]);
});

test('a send whose receipt is lost is sent again and stored once', async () => {
  const { client, other, network } = await startScene();
  network.losesToClient = true;
  const sent = client.send('/queue/q', 'once');
  const seen = await new Promise((resolve) => other.work('/queue/q', (job) => resolve(job.body)));
  await other.close();
  network.cut();
  await sent;
  expect([seen, await drain(client, '/queue/q'), client.losses]).toEqual(['once', [], ['connection-lost']]);
});

test("the caller's own idempotency key is kept", async () => {
  const { client } = await startScene();
  for (const name of ['idempotency-key', '_AMQ_DUPL_ID']) {
    for (const body of ['first', 'repeat']) await client.send('q', body, { [name]: name });
  }
  expect(bodies(await drain(client, 'q'))).toEqual(['first', 'first']);
});

test('pipelined sends keep their order through cuts, none lost and none twice', async () => {
  const { client, other, network } = await startScene();
  network.mostBytesToClient = 70_000;
  await Promise.all(numbered(6000).map((body) => client.send('q', body)));
  // Each receipt is over 25 bytes, so they need three connections.
  expect(client.losses.length).toBeGreaterThanOrEqual(2);
  expect(bodies(await drain(other, 'q'))).toEqual(numbered(6000));
});

test.each([
  ['bad-destination', ['/queue/a.*', 'x'], []],
  ['bad-header', ['q', 'x', { priority: 'high' }], []],
  ['frame-too-large', ['q', 'x'.repeat(5_000_000)], ['frame-too-large']],
  ['headers-too-large', ['q', 'x', { long: 'x'.repeat(70_000) }], ['headers-too-large']],
] as const)(
  'a send refused with %s rejects, and those around it go on',
  async (code, [destination, body, headers], losses) => {
    const { client } = await startScene({ limits: { maxFrameBytes: 100_000 } });
    const sends = [client.send('q', 'before'), client.send(destination, body, headers), client.send('q', 'after')];
    expect(await Promise.allSettled(sends)).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code } },
      { status: 'fulfilled' },
    ]);
    expect([bodies(await drain(client, 'q')), client.losses]).toEqual([['before', 'after'], losses]);
  },
);

test('each send to a full queue rejects, while sends to another go on', async () => {
  const { client } = await startScene({ destinations: [{ match: '/queue/small', maxMessages: 2 }] });
  const outcomes = await Promise.allSettled(
    numbered(20).flatMap((n) => [client.send('small', n), client.send('q', n)]),
  );
  const codes = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason.code] : []));
  expect(codes).toEqual(Array(18).fill('destination-full'));
  expect([bodies(await drain(client, 'q')), client.losses]).toEqual([numbered(20), []]);
});

test('what is buffered while offline has a limit, and goes out on return', async () => {
  const { client, goOffline, goOnline } = await startScene({}, { maxPendingBytes: 2500 });
  await goOffline();
  const [a, b, c] = [...'abc'].map((letter) => client.send('q', letter.repeat(1000)));
  await expect(c).rejects.toMatchObject({ code: 'outbox-full' });
  await goOnline();
  await Promise.all([a, b]);
  await client.send('q', 'd'.repeat(5000));
  expect((await drain(client, 'q')).map(({ body }) => body[0])).toEqual([...'abd']);
});

test('a send that times out while offline is never sent', async () => {
  const { client, other, goOffline, goOnline } = await startScene({}, { sendTimeout: 100_000 });
  await goOffline();
  const stale = withTimeout(100_000, () => client.send('q', 'stale'));
  stale.expire();
  await expect(stale.result).rejects.toMatchObject({
    code: 'timeout',
    message: expect.stringContaining('was not sent'),
  });
  await goOnline();
  await client.send('q', 'fresh');
  expect(bodies(await drain(other, 'q'))).toEqual(['fresh']);
});

test('a send whose refusal is lost does not land after later ones', async () => {
  const { client, other, network } = await startScene({ destinations: [{ match: '/queue/q', maxBytes: 5000 }] });
  await other.send('q', 'filler'.padEnd(3000));
  network.losesToClient = true;
  const sends = Promise.allSettled([client.send('q', 'first'.padEnd(3000)), client.send('q', 'second')]);
  await new Promise((resolve) =>
    other.work('q', resolve, { selector: "last = 'yes'" }).then(() => client.send('q', '', { last: 'yes' })),
  );
  const earlier = await drain(other, 'q');
  network.cut();
  expect(await sends).toMatchObject([{ reason: { code: 'out-of-sequence' } }, { status: 'fulfilled' }]);
  expect([bodies(earlier).map((body) => body.trim()), await drain(other, 'q')]).toEqual([['filler', 'second'], []]);
});

test('bytes that change after the call are sent as they were', async () => {
  const { client } = await startScene();
  const buffer = Buffer.from('before');
  const sent = client.send('q', buffer);
  buffer.fill(0);
  await sent;
  expect(bodies(await drain(client, 'q'))).toEqual(['before']);
});

test("a transaction's sends take effect together, in their place among other sends, or not at all", async () => {
  const { client } = await startScene();
  const [good, bad, dropped] = [client.begin(), client.begin(), client.begin()];
  for (const transaction of [good, bad, dropped]) transaction.send('q', transaction === good ? 'in' : 'never');
  bad.send('/queue/a.*');
  const outcomes = [client.send('q', 'before'), bad.commit(), good.commit(), client.send('q', 'after')];
  expect((await Promise.allSettled(outcomes)).map(({ reason }) => reason?.code)).toEqual([
    undefined,
    'bad-destination',
    undefined,
    undefined,
  ]);
  expect(() => good.send('q')).toThrow('The transaction is over');
  expect(bodies(await drain(client, 'q'))).toEqual(['before', 'in', 'after']);
});

test('a transaction whose receipt is lost says so, and is not written again', async () => {
  const { client, other, network } = await startScene();
  const transaction = client.begin();
  transaction.send('q', 'once');
  network.losesToClient = true;
  const outcome = transaction.commit().catch((error) => error.code);
  await new Promise((resolve) => other.work('q', resolve));
  await other.close();
  network.cut();
  expect([await outcome, await drain(client, 'q')]).toEqual(['transaction-unconfirmed', []]);
});

test('a prepared transaction is listed, unseen, until it is decided', async () => {
  const { client, other } = await startScene();
  const transaction = client.begin();
  transaction.send('q', 'row');
  await transaction.prepare('x1');
  expect([(await other.prepared()).transactions, await drain(other, 'q')]).toMatchObject([[{ xid: 'x1' }], []]);
  const outcomes = [
    await other.decide('x1', 'commit'),
    await client.decide('x1', 'rollback'),
    await client.decide('x2', 'commit'),
  ];
  expect(outcomes).toEqual(['committed', 'committed', 'unknown']);
  expect([(await other.prepared()).transactions, bodies(await drain(other, 'q'))]).toEqual([[], ['row']]);
});
