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

test.each([
  ['../../', 404],
  ['%2e%2e/%2e%2e/', 400],
  ['..%2f..%2f', 404],
  ['..\\..\\', 400],
  ['%252e%252e/%252e%252e/', 404],
  ['/../../../', 404],
])('%s does not lead out of the pages', async (up, status) => {
  const { urls } = await embed();
  for (const file of ['index.js', '../package.json']) {
    expect((await get(urls.http, { path: `/demo/${up}${file}` })).status, file).toBe(status);
  }
});

test("the program's own Request and Response are left as they were", async () => {
  const before = [Request, Response];
  await get(`${(await embed()).urls.http}/demo/config.json`);
  expect([Request, Response]).toEqual(before);
});
