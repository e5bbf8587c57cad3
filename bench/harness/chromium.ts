// Playwright will not do here: it has Chromium report every WebSocket message, which slows a page many times over.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import type { Figures } from './report.ts';

const PAGE = `<script type="module">
  const outcome = await import('/main.js').then((main) => ({ figures: main.default }), (error) => ({ error: String(error) }));
  await fetch('/', { method: 'POST', body: JSON.stringify(outcome) });
</script>`;
const FLAGS = [
  '--headless',
  '--no-sandbox',
  '--disable-gpu',
  '--disable-background-networking',
  '--disable-component-update',
];

/** Serves `modules` by their paths to the system's Chromium, and gives the default export of `/main.js`. */
export async function runInChromium(modules: Record<string, string>): Promise<Figures> {
  const server = createServer(async (request, response) => {
    const module = modules[request.url ?? ''];
    if (request.method === 'POST') server.emit('outcome', await json(request));
    response.setHeader('content-type', module ? 'text/javascript' : 'text/html').end(module ?? PAGE);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const profile = mkdtempSync(join(tmpdir(), 'hoofbeat-chromium-'));
  const page = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const browser = spawn(process.env.CHROMIUM ?? 'chromium', [...FLAGS, `--user-data-dir=${profile}`, page], {
    stdio: 'ignore',
    detached: true,
  });
  // The whole group, since Chromium's other processes outlive it and go on writing to the profile.
  const stop = (): void => {
    if (browser.pid && browser.exitCode === null && !browser.signalCode) process.kill(-browser.pid, 'SIGKILL');
  };
  process.once('exit', stop);
  const exited = once(browser, 'close').then(
    () => [{ error: 'Chromium ended before the page did.' }],
    () => [{ error: 'Chromium did not start. Put it on PATH, or its path in CHROMIUM.' }],
  );
  const [{ figures, error }] = await Promise.race([once(server, 'outcome'), exited]);
  stop();
  await exited;
  server.close();
  rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  if (error) throw new Error(error);
  return figures;
}
