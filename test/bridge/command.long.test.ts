import { expect, test } from 'vitest';
import { PREFETCH } from '../../src/bridge/subscription.ts';
import { embed, portOf, tempFolder } from '../broker/support.ts';
import { launch } from '../cli/support.ts';
import { bodies, webSocketClient } from '../support/client.ts';
import { freePort } from '../support/process.ts';
import { writeCertificate } from '../transports/certificate.ts';
import { drain, logIn, numbered, until } from './support.ts';

const PASSWORD = 'p@ss: w%rd';
const ANN = { login: 'ann', passcode: PASSWORD };
const auth = { users: [{ name: 'ann', password: PASSWORD, groups: ['admins'] }] };
const bridge = (args: string[], env = {}) => launch(['bridge', ...args], { env });

test('it moves over TLS, with one login in a URL and one in variables, and shows neither', async () => {
  const { tls } = writeCertificate(tempFolder());
  const [from, to] = [await embed({ auth }), await embed({ auth, tcp: { port: 0, tls } })];
  await (await logIn(from.urls.tcp, ANN)).sendAll('/queue/a', numbered(3));
  const urls = [
    from.urls.tcp.replace('//', `//ann:${encodeURIComponent(PASSWORD)}@`),
    `tls://localhost:${portOf(to.urls.tcp)}`,
  ];
  const env = { HOOFBEAT_TO_USER: 'ann', HOOFBEAT_TO_PASSWORD: PASSWORD };

  const untrusting = await bridge([...urls, '/queue/b'], env).ended;
  expect(untrusting).toMatchObject({ code: 3, stdout: '', stderr: expect.stringMatching(/certificate.*--to-ca/) });
  const { code, stdout, stderr } = await bridge(
    [...urls, '/queue/a,/queue/b', '--to-ca', tls.cert, '--until-empty'],
    env,
  ).ended;
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^Moved 3 messages \(3 B\) in \d+s\.\n {2}\/queue\/a: 3\n {2}\/queue\/b: 0\n$/);
  const reader = await (await webSocketClient(to.urls.ws)).logIn(ANN);
  expect(bodies(await drain(reader, '/queue/a'))).toEqual(numbered(3));
});

test('kill -9 and SIGTERM in mid-stream lose nothing, double nothing and keep the order', async () => {
  const [from, to] = [await embed(), await embed()];
  const [writer, reader] = [await logIn(from.urls.tcp), await logIn(to.urls.tcp)];
  await writer.sendAll('/queue/a', numbered(20_000));
  await reader.subscribe('/queue/a');
  const args = [from.urls.tcp, to.urls.tcp, '/queue/a', '--json'];
  for (const [signal, code] of [
    ['SIGKILL', null],
    ['SIGTERM', 0],
    ['SIGKILL', null],
  ] as const) {
    const before = reader.inbox.length;
    const running = bridge(args);
    // The bridge before may have left a whole prefetch on its way.
    await until(() => reader.inbox.length > before + PREFETCH);
    running.child.kill(signal);
    expect((await running.ended).code).toBe(code);
  }
  expect(JSON.parse((await bridge([...args, '--until-empty']).ended).stdout).moved).toBeGreaterThan(0);
  expect(bodies(reader.inbox)).toEqual(numbered(20_000));
  expect(await drain(writer, '/queue/a')).toEqual([]);
});

test('each mistake has its exit code and its cause, and no password is shown', async () => {
  const [open, guarded] = [(await embed()).urls.tcp, (await embed({ auth })).urls.tcp];
  const [other, nowhere] = [(await embed()).urls.tcp, `tcp://ann:secret@127.0.0.1:${await freePort()}`];
  const cases: [string[], number, RegExp][] = [
    [['stomp://ann:secret@127.0.0.1:1', open, '/queue/a'], 2, /FROM must be a URL/],
    [[open, open, '/queue/a'], 2, /same broker/],
    [[open, other, '/temp-queue/a'], 2, /cannot be bridged/],
    [[open, other, '/queue/a.>.b'], 2, /segments after/],
    [[open, other, '/queue/a', '--to-ca', 'ca.pem'], 2, /not encrypted/],
    [[open, other, '/queue/a', '-H', 'selector:(('], 1, /selector/],
    [[open, other, '/queue/a', '--scheduled', '-H', 'selector:a=1'], 2, /cannot go with a selector/],
    [[open, other, '/queue/a', '--scheduled'], 1, /not ActiveMQ/],
    [[open, nowhere, '/queue/a', '--connect-timeout', '1000'], 3, /Gave up.*ECONNREFUSED/],
    [[open, guarded.replace('//', '//ann:secret@'), '/queue/a'], 4, /to 127\.0\.0\.1:\d+: .*passcode is wrong/],
  ];
  for (const [args, expectedCode, cause] of cases) {
    const { code, stdout, stderr } = await bridge(args).ended;
    expect([code, stdout, stderr]).toEqual([expectedCode, '', expect.stringMatching(cause)]);
    expect(stderr).not.toContain('secret');
  }
});
