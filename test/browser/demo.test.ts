import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { numbered, open } from '../client/support.ts';
import { launchBrowser, openPage } from '../support/browser.ts';
import { type ProcessOptions, startProcess } from '../support/process.ts';

const OFFERS = '/topic/shopping-discount';
const HTML = '<img src=x onerror="alert(1)"><b>bold</b>';
const PHONE = { viewport: { width: 360, height: 740 } };
const PATIENCE = { timeout: 20_000 };

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser.close());

async function visit(path = '', options: ProcessOptions & { context?: BrowserContextOptions } = {}) {
  const env: Record<string, string> = {};
  const broker = await startProcess({ ...options, env });
  onTestFinished(() => broker.stop());
  return { broker, env, ...(await openPage(browser, `${broker.httpUrl}/demo/${path}`, options.context)) };
}

async function visitDemo(context?: BrowserContextOptions) {
  const visited = await visit('', { context });
  await ready(visited.page);
  return { ...visited, service: await open(visited.broker.wsUrl) };
}

const pageOf = (page: Page, name: string) => page.getByRole('region', { name: `${name}'s page` });
const reaches = (page: Page, name: string, state: string) =>
  pageOf(page, name)
    .and(page.locator(`[data-state=${state}]`))
    .waitFor();
const widthOf = (page: Page) => page.evaluate('document.documentElement.scrollWidth');
const expectTexts = (of: Locator, texts: string[]) => expect.poll(() => of.allTextContents(), PATIENCE).toEqual(texts);

async function ready(page: Page) {
  for (const name of ['Ann', 'Bob']) await reaches(page, name, 'online');
}

async function anotherTab(page: Page) {
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  await ready(tab);
  return tab;
}

function expectNotices(page: Page, texts: string[], name = 'Ann') {
  return expect
    .poll(async () => (await pageOf(page, name).locator('.text').allTextContents()).sort(), PATIENCE)
    .toEqual(texts.toSorted());
}

async function push(page: Page, audience: string, text: string) {
  await page.getByRole('radio', { name: audience }).check();
  await page.getByLabel('Message', { exact: true }).fill(text);
  await page.keyboard.press('Enter');
  await page.getByText('Confirmed by the broker').waitFor();
}

async function switchAnn(page: Page, to: string) {
  await page.getByRole('switch', { name: 'Ann is online' }).press('Space');
  await reaches(page, 'Ann', to);
}

async function order(page: Page, ...names: string[]) {
  for (const name of names) await page.getByRole('button', { name: `Send ${name} order` }).click();
}

async function deadLetters(httpUrl: string) {
  const { items } = await (await fetch(`${httpUrl}/api/messages?destination=/queue/ActiveMQ.DLQ`)).json();
  return items.map(({ body }) => JSON.parse(body).kind);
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

test("Ann's and Bob's messages reach their own page in each tab, and not the other's", async () => {
  const { page } = await visitDemo();
  const second = await anotherTab(page);
  await push(page, 'Only Bob', 'for Bob');
  await push(page, 'Only Ann', 'for Ann');
  await push(page, 'Everyone', 'for all');
  for (const tab of [page, second]) {
    await expectNotices(tab, ['for Ann', 'for all']);
    await expectNotices(tab, ['for Bob', 'for all'], 'Bob');
  }
});

describe('Ann catches up, each message once', () => {
  async function missTwo() {
    const visited = await visitDemo();
    const { page } = visited;
    await push(page, 'Only Ann', 'before');
    await expectNotices(page, ['before']);
    await switchAnn(page, 'offline');
    await push(page, 'Only Ann', 'personal');
    await push(page, 'Everyone', 'offer');
    await expectNotices(page, ['offer'], 'Bob');
    await expectNotices(page, ['before']);
    return visited;
  }
  const ALL = ['before', 'offer', 'personal'];

  test('when she is switched on', async () => {
    const { page, problems } = await missTwo();
    await switchAnn(page, 'online');
    await expectNotices(page, ALL);
    expect([await pageOf(page, 'Ann').locator('.tag').count(), problems]).toEqual([2, []]);
  });

  test('after a reload, and after another', async () => {
    const { page } = await missTwo();
    for (const _ of [1, 2]) {
      await page.reload();
      await ready(page);
      await expectNotices(page, ALL);
    }
  });

  test('after the broker is killed', async () => {
    const { page, broker } = await missTwo();
    await broker.restart();
    await switchAnn(page, 'online');
    await expectNotices(page, ALL);
    await push(page, 'Everyone', 'after');
    await expectNotices(page, ['offer', 'after'], 'Bob');
    expect(await page.locator('.strip').count()).toBe(0);
  });

  test('when she comes back a day later', async () => {
    const { page, broker, env } = await missTwo();
    const moveClock = 'const { now } = Date; Date.now = () => now() + 86400000;';
    env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(moveClock)}`;
    await broker.restart('SIGTERM');
    const { now } = await (await fetch(`${broker.httpUrl}/api/overview`)).json();
    expect(now - Date.now()).toBeGreaterThan(80_000_000);
    await page.reload();
    await expectNotices(page, ALL);
  });
});

test('when more was pushed than is kept, the page says so, and still has the personal message', async () => {
  const { page, service } = await visitDemo();
  await switchAnn(page, 'offline');
  await push(page, 'Only Ann', 'personal');
  await Promise.all(numbered(105).map((text) => service.send(OFFERS, text)));
  await page.reload();
  await expectNotices(page, ['personal', ...numbered(105).slice(5)]);
  await pageOf(page, 'Ann').getByText('Older ones may be missing').waitFor();
});

test('the page owns up to a gap, when a restart ends an offer that was not persistent', async () => {
  const { page, broker, service } = await visitDemo();
  await service.send(OFFERS, 'in memory', { persistent: false });
  await expectNotices(page, ['in memory']);
  await broker.restart();
  await pageOf(page, 'Ann').getByText('some may be missing').waitFor();
});

test('the shop sees who is online, counting all tabs', async () => {
  const { page } = await visitDemo();
  const who = page.getByLabel('Who is online');
  await expectTexts(who, ['Online: Ann and Bob']);
  await switchAnn(page, 'offline');
  await expectTexts(who, ['Online: Bob']);
  await anotherTab(page);
  await expectTexts(who, ['Online: Ann and Bob']);
});

test('a double click pushes one message', async () => {
  const { page, service } = await visitDemo();
  await page.getByRole('button', { name: 'Push offer' }).dblclick({ delay: 50 });
  await page.getByText('Confirmed by the broker').waitFor();
  await service.send(OFFERS, 'last');
  await expectNotices(page, ['20% off all saddles until midnight', 'last']);
});

test('long text is cut between characters, can be read to its end, and fits a phone', async () => {
  const { page, service } = await visitDemo(PHONE);
  const start = 'x'.repeat(157);
  const whole = `${start}👩‍👩‍👧‍👦${'y'.repeat(2000)}`;
  await service.send(OFFERS, whole);
  await expectNotices(page, [`${start}…`]);
  await pageOf(page, 'Ann').getByRole('button', { name: 'Read on' }).click();
  await expectNotices(page, [whole]);
  expect(await widthOf(page)).toBe(360);
});

test('on a phone the outage banner is in view, says that the broker has stopped, and goes when it is back', async () => {
  const { page, broker } = await visitDemo(PHONE);
  await page.evaluate('scrollTo(0, document.body.scrollHeight)');
  await broker.kill();
  const banner = page.getByRole('alert');
  expect(await banner.textContent()).toMatch(/^The broker has stopped(?!.*auth)/);
  const { y, height } = await banner.boundingBox();
  expect([(await page.evaluate('scrollY')) > 500, y >= 0, y + height <= 740]).toEqual([true, true, true]);
  await broker.start();
  await banner.waitFor({ state: 'detached' });
});

test('messages become system notifications where those are allowed', async () => {
  const { page, service } = await visitDemo();
  await page.evaluate(`
    window.shown = {};
    window.Notification = class { static permission = 'granted'; constructor(title, { body, tag }) { shown[tag] = [title, body]; } }`);
  await service.send(OFFERS, 'sale');
  await expect.poll(() => page.evaluate('Object.values(shown)'), PATIENCE).toEqual([['Offer', 'sale']]);
});

test('orders are drawn attempt by attempt', async () => {
  const { page, problems } = await visitDemo(PHONE);
  await order(page, 'an', 'a flaky', 'a poison');
  await expectTexts(page.locator('.ending'), ['ActiveMQ.DLQ', 'Shipped', 'Shipped']);
  expect((await page.locator('.attempt').allTextContents()).join('')).toBe('✕✕✕✕✕✕✓✓');
  const poison = page.locator('.order', { hasText: 'Unicorn bridle' });
  const waits = (await poison.locator('.wait').allTextContents()).map(Number.parseFloat);
  expect(waits.map((wait, index) => wait >= 0.6 * 2 ** index)).toEqual([true, true, true]);
  expect(await poison.locator('.note').textContent()).toContain('No such product');
  expect([await widthOf(page), problems]).toEqual([360, []]);
});

test('orders carry on after a reload, and show in a new tab', async () => {
  const { page, broker } = await visitDemo();
  await order(page, 'a poison', 'an');
  await page.locator('.order', { hasText: 'Leather saddle' }).locator('.attempt').waitFor();
  await page.reload();
  await expectTexts(page.locator('.ending'), ['Shipped', 'ActiveMQ.DLQ']);
  await expectTexts((await anotherTab(page)).locator('.ending'), ['Shipped', 'ActiveMQ.DLQ']);
  expect(await deadLetters(broker.httpUrl)).toEqual(['poison']);
});

test('the dead letter is left for the console, and a replay from there shows in the demo', async () => {
  const { page, context, broker } = await visitDemo();
  await order(page, 'a poison');
  const opened = context.waitForEvent('page', { timeout: 40_000 });
  await page.getByRole('link', { name: 'Replay it in the console' }).click();
  const admin = await opened;
  await admin.getByText('"kind":"poison"').first().waitFor();
  await admin.getByRole('link', { name: /^Dead letters/ }).click();
  await admin.getByRole('button', { name: 'Replay all' }).click();
  await admin.getByRole('dialog').getByRole('button', { name: 'Replay' }).click();

  await page.getByText('replayed').waitFor();
  await page.locator('.ending', { hasText: 'Attempt' }).waitFor();
  await expectTexts(page.locator('.ending'), ['ActiveMQ.DLQ']);
  expect(await deadLetters(broker.httpUrl)).toEqual(['poison']);
});

test('an order is not shown as acknowledged until the broker has confirmed that', async () => {
  const { page } = await visitDemo();
  // The worker's ACK, and all that follows it, is held back until the test lets it go.
  await page.evaluate(`
    const { send } = WebSocket.prototype;
    window.held = [];
    window.release = () => { WebSocket.prototype.send = send; for (const go of held) go(); };
    WebSocket.prototype.send = function (bytes) {
      if (held.length > 0 || new TextDecoder().decode(bytes).includes('ACK\\n')) held.push(() => send.call(this, bytes));
      else send.call(this, bytes);
    };
    undefined`);
  await order(page, 'an');
  await expect.poll(() => page.evaluate('held.length'), PATIENCE).toBeGreaterThan(0);
  await expectTexts(page.locator('.ending'), ['Attempt 1']);
  expect(await page.getByText('Acknowledged').count()).toBe(0);
  await page.evaluate('release()');
  await page.getByText('Acknowledged on attempt 1.').waitFor();
});

test('what is not an order does not break the list', async () => {
  const { page, service, problems } = await visitDemo();
  for (const body of ['text', null, {}, { order: { kind: 'toString' } }]) {
    await service.send('/topic/demo.order-events', body);
  }
  await order(page, 'an');
  await expectTexts(page.locator('.ending'), ['Shipped']);
  expect(problems).toEqual([]);
});

test('the front page leads to the demo', async () => {
  const { page } = await visit('..');
  await page.getByRole('link', { name: 'Demo' }).click();
  await ready(page);
});

test('on a broker with logins, the page says why it cannot run', async () => {
  const { page } = await visit('', { config: { auth: { users: [{ name: 'root', password: 'a password' }] } } });
  expect(await page.getByRole('alert').textContent()).toContain('asks for logins');
});

test('the classic page shows offers as text, fits a phone, and catches up after the broker restarts', async () => {
  const { page, broker, problems } = await visit('classic.html', { context: PHONE });
  const service = await open(broker.wsUrl);
  const url = `https://shop.example/${'a'.repeat(300)}`;
  for (const text of ['全场八折', HTML, url]) await service.send(OFFERS, text);
  await expectTexts(page.locator('li'), [url, HTML, '全场八折']);
  expect([await widthOf(page), problems]).toEqual([360, []]);

  await broker.kill();
  await page.getByText('Trying again').waitFor();
  await broker.start();
  await service.send(OFFERS, 'after');
  await expectTexts(page.locator('li'), ['after', url, HTML, '全场八折']);
});
