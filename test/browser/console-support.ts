// What the console's tests share. A file that imports this gets a browser of its own.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { JobError } from '../../src/client/index.ts';
import { open, until } from '../client/support.ts';
import { launchBrowser, openPage } from '../support/browser.ts';
import { Postgres } from '../support/postgres.ts';
import { startProcess } from '../support/process.ts';
import { startAfterTakeover, startProxy } from './deployment.ts';

export const DLQ = '/queue/ActiveMQ.DLQ';
export const PATIENCE = { timeout: 20_000 };

// Chromium logs each refusal, as for an emptied queue or a broker that is starting. Anything else is the page's fault.
const EXPECTED_PROBLEMS = /status of (40[0-49]|50[23])|ERR_(CONN|EMPTY)/;

const downloadsPath = mkdtempSync(join(tmpdir(), 'hoofbeat-downloads-'));
let browser: Browser;
let postgres: Postgres | undefined;
beforeAll(async () => {
  browser = await launchBrowser({ downloadsPath });
  if (process.env.TEST_DEPLOYED) postgres = await Postgres.create();
});
afterAll(async () => {
  await Promise.all([browser.close(), postgres?.destroy()]);
  rmSync(downloadsPath, { recursive: true, force: true });
});

/**
 * Starts a broker and opens its console. `client` is connected to the broker, and `show` opens a destination's page.
 * With TEST_DEPLOYED set, `broker` is an edge behind a proxy, and `leader` is another broker.
 */
export async function visit({ config, login, context } = {}) {
  const [broker, leader = broker] = postgres
    ? await startAfterTakeover(postgres, config)
    : [await startProcess({ config })];
  onTestFinished(() => broker.stop());
  const url = postgres ? await startProxy([broker]) : broker.httpUrl;
  return { broker, leader, ...(await openConsole(url, context)), client: await open(broker.wsUrl, login) };
}

/** `url` leads to a broker's HTTP port. */
export async function openConsole(url: string, context = {}) {
  const { page, problems } = await openPage(browser, `${url}/console/`, { ignoreHTTPSErrors: true, ...context });
  onTestFinished(() => expect(problems.filter((text) => !EXPECTED_PROBLEMS.test(text))).toEqual([]));
  const show = (name: string) => page.goto(`${url}/console/#/destination?${new URLSearchParams({ name })}`);
  return { page, show };
}

/** The files that the browser has saved. Firefox sends no event for a download that a script began. */
export const downloads = () => readdirSync(downloadsPath).map((name) => readFileSync(join(downloadsPath, name)));

export const button = (within, name: string) => within.getByRole('button', { name, exact: true });
export const rows = (page: Page, table: string) => page.getByRole('table', { name: table }).locator('tbody tr');
export const row = (page: Page, table: string, hasText: string) => rows(page, table).filter({ hasText });
export const goTo = (page: Page, name: string) => page.getByLabel('Sections').getByRole('link', { name }).click();
export const answer = (page: Page, verb: string) => button(page.getByRole('dialog'), verb).click();
export const sees = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
export const expectTexts = (locator, texts) => expect.poll(() => locator.allTextContents(), PATIENCE).toEqual(texts);
export const expectFocus = (locator) => locator.and(locator.page().locator(':focus')).waitFor();

/** Makes a dead letter of each body, with the body's first word as its cause. */
export async function kill(client, queue: string, texts: string[]) {
  let left = texts.length;
  await Promise.all(texts.map((text) => client.send(queue, text)));
  const worker = await client.work(queue, ({ body }) => {
    left--;
    throw new JobError(body.split(' ')[0], { retry: false });
  });
  await until(() => left === 0);
  await worker.stop();
}

export async function signIn(page: Page, user: string, password: string) {
  await page.getByLabel('User').fill(user);
  await page.getByLabel('Password or token').fill(password);
  await page.keyboard.press('Enter');
}
