import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BrokerProcess, CLI, type ProcessOptions } from '../support/process.ts';
import { greeting, listening, tempFolder } from './support.ts';

const SHOP = 'https://shop.example';

async function prepared(options?: ProcessOptions) {
  const broker = await BrokerProcess.create(options);
  onTestFinished(() => broker.stop());
  return broker;
}

async function started(options?: ProcessOptions) {
  const broker = await prepared(options);
  await broker.start();
  return broker;
}

test('--version is the version of the package', () => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(String(spawnSync(process.execPath, [CLI, '--version']).stdout)).toBe(`${version}\n`);
});

test.each(['SIGTERM', 'SIGINT'] as const)('%s exits 0, with a client connected', async (signal) => {
  const broker = await started({ flags: ['--ws-port', '0'] });
  const ready = await broker.logged('ready');
  expect(ready).toMatchObject({ tcp: broker.tcpUrl, http: broker.httpUrl, demo: `${broker.httpUrl}/demo/` });
  expect(await greeting(ready.ws as string)).toBe('CONNECTED');
  expect(await broker.kill(signal)).toBe(0);
  expect([broker.log.at(-1)?.msg, broker.stderr]).toEqual(['stopped', '']);
});

test('a standby exits 0 on SIGTERM', async () => {
  const silentDatabase = await listening(createServer((socket) => socket.destroy()));
  const broker = await started({ config: { store: { postgres: `postgres://u@127.0.0.1:${silentDatabase}/d` } } });
  expect((await fetch(`${broker.httpUrl}/readyz`)).status).toBe(503);
  expect(await broker.kill('SIGTERM')).toBe(0);
});

test('SIGHUP applies a good config, keeps the old one for a bad, and names what needs a restart', async () => {
  const broker = await started({ config: { limits: { maxTransactions: 5 } } });
  expect(await greeting(broker.wsUrl, { origin: SHOP })).toBe('403');
  expect(await broker.reload({ allowedOrigins: [SHOP], host: '::1' })).toMatchObject({ msg: 'reloaded' });
  expect(await broker.logged('need a restart')).toMatchObject({ settings: ['host'] });
  expect(await broker.reload('allowedOrigin: []')).toMatchObject({
    msg: expect.stringContaining('failed'),
    reason: expect.stringMatching(/hoofbeat\.yaml.*allowedOrigin/),
  });
  expect(await greeting(broker.wsUrl, { origin: SHOP })).toBe('CONNECTED');
});

describe('one line and a failing exit', () => {
  async function expectRefusal(options: ProcessOptions, words: RegExp) {
    const broker = await prepared(options);
    broker.spawn();
    expect(await broker.exited).toBe(1);
    expect(broker.stderr).toMatch(/^hoofbeat: .*\n$/);
    expect(broker.stderr).toMatch(words);
  }

  test('for a bad config', () => expectRefusal({ config: 'limits: { maxFrames: 1 }' }, /hoofbeat\.yaml.*maxFrames/));

  test('for a bad flag', () => expectRefusal({ flags: ['--ws-port', 'many'] }, /--ws-port/));

  test('for an open host with no auth', () => expectRefusal({ flags: ['--host', '0.0.0.0'] }, /auth/));

  test.each(['ws', 'tcp', 'http'])('for a busy %s port', async (name) => {
    const port = await listening(createServer());
    await expectRefusal({ flags: [`--${name}-port`, `${port}`] }, new RegExp(`${port}.*in use.*--${name}-port`));
  });

  test('for a folder that another broker has', async () => {
    const { dataDir } = await started();
    await expectRefusal({ flags: ['--data', dataDir] }, /another/i);
  });

  test('for a folder that cannot be made', async () => {
    const file = join(tempFolder(), 'a-file');
    writeFileSync(file, '');
    await expectRefusal({ flags: ['--data', join(file, 'data')] }, /a-file/);
  });
});

test('a log that no one reads drops lines and counts them, rather than stall', async () => {
  const script = `
    const log = await (await import(${JSON.stringify(new URL('../../dist/logger.js', import.meta.url))})).createLogger('info');
    for (let n = 0; n < 10_000; n++) log.info({}, 'x'.repeat(1000));
    console.error('still running');`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', script]);
  onTestFinished(() => void child.kill());
  await once(child.stderr, 'data');
  const lines = (await text(child.stdout)).trimEnd().split('\n');
  const { dropped } = JSON.parse(lines.pop() as string);
  expect(dropped).toBeGreaterThan(0);
  expect(lines.length + dropped).toBe(10_000);
});
