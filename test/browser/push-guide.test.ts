// The push guide's code, run in a page of another origin than the broker's.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import type { Browser } from 'playwright-core';
import { build, type Rolldown } from 'vite';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { open, startBroker } from '../client/support.ts';
import { launchBrowser, openPage } from '../support/browser.ts';

const PATIENCE = { timeout: 20_000 };
const LOGIN = { login: 'shop', passcode: 'a password' };

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser.close());

async function startShop() {
  const { broker, url } = await startBroker({
    http: { port: 0 },
    auth: {
      users: [{ name: LOGIN.login, password: LOGIN.passcode }],
      rules: [{ match: '/topic/price.*', read: ['everyone'], write: ['everyone'] }],
    },
    destinations: [{ match: '/topic/price.*', history: { messages: 1 } }],
  });
  const connecting = `
    const { connect } = await import('${broker.urls.http}/client.js');
    window.client = await connect('${url}', ${JSON.stringify(LOGIN)});`;
  return { httpUrl: broker.urls.http, connecting, service: await open(url, LOGIN) };
}

async function visit(script: string) {
  const site = createServer((request, response) => {
    if (request.url === '/page.js') response.setHeader('Content-Type', 'text/javascript').end(script);
    else
      response.setHeader('Content-Type', 'text/html').end('<main></main><script type="module" src="page.js"></script>');
  }).listen(0, '127.0.0.1');
  await once(site, 'listening');
  onTestFinished(() => void site.close());
  const visited = await openPage(browser, `http://localhost:${(site.address() as AddressInfo).port}/`);
  const shows = (text: string) => expect.poll(() => visited.page.textContent('main'), PATIENCE).toBe(text);
  return { ...visited, shows };
}

/** With React's development build, in which StrictMode runs each effect twice. */
async function bundle(code: string) {
  const entry = fileURLToPath(new URL('page.js', import.meta.url));
  const built = await build({
    configFile: false,
    logLevel: 'silent',
    define: { 'process.env.NODE_ENV': '"development"' },
    plugins: [
      { name: 'page', resolveId: (id) => (id === entry ? id : null), load: (id) => (id === entry ? code : null) },
    ],
    build: { write: false, minify: false, lib: { entry, formats: ['es'] } },
  });
  return (built as Rolldown.RolldownOutput[])[0].output[0].code;
}

test("another site's page imports the helper with no bundler, and still cannot call the API", async () => {
  const { httpUrl, connecting, service } = await startShop();
  await service.send('/topic/price.oats', '3');
  const { shows, problems } = await visit(`${connecting}
    const show = ({ body }) => document.querySelector('main').append(body);
    await client.listen('/topic/price.oats', show, { retroactive: true });`);
  await shows('3');
  expect(problems).toEqual([]);
  for (const path of ['/api/overview', '/client.js/../api/overview', '/console/']) {
    expect((await fetch(httpUrl + path, { headers: { Origin: 'https://shop.example' } })).status).toBe(403);
  }
});

test('the React hook follows a topic, changes topics, reports a refusal, and leaves no subscription', async () => {
  const guide = readFileSync(new URL('../../docs/push.md', import.meta.url), 'utf8');
  const [, hook] = /## With React.*?```js\n(.*?)```/s.exec(guide);
  const { connecting, service } = await startShop();
  await service.send('/topic/price.oats', '3');
  const app = await bundle(`${hook}
    import { createElement, StrictMode } from 'react';
    import { createRoot } from 'react-dom/client';
    function Price({ topic }) {
      const { message, error } = useLatest(client, topic);
      return topic + ' ' + (error?.code ?? message?.body ?? 'unknown');
    }
    const root = createRoot(document.querySelector('main'));
    window.draw = (topic) => root.render(createElement(StrictMode, null, topic && createElement(Price, { topic })));
    draw('/topic/price.oats');`);
  const { page, shows, problems } = await visit(connecting + app);

  await shows('/topic/price.oats 3');
  await service.send('/topic/price.oats', '4');
  await shows('/topic/price.oats 4');
  await page.evaluate("draw('/topic/price.hay')");
  await shows('/topic/price.hay unknown');
  await service.send('/topic/price.hay', '9');
  await shows('/topic/price.hay 9');
  await page.evaluate("draw('/topic/secret')");
  await shows('/topic/secret forbidden');
  await page.evaluate('draw()');
  await expect.poll(() => page.evaluate('client.connection.link.receivers.size'), PATIENCE).toBe(0);
  expect(problems).toEqual([]);
});
