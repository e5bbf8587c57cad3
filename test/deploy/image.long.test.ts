import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { basic } from '../admin/support.ts';
import { get, tempFolder } from '../broker/support.ts';
import { webSocketClient } from '../support/client.ts';
import { freePort, HANG_MS } from '../support/process.ts';

const run = promisify(execFile);

/** Follows the Dockerfile with a folder for each stage, and this machine's Node in place of the base image. */
async function build() {
  const roots = new Map<string | undefined, string>();
  const image = { cwd: '', ENTRYPOINT: [], CMD: [], HEALTHCHECK: [] };
  let root = '';
  const steps = {
    FROM(_, [, , stage]) {
      root = tempFolder();
      roots.set(stage, root);
    },
    WORKDIR(path) {
      image.cwd = join(root, path);
      mkdirSync(image.cwd);
    },
    COPY(_, words) {
      const stage = /^--from=(.*)/.exec(words[0])?.[1];
      const target = words.at(-1);
      for (const source of words.slice(stage ? 1 : 0, -1)) {
        const to = join(image.cwd, target, target.endsWith('/') ? basename(source) : '');
        cpSync(join(stage ? roots.get(stage) : '.', source), to, { recursive: true, verbatimSymlinks: true });
      }
    },
    // Only root may give a folder away, so it stays with the user who runs the test.
    RUN: (command) => run('sh', ['-c', command.replace('-o 1000 -g 1000 ', '')], { cwd: image.cwd }),
    HEALTHCHECK: (rest) => image.HEALTHCHECK.push(...JSON.parse(rest.split(' CMD ')[1])),
    ENTRYPOINT: (list) => image.ENTRYPOINT.push(...JSON.parse(list)),
    CMD: (list) => image.CMD.push(...JSON.parse(list)),
  };
  for (const [, name, rest] of readFileSync('deploy/Dockerfile', 'utf8').matchAll(/^([^#\s]+) (.*)$/gm)) {
    if (!['USER', 'VOLUME', 'EXPOSE'].includes(name)) await steps[name](rest, rest.split(' '));
  }
  return image;
}

test("the Dockerfile's steps make a broker that serves on one port with workers, and stops cleanly", {
  timeout: 900_000,
}, async () => {
  const { cwd, ENTRYPOINT, CMD, HEALTHCHECK } = await build();
  expect(existsSync(join(cwd, 'node_modules/vitest'))).toBe(false);
  const port = await freePort();
  const env = {
    PATH: process.env.PATH,
    ADMIN_PASSWORD: 'a-password',
    HOOFBEAT_HOST: '127.0.0.1',
    HOOFBEAT_WS_PORT: String(port),
    HOOFBEAT_TCP_PORT: 'false',
    HOOFBEAT_HTTP_PORT: 'shared',
    HOOFBEAT_WORKERS: '1',
  };
  const isHealthy = () => run(HEALTHCHECK[0], HEALTHCHECK.slice(1), { cwd, env }).then(Boolean, () => false);
  expect(await isHealthy()).toBe(false);
  const broker = spawn(ENTRYPOINT[0], [...ENTRYPOINT.slice(1), ...CMD], {
    cwd,
    env,
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  onTestFinished(() => void broker.kill('SIGKILL'));
  await expect.poll(isHealthy, { timeout: HANG_MS }).toBe(true);

  const url = `ws://127.0.0.1:${port}`;
  await (await (await webSocketClient(url)).logIn({ login: 'admin', passcode: 'a-password' })).send('/queue/a');
  const headers = basic({ name: 'admin', password: 'a-password' });
  expect((await get(`${url}/metrics`, { headers })).text).toContain('hoofbeat_queue_ready{queue="/queue/a"} 1');
  expect((await get(`${url}/console/`)).status).toBe(200);
  broker.kill('SIGTERM');
  expect(await once(broker, 'exit')).toEqual([0, null]);
});
