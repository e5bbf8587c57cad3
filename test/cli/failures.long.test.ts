import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { listening, tempFolder } from '../broker/support.ts';
import { freePort } from '../support/process.ts';
import { JOBS } from '../support/world.ts';
import { launch, withBroker } from './support.ts';

const failed = (code: number, words: string) => ({ code, stdout: '', stderr: expect.stringContaining(words) });

test.each([
  [['sned'], failed(2, 'Did you mean send?')],
  [['browse'], failed(2, 'missing required argument')],
  [['ls', '-n', 'ten'], failed(2, 'whole number')],
  [['ls', '--url', 'ws://127.0.0.1:1'], failed(2, '--url')],
  [['send', JOBS, 'a', '-H', 'priority'], failed(2, 'name:value')],
  [['tail', '/topic/news', '--consume'], failed(2, 'one queue')],
  [['send', JOBS, '--file', 'no such file'], failed(1, 'Cannot read no such file')],
  [['browse', JOBS, '-s', 'n >'], failed(1, 'selector')],
  [['purge', '/topic/news'], failed(1, 'is a topic')],
])('%j says what is wrong', async (args, outcome) => {
  const { run } = await withBroker();
  expect(await run(args)).toMatchObject(outcome);
});

test('an address with no broker behind it exits with 3', async () => {
  // The STOMP port waits this long for the end of what it takes for a frame.
  const { urls } = await withBroker({ limits: { connectTimeout: 500 } });
  const otherSite = await listening(createServer((_, response) => response.end('<html>')));
  const at = (port: number | string, ...args: string[]) => launch([...args, '--url', `http://127.0.0.1:${port}`]).ended;
  expect(await at(await freePort(), 'ls')).toMatchObject(failed(3, 'nothing is listening'));
  expect(await at(otherSite, 'send', JOBS, 'a')).toMatchObject(failed(3, 'not as the API does'));
  for (const url of [urls.ws, urls.tcp]) expect(await at(new URL(url).port, 'ls')).toMatchObject(failed(3, '--url'));
});

test('a hashed password logs in, and a refused login or right exits with 4', async () => {
  const passwordHash = (await launch(['hash-password'], { input: 'pä:ss\n' }).ended).stdout.trim();
  const users = [
    { name: 'root', passwordHash, groups: ['admins'] },
    { name: 'shop', password: 'shop-pass' },
  ];
  const { run } = await withBroker({ auth: { users } });
  const as = (user: string, password: string) => run(['ls', '--user', user], { env: { HOOFBEAT_PASSWORD: password } });
  expect((await as('root', 'pä:ss')).code).toBe(0);
  expect(await run(['ls'])).toMatchObject(failed(4, '--user'));
  expect(await as('shop', 'shop-pass')).toMatchObject(failed(4, 'admins'));
  expect((await as('root', 'wrong')).code).toBe(4);
});

test('check-config accepts what import-activemq prints, and names the line of a mistake', async () => {
  const file = join(tempFolder(), 'hoofbeat.yaml');
  const xml = join(tempFolder(), 'activemq.xml');
  writeFileSync(xml, '<broker><plugins><discardingDLQBrokerPlugin dropAll="true"/></plugins></broker>');
  const { stdout } = await launch(['import-activemq', xml]).ended;
  expect(stdout).toContain('dropAll: true');
  writeFileSync(file, stdout);
  expect((await launch(['check-config', file]).ended).code).toBe(0);
  writeFileSync(file, 'host: 127.0.0.1\nlimts: {}\n');
  expect(await launch(['check-config', file]).ended).toMatchObject(failed(1, 'hoofbeat.yaml:2'));
});

test('the help names every command', async () => {
  const { code, stdout } = await launch(['--help']).ended;
  const missing = createProgram().commands.filter((command) => !stdout.includes(`\n  ${command.name()} `));
  expect([code, missing]).toEqual([0, []]);
});
