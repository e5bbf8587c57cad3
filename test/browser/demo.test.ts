import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { bodies, drain, open } from '../client/support.ts';
import { launchBrowser, openPage } from '../support/browser.ts';
import { type ProcessOptions, startProcess } from '../support/process.ts';

const OFFERS = '/topic/shopping-discount';
const HTML = '<img src=x onerror="alert(1)"><b>bold</b>';
const PATIENCE = { timeout: 20_000 };

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser.close());

async function visit(path = '', options: ProcessOptions & { context?: BrowserContextOptions } = {}) {
  const broker = await startProcess(options);
  onTestFinished(() => broker.stop());
  return { broker, ...(await openPage(browser, `${broker.httpUrl}/demo/${path}`, options.context)) };
}

async function visitDemo(context?: BrowserContextOptions) {
  const visited = await visit('', { context });
  await presence(visited.page, 'online');
  return { ...visited, service: await open(visited.broker.wsUrl) };
}

const presence = (page: Page, state: string) => page.locator(`[data-presence=${state}]`).waitFor();

function expectNotices(page: Page, texts: string[]) {
  return expect
    .poll(async () => (await page.locator('.notices .text').allTextContents()).sort(), PATIENCE)
    .toEqual(texts.toSorted());
}

async function push(page: Page, audience: string, text: string) {
  await page.getByRole('radio', { name: audience }).check();
  await page.getByLabel('Message', { exact: true }).fill(text);
  await page.keyboard.press('Enter');
  await page.getByText('Confirmed by the broker').waitFor();
}

async function flick(page: Page, to: string) {
  await page.getByRole('switch', { name: 'Online' }).press('Space');
  await presence(page, to);
}

/** The durable subscriptions that hold the demo's offers. */
async function subscriptions(httpUrl: string) {
  const { items } = await (await fetch(`${httpUrl}/api/destinations`)).json();
  return items.map(({ name }) => name).filter((name) => name.includes('hoofbeat-demo'));
}

test("a service's messages show as toasts and in the list, Chinese whole and HTML as text", async () => {
  const { page, service, problems } = await visitDemo();
  await service.send(OFFERS, '全场八折，今晚截止');
  await page.getByRole('log').getByText('全场八折，今晚截止').waitFor();
  await service.send(OFFERS, HTML, { 'content-type': 'text/html' });
  await service.send(OFFERS, { percent: 20 });
  await expectNotices(page, ['全场八折，今晚截止', HTML, '{"percent":20}']);
  expect([await page.locator('.text *').count(), problems]).toEqual([0, []]);
});

test("Ann's messages reach each of her tabs, and Bob's reach none", async () => {
  const { page, context } = await visitDemo();
  const second = await context.newPage();
  await second.goto(page.url());
  await presence(second, 'online');
  await push(page, 'Only Bob', 'for Bob');
  await push(page, 'Only Ann', 'for Ann');
  await push(page, 'Everyone', 'for all');
  for (const tab of [page, second]) await expectNotices(tab, ['for Ann', 'for all']);
});

test('offline the page gets nothing, and on return it catches up, each message once', async () => {
  const { page, service, problems } = await visitDemo();
  await push(page, 'Everyone', 'before');
  await expectNotices(page, ['before']);
  await flick(page, 'offline');
  await push(page, 'Only Ann', 'personal');
  await service.send(OFFERS, 'offer');
  await expectNotices(page, ['before']);
  await flick(page, 'online');
  await expectNotices(page, ['before', 'offer', 'personal']);
  expect([await page.locator('.notices .tag').count(), problems]).toEqual([2, []]);
});

test('the page goes on after the broker restarts, and owns up to the gap', async () => {
  const { page, broker, service } = await visitDemo();
  await broker.kill();
  await page.getByRole('alert').getByText('The broker is not answering').waitFor();
  await broker.start();
  await service.send(OFFERS, 'after');
  await expectNotices(page, ['after']);
  await page.getByText('some may be missing').waitFor();
});

test('messages become system notifications where those are allowed', async () => {
  const { page, service } = await visitDemo();
  await page.evaluate(`
    window.shown = [];
    window.Notification = class { static permission = 'granted'; constructor(title, { body }) { shown.push([title, body]); } }`);
  await service.send(OFFERS, 'sale');
  await expect.poll(() => page.evaluate('shown'), PATIENCE).toEqual([['Offer', 'sale']]);
});

test('no durable subscription is left behind by a reload, online or off, or by leaving', async () => {
  const { page, broker } = await visitDemo();
  for (const isOffline of [false, true]) {
    if (isOffline) await flick(page, 'offline');
    await page.reload();
    await presence(page, 'online');
    expect(await subscriptions(broker.httpUrl)).toHaveLength(1);
  }
  await page.goto('about:blank');
  await expect.poll(() => subscriptions(broker.httpUrl), PATIENCE).toEqual([]);
});

test("orders are drawn attempt by attempt, and others' dead letters are left alone", async () => {
  const { page, service, problems } = await visitDemo({ viewport: { width: 360, height: 740 } });
  await service.send('/queue/ActiveMQ.DLQ', 'not the demo’s');
  for (const name of ['Send an order', 'Send a flaky order', 'Send a poison order']) {
    await page.getByRole('button', { name }).click();
  }
  const poison = page.locator('.order', { hasText: 'Unicorn bridle' });
  await poison.locator('.wait').first().waitFor();
  expect(await poison.getAttribute('data-end')).toBeNull();
  await poison.getByText('ActiveMQ.DLQ', { exact: true }).waitFor();

  expect(await page.locator('.ending').allTextContents()).toEqual(['ActiveMQ.DLQ', 'Shipped', 'Shipped']);
  expect((await page.locator('.attempt').allTextContents()).join('')).toBe('✕✕✕✕✕✕✓✓');
  const waits = (await poison.locator('.wait').allTextContents()).map(Number.parseFloat);
  expect(waits.map((wait, index) => wait >= 0.6 * 2 ** index)).toEqual([true, true, true]);
  expect(await poison.locator('.note').textContent()).toContain('No such product');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  expect([bodies(await drain(service, '/queue/ActiveMQ.DLQ')), problems]).toEqual([['not the demo’s'], []]);
});

test('on a broker with logins, the page says why it cannot run', async () => {
  const { page } = await visit('', { config: { auth: { users: [{ name: 'root', password: 'a password' }] } } });
  expect(await page.getByRole('alert').textContent()).toContain('asks for logins');
});

test('the classic page shows offers through Stomp.client, as text', async () => {
  const { page, broker, problems } = await visit('classic.html');
  await page.getByText('Listening on').waitFor();
  const service = await open(broker.wsUrl);
  // The page asks for no receipt, so the first offers may be ahead of its SUBSCRIBE.
  await expect
    .poll(() => service.send(OFFERS, '全场八折').then(() => page.locator('li').count()), PATIENCE)
    .toBeGreaterThan(0);
  await service.send(OFFERS, HTML);
  await expect
    .poll(async () => (await page.locator('li').allTextContents()).slice(0, 2), PATIENCE)
    .toEqual([HTML, '全场八折']);
  expect(problems).toEqual([]);
});
