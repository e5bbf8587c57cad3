import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hashPassword } from '../src/access/password-hash.ts';
import { createProgram } from '../src/cli/program.ts';
import { ERROR_CODES } from '../src/runtime/errors.ts';
import { embed } from './broker/support.ts';
import { loadYaml } from './config/files.ts';
import { tcpClient } from './support/client.ts';

// test/config/published.test.ts holds docs/configuration.md to the config's keys and defaults.

const markdownIn = (folder: string) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));
const PAGES = ['.', 'docs', 'examples'].flatMap(markdownIn);

const read = (page: string) => readFileSync(page, 'utf8');
const found = (pattern: RegExp, text: string) => Array.from(text.matchAll(pattern), ([, part]) => part);
const proseOf = (page: string) => read(page).replace(/^```.*?^```/gms, '');
const blocksOf = (page: string, language: string) =>
  found(new RegExp(`^\`{3}${language}\n(.*?)^\`{3}`, 'gms'), read(page));
const linksOf = (page: string) => found(/\]\(([^)\s]+)\)/g, proseOf(page)).filter((link) => !/^https?:/.test(link));

/** As GitHub makes them from headings. */
const anchorsOf = (page: string) =>
  found(/^#+ (.*)$/gm, proseOf(page)).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

describe.each(PAGES)('%s', (page) => {
  test('links only to files and headings that exist', () => {
    const isBroken = (link: string) => {
      const [path, anchor] = link.split('#');
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
    };
    expect(linksOf(page).filter(isBroken)).toEqual([]);
  });

  test('names only scripts that exist', () => {
    const { scripts } = JSON.parse(read('package.json'));
    expect(found(/npm run (?:-s )?([\w:-]+)/g, read(page)).filter((name) => !scripts[name])).toEqual([]);
  });

  test('uses only commands and flags that exist', () => {
    const { commands } = createProgram();
    const isWrong = (line: string) => {
      const [name, ...words] = line.split(' ');
      const known = commands.find((command) => command.name() === name)?.options.map(({ long }) => long);
      return !known || words.some((word) => /^--[a-z-]+$/.test(word) && ![...known, '--help'].includes(word));
    };
    expect(found(/(?:^|`|\$ |npx )hoofbeat ([a-z][^`|#\n]*)/gm, read(page)).filter(isWrong)).toEqual([]);
  });
});

test('the README leads to every page of the manual', () => {
  const linked = linksOf('README.md').map((link) => link.split('#')[0]);
  expect(markdownIn('docs').filter((page) => !linked.includes(page))).toEqual([]);
});

test('docs/errors.md has a row for each error code, and for no other', () => {
  const [, tables] = read('docs/errors.md').split(/^## (.*)/ms);
  expect(found(/^\| `([a-z-]+)` \|/gm, tables).sort()).toEqual(ERROR_CODES.toSorted());
});

test('docs/cli.md has each command', () => {
  const names = createProgram().commands.map((command) => command.name());
  const documented = found(/(?:`|hoofbeat )([a-z-]+)/g, read('docs/cli.md'));
  expect(names.filter((name) => !documented.includes(name))).toEqual([]);
});

describe('each config in the manual loads', async () => {
  const secret = 's'.repeat(32);
  const env = {
    ...Object.fromEntries(
      PAGES.flatMap((page) => found(/\$\{(\w+(?:PASSWORD|SECRET))\}/g, read(page))).map((name) => [name, secret]),
    ),
    OPS_PASSWORD_HASH: await hashPassword(secret),
    DATABASE_URL: 'postgres://db/app',
    PORT: '8080',
  };
  // A page may show rules with no way to log in, and its certificates' files do not exist.
  const completed = (yaml: string) =>
    yaml.replace(/^auth:\n(?= {2}rules:)/m, '$&  anonymous: true\n').replace(/tls: \{.*?\}/g, '');

  test.each(PAGES.filter((page) => blocksOf(page, 'yaml').length > 0))('%s', async (page) => {
    for (const yaml of blocksOf(page, 'yaml')) await expect(loadYaml(completed(yaml), { env })).resolves.toBeDefined();
  });
});

test("the README's worker invoices one order and dead-letters the other, which its commands show and replay", async () => {
  const { urls } = await embed({
    destinations: [{ match: '/queue/>', redelivery: { initialRedeliveryDelay: 0, redeliveryDelay: 0 } }],
  });
  const watcher = await (await tcpClient(urls.tcp)).logIn();
  await watcher.subscribe('/queue/invoices,/queue/ActiveMQ.DLQ', { ack: 'client' });
  const source = blocksOf('README.md', 'js')[0].replace('ws://localhost:61614', urls.ws);
  const worker = spawn(process.execPath, ['--input-type=module', '--eval', source]);
  onTestFinished(() => void worker.kill());
  expect(String(await once(worker.stdout, 'data'))).toBe('invoiced saddle\n');
  const arrivals = (await watcher.receiveMany(2)).map(({ headers, body }) => `${headers.destination} ${body}`);
  expect(arrivals.sort()).toEqual(['/queue/ActiveMQ.DLQ {"item":"unicorn"}', '/queue/invoices {"item":"saddle"}']);
  worker.kill();
  await Promise.all([once(worker, 'close'), watcher.disconnect()]);

  const run = (line: string) => promisify(execFile)(process.execPath, [...line.split(' '), '--url', urls.http]);
  const [browse, replay] = found(/^node (dist.*)$/gm, read('README.md'));
  expect((await run(browse)).stdout).toContain('unicorn');
  await run(replay);
  expect((await run('dist/cli/main.js browse /queue/orders')).stdout).toContain('unicorn');
});
