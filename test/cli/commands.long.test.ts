import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { listening, tempFolder } from '../broker/support.ts';
import { prepare } from '../sessions/two-phase-support.ts';
import { DLQ, JOBS, MIB, NEWS, numbered } from '../support/world.ts';
import { withBroker } from './support.ts';

const cells = (table: string) =>
  table
    .trimEnd()
    .split('\n')
    .map((line) => line.trim().split(/ {2,}/));

describe('send', () => {
  test('takes a body and headers from its arguments', async () => {
    const { run, connect } = await withBroker();
    const sent = await run(['send', JOBS, '{"马":1}', '-H', 'priority:9', '-H', 'link:https://a/?b=1&c']);
    expect(sent).toMatchObject({ code: 0, stdout: 'Sent 1 message to /queue/jobs.\n', stderr: '' });
    const client = await connect();
    await client.subscribe(JOBS);
    expect(await client.receive()).toMatchObject({
      body: '{"马":1}',
      headers: { priority: '9', link: 'https://a/?b=1&c' },
    });
  });

  test('sends a file byte for byte, and browse --raw gives it back', async () => {
    const { run, json } = await withBroker();
    const [file, bytes] = [join(tempFolder(), 'body'), Buffer.alloc(2 * MIB, Buffer.from([0, 0xff, 10]))];
    writeFileSync(file, bytes);
    await run(['send', JOBS, '--file', file]);
    const [{ id }] = await json('browse', JOBS);
    expect((await run(['browse', JOBS, '--id', id, '--raw'])).bytes.equals(bytes)).toBe(true);
  });

  test('with --lines, sends many in batches, byte for byte', async () => {
    const { run, json } = await withBroker();
    const input = Buffer.from(`${numbered(1200).join('\n')}\n\xff\x00`, 'latin1');
    expect((await run(['send', JOBS, '--lines', '-H', 'kind:line'], { input })).stdout).toBe(
      `Sent 1,201 messages to ${JOBS}.\n`,
    );
    const stored = await json('browse', JOBS, '--all', '-s', "kind = 'line'");
    expect(stored.map(({ body }) => body)).toEqual([...numbered(1200), '/wA=']);
  });

  test('says when a message was a duplicate', async () => {
    const { run } = await withBroker();
    const send = () => run(['send', JOBS, 'a', '-H', 'idempotency-key:k']);
    expect([await send(), await send()]).toMatchObject([
      { code: 0, stderr: '' },
      { code: 0, stderr: expect.stringContaining('it is a duplicate') },
    ]);
  });

  test('with --lines, keeps their order and says how far it got', async () => {
    const { run, waiting } = await withBroker({ destinations: [{ match: JOBS, maxMessages: 3 }] });
    const { code, stderr } = await run(['send', JOBS, '--lines'], { input: 'a\r\n\nb\nc\nd' });
    expect([code, stderr]).toEqual([5, expect.stringMatching(/Stopped after 3 messages.*maxMessages/)]);
    expect(await waiting(JOBS)).toEqual(['a', 'b', 'c']);
  });
});

test('find shows a message wherever it waits', async () => {
  const { run, json, connect } = await withBroker();
  const client = await connect();
  await client.send(JOBS, 'now', { 'correlation-id': 'c7' });
  await client.send(JOBS, 'other', { 'correlation-id': 'c77' });
  await client.send(JOBS, 'later', { 'correlation-id': 'c7', AMQ_SCHEDULED_DELAY: 600_000 });
  await client.send(DLQ, 'dead', { order: 'c7' });
  expect(cells((await run(['find', 'c7'])).stdout)).toEqual([
    ['DESTINATION', 'STATE', 'ID', 'BODY'],
    [JOBS, 'scheduled', expect.any(String), 'later'],
    [DLQ, 'dead-letter', expect.any(String), 'dead'],
    [JOBS, 'ready', expect.any(String), 'now'],
  ]);
  expect(await json('find', 'order:c7')).toMatchObject([{ destination: DLQ, body: 'dead' }]);
  expect(await run(['find', 'c'])).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('whole id') });
});

test('brokers lists the leader with its workers and connections', async () => {
  const { run, json, connect } = await withBroker({ workers: 1 });
  await connect();
  const [titles, row] = cells((await run(['brokers'])).stdout);
  expect(Object.fromEntries(titles.map((title, at) => [title, row[at]]))).toMatchObject({
    NAME: expect.stringContaining(`pid ${process.pid}`),
    ROLE: 'leader',
    WORKERS: '1',
    CONNECTIONS: '1',
    'CONFIG DIFFERS': '-',
  });
  expect(await json('brokers')).toMatchObject([{ role: 'leader', workers: [{ connections: 1 }] }]);
});

test("a file's byte-order mark is no part of its first line, and a line may be longer than a read", async () => {
  const { run, connect } = await withBroker();
  const lines = ['{"id":1}', 'x'.repeat(300_000), '\uFEFFlast'];
  await run(['send', JOBS, '--lines'], { input: `\uFEFF${lines.join('\r\n')}` });
  const client = await connect();
  await client.subscribe(JOBS);
  for (const line of lines) expect((await client.receive()).body).toBe(line);
});

test('a password in --url may have a percent sign', async () => {
  const { run, urls } = await withBroker({
    auth: { users: [{ name: 'root', password: '100%@', groups: ['admins'] }] },
  });
  expect(await run(['status', '--url', urls.http.replace('//', '//root:100%%40@')])).toMatchObject({ code: 0 });
});

test('status and ls show what is there, and a pause', async () => {
  const { run, json, connect } = await withBroker();
  const client = await connect();
  await client.sendAll(JOBS, numbered(1200));
  await client.send('/queue/a', 'x');
  await run(['pause', JOBS]);
  expect((await run(['status'])).stdout).toMatch(/^state +serving.*\nconnections +1\n.*2 queues.*\n.*1,201 ready/);
  const [titles, ...rows] = cells((await run(['ls', '--sort', 'depth'])).stdout);
  expect([titles, ...rows].map((row) => row.slice(0, 3))).toEqual([
    ['NAME', 'KIND', 'READY'],
    [JOBS, 'queue, paused', '1,200'],
    ['/queue/a', 'queue', '1'],
  ]);
  await run(['resume', JOBS]);
  expect(await json('ls', 'JOB')).toMatchObject([{ name: JOBS, paused: false }]);
  expect(await json('ls', 'nothing')).toEqual([]);
});

test('browse stops at its limit and says so, or gives all as one JSON array', async () => {
  const { run, json, connect } = await withBroker();
  await (await connect()).sendAll(JOBS, numbered(1200));
  const { stdout, stderr } = await run(['browse', JOBS, '-n', '2']);
  expect([cells(stdout).map((row) => row.at(-1)), stderr]).toEqual([
    ['BODY', '0', '1'],
    expect.stringContaining('--all'),
  ]);
  expect((await json('browse', JOBS, '--all')).map(({ body }) => body)).toEqual(numbered(1200));
});

test('dead letters are counted by cause, replayed, moved and purged', async () => {
  const { run, json, connect, waiting } = await withBroker();
  const client = await connect();
  await client.subscribe(JOBS, { id: 'work', ack: 'client-individual' });
  for (const reason of ['slow', 'slow', 'broken', 'odd']) {
    await client.send(JOBS, reason, { reason });
    await client.nack(await client.receive(), { requeue: false, reason });
  }
  await client.unsubscribe('work');
  const [largest] = await json('browse', DLQ, '--causes');
  expect(largest).toMatchObject({ origin: JOBS, count: 2 });
  expect((await run(['replay', DLQ, '--cause', largest.cause])).stdout).toBe(`Replayed 2 messages from ${DLQ}.\n`);
  expect(await json('move', DLQ, 'parked', '-s', "reason = 'odd'")).toMatchObject({ state: 'done', affected: 1 });
  expect((await run(['purge', DLQ])).stdout).toBe(`Deleted 1 message from ${DLQ}.\n`);
  expect(await Promise.all([JOBS, 'parked', DLQ].map(waiting))).toEqual([['slow', 'slow'], ['odd'], []]);
  expect((await run(['replay', DLQ])).code).toBe(0);
});

test('an action says its count first, and a dry run or a blank selector changes nothing', async () => {
  const { run, json, connect, waiting } = await withBroker();
  const client = await connect();
  for (const n of numbered(5)) await client.send(JOBS, n, { n });
  expect((await run(['purge', JOBS, '-s', 'n > 2', '--dry-run'])).stdout).toBe(
    `This would delete 2 messages from ${JOBS}.\n`,
  );
  expect(await json('replay', JOBS, '--dry-run')).toEqual({ destination: JOBS, count: 5, inFlight: 0 });
  expect(await run(['purge', JOBS, '-s', ''])).toMatchObject({ code: 1, stderr: expect.stringContaining('blank') });
  expect((await run(['move', JOBS, 'parked', '-s', 'n > 2'])).stderr).toBe(
    `Moving 2 messages from ${JOBS} to parked.\n`,
  );
  expect(await waiting(JOBS)).toEqual(['0', '1', '2']);
});

test('a purge leaves what arrives after its count, and outlasts a failed request for its progress', async () => {
  const { run, urls, connect, waiting } = await withBroker();
  const client = await connect();
  await client.sendAll(JOBS, numbered(3));
  let polls = 0;
  const proxy = createServer(async ({ method, url, socket }, response) => {
    if (url.startsWith('/api/jobs/') && polls++ === 0) return socket.destroy();
    if (method === 'POST') await client.send(JOBS, 'late');
    response.end(await (await fetch(urls.http + url, { method })).text());
  });
  const { code, stdout } = await run(['purge', JOBS, '--url', `127.0.0.1:${await listening(proxy)}`]);
  expect([code, stdout, polls > 1]).toEqual([0, `Deleted 3 messages from ${JOBS}.\n`, true]);
  expect(await waiting(JOBS)).toEqual(['late']);
});

test('an action that a takeover ends says how far it got, and exits with 5', async () => {
  const { urls, run, connect } = await withBroker();
  await (await connect()).sendAll(JOBS, ['a', 'b', 'c']);
  const proxy = createServer(async ({ method, url }, response) => {
    if (method === 'POST')
      return response.end(JSON.stringify({ id: 'gone', action: 'move', state: 'running', affected: 2 }));
    const answer = await fetch(urls.http + url);
    response.writeHead(answer.status).end(await answer.text());
  });
  expect(await run(['move', JOBS, '/queue/other', '--url', `127.0.0.1:${await listening(proxy)}`])).toMatchObject({
    code: 5,
    stderr: expect.stringMatching(/during the move. It had done at least 2 messages.*again for the rest/),
  });
});

test('a purge that must leave some exits with 5, and says why', async () => {
  const { run, connect } = await withBroker();
  const client = await connect();
  await client.sendAll(JOBS, ['held', 'ready']);
  await client.subscribe(JOBS, { ack: 'client', 'prefetch-count': 1 });
  await client.receive();
  expect(await run(['purge', JOBS])).toMatchObject({
    code: 5,
    stderr: expect.stringMatching(/^Deleting 2 messages \(1 with a consumer\) from .*\nSkipped 1 message: A consumer/),
  });
});

describe('tail', () => {
  test('shows what waits and then what arrives, and consumes neither', async () => {
    const { start, connect, waiting } = await withBroker();
    const client = await connect();
    await client.send(JOBS, 'old');
    const tail = start(['tail', JOBS, '-n', '2']);
    await tail.said('old');
    await client.send(JOBS, 'new');
    expect(await tail.ended).toMatchObject({ code: 0, stdout: 'old\nnew\n' });
    expect(await waiting(JOBS)).toEqual(['old', 'new']);
  });

  test('with --consume, deletes just what it has printed, and prints it whole', async () => {
    const { run, connect, waiting } = await withBroker();
    const large = 'x'.repeat(2 * MIB);
    await (await connect()).sendAll(JOBS, ['a', large, 'c']);
    expect((await run(['tail', JOBS, '--consume', '-n', '2'])).stdout === `a\n${large}\n`).toBe(true);
    expect(await waiting(JOBS)).toEqual(['c']);
  });

  test('follows a wildcard until the broker stops', async () => {
    const { broker, start, connect } = await withBroker();
    const tail = start(['tail', '/topic/>', '--json']);
    await tail.said('Following');
    await (await connect()).send(NEWS, 'story');
    await tail.said('story');
    await broker.close();
    const { code, stdout } = await tail.ended;
    expect([code, JSON.parse(stdout)]).toMatchObject([3, { body: 'story', headers: { destination: NEWS } }]);
  });

  test('ends quietly when its reader leaves', async () => {
    const { start, connect } = await withBroker();
    const tail = start(['tail', NEWS]);
    await tail.said('Following');
    tail.child.stdout.destroy();
    await (await connect()).send(NEWS, 'story');
    expect((await tail.ended).code).toBe(0);
  });
});

test('no name, header, body or cause can control the terminal', async () => {
  const { run, json, connect } = await withBroker();
  const hostile = '\x1b]0;title\x07\x1b[2J\r\x9b\u202e';
  const queue = `/queue/${hostile}`;
  const client = await connect();
  await client.sendAll(queue, [hostile, hostile], { [hostile]: hostile });
  await client.subscribe(queue, { ack: 'client-individual' });
  await client.nack(await client.receive(), { requeue: false, reason: hostile });
  const [{ id, body }] = await json('browse', DLQ);
  expect(body).toBe(hostile);
  const commands = [
    ['ls'],
    ['ls', '--json'],
    ['browse', queue],
    ['browse', DLQ, '--id', id],
    ['browse', DLQ, '--causes'],
  ];
  for (const args of [
    ...commands,
    ['tail', DLQ, '--headers', '-n', '1'],
    ['purge', queue],
    ['browse', queue, '--id', 'x'],
  ]) {
    const { stdout, stderr } = await run(args);
    expect(stdout + stderr).toContain('\\u202e');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test('prepared lists the transactions that wait, and decide ends one', async () => {
  const { run, json, connect, waiting } = await withBroker();
  await prepare(await connect(), 'order-17', [JOBS, 'ship']);
  const [{ id }] = await json('prepared');
  expect(cells((await run(['prepared'])).stdout)[1]).toEqual([id, expect.any(String), '-', 'order-17', '0', '1', JOBS]);
  expect((await run(['status'])).stdout).toMatch(/prepared +1 transaction\n/);
  expect((await run(['decide', id, 'maybe'])).code).toBe(2);
  expect(await run(['decide', id, 'commit'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Committed') });
  expect(await waiting(JOBS)).toEqual(['ship']);
  expect(await run(['decide', id, 'rollback'])).toMatchObject({ code: 1, stderr: expect.stringContaining('decided') });
});
