import { expect, test } from 'vitest';
import { embed, get, portOf } from './support.ts';

test('the front door leads to the console, and a page without its slash gains one', async () => {
  const { urls } = await embed();
  expect((await get(urls.http)).headers.location).toBe('console/');
  expect((await get(`${urls.http}/demo`)).headers.location).toBe('demo/');
});

test('the demo learns where the broker is, and may connect only there', async () => {
  const { urls } = await embed();
  const { text, headers } = await get(`${urls.http}/demo/config.json`);
  expect(JSON.parse(text)).toEqual({ wsPort: portOf(urls.ws), secure: false });
  expect(headers['content-security-policy']).toContain(
    `default-src 'self'; connect-src 'self' ws://*:${portOf(urls.ws)};`,
  );
});

test('no path leads out of the pages', async () => {
  const { urls } = await embed();
  for (const up of ['../../', '%2e%2e/%2e%2e/', '..%2f..%2f', '..\\..\\', '%252e%252e/%252e%252e/', '/../../../']) {
    for (const file of ['index.js', '../package.json']) {
      expect((await get(urls.http, { path: `/demo/${up}${file}` })).status, up + file).toBeOneOf([400, 404]);
    }
  }
});

test("the program's own Request and Response are left as they were", async () => {
  const before = [Request, Response];
  await get(`${(await embed()).urls.http}/demo/config.json`);
  expect([Request, Response]).toEqual(before);
});
