import { SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { bodies, drain, numbered, open, until } from '../client/support.ts';
import {
  answer,
  button,
  DLQ,
  downloads,
  expectFocus,
  expectTexts,
  goTo,
  kill,
  PATIENCE,
  row,
  rows,
  sees,
  signIn,
  visit,
} from './console-support.ts';

describe('dead letters', () => {
  test('a poison message is found, read and replayed', async () => {
    const { page, client } = await visit();
    const done = [];
    let isFixed = false;
    const retry = { maximumRedeliveries: 1, initialRedeliveryDelay: 0 };
    const charge = (job) => {
      if (!isFixed) throw new Error('card declined');
      done.push(job);
    };
    await client.work('/queue/orders', charge, { retry });
    await client.send('/queue/orders', '{"order":9007199254740993}');

    await row(page, 'Deepest destinations', DLQ).getByText('Dead letters').waitFor();
    await goTo(page, 'Dead letters');
    await row(page, 'Causes', 'card declined').getByRole('link', { name: 'Read' }).click();
    await button(page, '{"order":9007199254740993}').click();
    await expectTexts(page.locator('pre.json'), ['{\n  "order": 9007199254740993\n}']);

    isFixed = true;
    await answer(page, 'Replay');
    await sees(page, 'Replayed 1 message.');
    await until(() => done.length > 0);
    expect(done).toMatchObject([{ body: '{"order":9007199254740993}', attempt: 1 }]);
    await goTo(page, 'Dead letters');
    await sees(page, 'No dead letters.');
  });

  test('replaying or deleting a group leaves the others, even if it has no origin or cause', async () => {
    const { page, client } = await visit();
    await kill(client, '/queue/a', ['slow 1', 'slow 2', 'broken 3']);
    await kill(client, '/queue/b', ['slow 4']);
    await client.send(DLQ, 'stray');
    await goTo(page, 'Dead letters');
    await expectTexts(rows(page, 'Causes').locator('[data-title=Count]'), ['2', '1', '1', '1']);

    await button(row(page, 'Causes', '/queue/a').filter({ hasText: 'slow' }), 'Replay').click();
    await sees(page, 'Replay 2 dead letters?');
    await answer(page, 'Replay');
    await sees(page, 'Replayed 2 messages.');
    await button(rows(page, 'Causes').filter({ hasNotText: '/queue/' }), 'Delete').click();
    await answer(page, 'Delete');
    await sees(page, 'Deleted 1 message.');

    expect(bodies(await drain(client, '/queue/a'))).toEqual(['slow 1', 'slow 2']);
    expect(bodies(await drain(client, DLQ))).toEqual(['broken 3', 'slow 4']);
  });

  test('one that cannot go back is said to have stayed', async () => {
    const { page, client } = await visit();
    await client.send(DLQ, 'stray');
    await goTo(page, 'Dead letters');
    await button(page, 'Replay all').click();
    await answer(page, 'Replay');
    await sees(page, 'Replayed 0 messages. 1 stayed:');
  });
});

describe('destinations', () => {
  test('are paged, searched and sorted', async () => {
    const { page, client } = await visit();
    const names = numbered(30).map((number) => `/queue/q${number.padStart(2, '0')}`);
    await Promise.all([...names, names[17]].map((name) => client.send(name, 'x')));
    const shown = rows(page, 'Destinations').getByRole('link');
    await goTo(page, 'Destinations');
    await expectTexts(shown, names.slice(0, 25));
    await button(page, 'Next').click();
    await expectTexts(shown, names.slice(25));
    await page.getByRole('searchbox').fill('Q1');
    await expectTexts(shown, names.slice(10, 20));
    await page.getByLabel('Order').selectOption('Deepest first');
    await page.reload();
    await expectTexts(rows(page, 'Destinations').first().getByRole('cell'), [
      '/queue/q17 No consumer',
      ...['2', '0', '0', expect.stringMatching(/^\d+ s$/), '0', expect.stringMatching(/\/s$/), '0/s'],
    ]);
  });

  test('show their policy, and can be paused, published to and resumed', async () => {
    const config = { destinations: [{ match: '/queue/jobs', redelivery: { maximumRedeliveries: 42 } }] };
    const { page, client, show } = await visit({ config });
    const jobs = [];
    await client.work('/queue/jobs', (job) => void jobs.push(job));
    await show('/queue/jobs');
    await sees(page, 'maximumRedeliveries42');
    await button(page, 'Pause').click();
    await sees(page, 'delivers none until it is resumed');

    await button(page, 'Publish').click();
    await page.getByLabel('Body').fill('{"马":1}');
    await page.getByLabel('Headers').fill('priority:high');
    await answer(page, 'Publish');
    await page.getByRole('dialog').getByRole('alert').getByText('priority').waitFor();
    await page.getByLabel('Headers').fill('priority: 9\n\nlink:https://a/?b&c');
    await answer(page, 'Publish');
    await row(page, 'Messages', '{"马":1}').getByText('ready').waitFor();
    expect(jobs).toEqual([]);

    await button(page, 'Resume').click();
    await until(() => jobs.length > 0);
    const headers = { priority: '9', link: 'https://a/?b&c', 'content-type': 'application/json' };
    expect(jobs).toMatchObject([{ body: '{"马":1}', headers }]);
  });

  test('lose only the messages that were chosen and confirmed', async () => {
    const { page, client, show } = await visit();
    await Promise.all(numbered(5).map((n) => client.send('/queue/a', `m${n}`, { n })));
    const previews = rows(page, 'Messages').getByRole('button');
    await show('/queue/a');
    await button(page, 'Purge').click();
    await sees(page, 'Delete 5 messages?');
    await answer(page, 'Cancel');

    await button(page, 'm1').click();
    await answer(page, 'Delete');
    await button(page.getByRole('dialog', { name: 'Delete 1 message?' }), 'Delete').click();
    await expectTexts(previews, ['m0', 'm2', 'm3', 'm4']);

    await page.getByRole('searchbox').fill('n >');
    await page.keyboard.press('Enter');
    await page.getByRole('alert').getByText('selector').waitFor();
    await page.getByRole('searchbox').fill('n > 2');
    await page.keyboard.press('Enter');
    await expectTexts(previews, ['m3', 'm4']);
    await button(page, 'Delete matching').click();
    await answer(page, 'Delete');
    await sees(page, 'Deleted 2 messages.');
    expect(bodies(await drain(client, '/queue/a'))).toEqual(['m0', 'm2']);
  });

  test('a binary body is shown in hex, and a long one downloads whole', async () => {
    const { page, client, show } = await visit();
    const bytes = Buffer.alloc(100_000, Buffer.from([0x00, 0xff, 0x41, 0x80]));
    await client.send('/queue/a', bytes);
    await show('/queue/a');
    await button(page, 'binary').click();
    await sees(page, 'This is the first 64 KiB.');
    expect(await page.locator('pre').textContent()).toMatch(/^0000 {2}00 ff 41 80 .* \.\.A\./);
    await answer(page, 'Download');
    await expect.poll(() => downloads().some((file) => file.equals(bytes)), PATIENCE).toBe(true);
  });
});

test("a topic's history can be read and purged", async () => {
  const { page, client } = await visit();
  await client.send('/user/ann/topic/alerts', 'Your order has shipped');

  await goTo(page, 'History');
  await page.getByRole('link', { name: '/user/ann/topic/alerts' }).click();
  await sees(page, 'Your order has shipped');
  await goTo(page, 'History');
  await button(row(page, 'Histories', '/user/ann/topic/alerts'), 'Purge').click();
  await answer(page, 'Purge');
  await sees(page, 'No topic has messages in its history.');
});

test('a scheduled message and a durable subscription can be deleted', async () => {
  const { page, client } = await visit({ login: { clientId: 'till' } });
  await client.send('/queue/a', 'later', { AMQ_SCHEDULED_DELAY: 7_230_000 });
  await (await client.work('/topic/news', () => {}, { durable: 'digest' })).stop();
  await client.send('/topic/news', 'missed');

  await goTo(page, 'Scheduled');
  await button(row(page, 'Scheduled messages', 'in 2 h 0 min'), 'Delete').click();
  await answer(page, 'Delete');
  await sees(page, 'Nothing is scheduled.');

  await goTo(page, 'Subscriptions');
  await page.getByRole('link', { name: 'digest' }).click();
  await button(page, 'missed').waitFor();
  await page.goBack();
  await button(row(page, 'Durable subscriptions', 'till'), 'Delete').click();
  await answer(page, 'Delete');
  await sees(page, 'There are no durable subscriptions.');
});

test("one connection can be closed, or all of a user's", async () => {
  const { page, broker, client: bob } = await visit({ login: { login: 'bob' } });
  const anns = [await open(broker.wsUrl, { login: 'ann' }), await open(broker.wsUrl, { login: 'ann' })];
  const wasClosed = (client) => client.losses.length > 0 || client.status === 'closed';
  await goTo(page, 'Connections');
  await button(row(page, 'Users', 'ann'), 'Close all').click();
  await answer(page, 'Close them');
  await sees(page, 'Closed 2 connections.');
  await until(() => anns.every(wasClosed));
  expect(wasClosed(bob)).toBe(false);

  await button(row(page, 'Connections', 'bob'), 'Close').click();
  await answer(page, 'Close it');
  await until(() => wasClosed(bob));
});

test('the leader is shown, with workers and a link to their connections', async () => {
  const { page } = await visit({ config: { workers: 1 } });
  await goTo(page, 'Brokers');
  await row(page, 'Brokers', 'Leader').waitFor();
  await sees(page, /pid \d+: 1 connection, /);
  await row(page, 'Brokers', '1 connection,').getByRole('link').click();
  await button(page, 'Show all').waitFor();
  await expectTexts(rows(page, 'Connections').locator('b'), ['No login']);
});

test('hostile names, headers and bodies stay text, on a phone too', async () => {
  const html = '"><img/src=x/onerror=alert(1)>&name=#%2F\u202Egnp';
  const shown = html.replace('\u202E', '\\u202e');
  const queue = `/queue/${html}${'w'.repeat(300)}`;
  const login = { login: html, clientId: html };
  const config = { destinations: [{ match: '/topic/>', history: { messages: 1 } }] };
  const { page, client } = await visit({ config, login, context: { viewport: { width: 360, height: 700 } } });
  await client.send(`/topic/${html}`, html);
  await kill(client, queue, [html]);
  await client.send(queue, `<script>alert(1)</script>${html}`, { [html]: html, 'content-type': 'text/html' });
  await client.send(queue, html, { AMQ_SCHEDULED_DELAY: 600_000 });
  await client.work(`/topic/${html}`, () => {}, { durable: html, selector: `a = '${html}'` });

  async function expectOnlyText() {
    await sees(page, shown);
    expect(await page.locator('main :is(img, script), dialog :is(img, script)').count()).toBe(0);
    expect(await page.locator('body').textContent()).not.toContain('\u202E');
    const overflows = (boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).length;
    expect(await page.locator('html, dialog').evaluateAll(overflows)).toBe(0);
  }

  for (const section of [
    'Overview',
    'Dead letters',
    'Scheduled',
    'History',
    'Subscriptions',
    'Connections',
    'Destinations',
  ]) {
    await goTo(page, section);
    await page.getByRole('heading', { level: 1, name: section }).waitFor();
    await expectOnlyText();
  }
  await page.getByRole('link', { name: 'wwww' }).click();
  await page.getByRole('button', { name: '<script>' }).click();
  await expectTexts(page.locator('pre'), [`<script>alert(1)</script>${shown}`]);
  await expectTexts(page.locator('dialog dl > div', { hasText: 'onerror' }).last().locator('*:has(> bdi)'), [
    shown,
    shown,
  ]);
  await expectOnlyText();
  await answer(page, 'Close');
  await button(page, 'Purge').click();
  await expectOnlyText();
  await answer(page, 'Delete');
  await sees(page, 'Deleted 1 message.');
});

test('the keyboard is enough, and a stray Enter destroys nothing', async () => {
  const { page, client } = await visit();
  await client.send('/queue/orders', 'kept');
  await client.send('/queue/other', 'x');
  async function tabTo(target, key = 'Tab') {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((element) => element.matches(':focus'))); presses++) {
      expect(presses).toBeLessThan(20);
      await page.keyboard.press(key);
    }
    await page.keyboard.press('Enter');
  }

  await expectFocus(page.getByRole('heading', { name: 'Overview' }));
  await tabTo(page.getByRole('link', { name: 'Destinations' }), 'Shift+Tab');
  await expectFocus(page.getByRole('heading', { name: 'Destinations' }));
  await page.keyboard.type('/ord');
  await expectTexts(rows(page, 'Destinations').getByRole('link'), ['/queue/orders']);
  await tabTo(page.getByRole('link', { name: '/queue/orders' }));

  await tabTo(button(page, 'Purge'));
  await expectFocus(button(page, 'Cancel'));
  await page.keyboard.press('Enter');
  await expectFocus(button(page, 'Purge'));
  await tabTo(button(page, 'kept'));
  await page.getByRole('dialog').waitFor();
  await page.keyboard.press('Escape');
  await expectFocus(button(page, 'kept'));
  expect(bodies(await drain(client, '/queue/orders'))).toEqual(['kept']);
});

test("the theme is the system's until one is chosen", async () => {
  const { page } = await visit({ context: { colorScheme: 'dark' } });
  const red = () => page.locator('html').evaluate((root) => +getComputedStyle(root).backgroundColor.match(/\d+/));
  expect(await red()).toBeLessThan(50);
  await page.getByLabel('Theme').selectOption('Light');
  await page.reload();
  expect(await red()).toBeGreaterThan(200);
});

describe("the broker's state", () => {
  test('is charted, and marked as old while the broker is down', async () => {
    const { page, broker, client } = await visit();
    await sees(page, 'Ready 0');
    await Promise.all(numbered(7).map((body) => client.send('/queue/a', body)));
    await sees(page, /Published [\d.]*[1-9][\d.]*\/s/);
    await page.locator('figcaption', { hasText: 'Ready 7' }).waitFor();
    await broker.kill();
    await sees(page, 'Unreachable');
    await sees(page, 'What you see may be old.');
    await broker.start();
    await sees(page, 'Serving');
  });

  test('replaces every page on a standby, until it takes over', async () => {
    const { page, broker } = await visit();
    // A real standby needs PostgreSQL, so this broker's answer is changed on its way.
    const serving = await (await fetch(`${broker.httpUrl}/api/overview`)).json();
    const json = { ...serving, state: 'standby', store: 'postgres', totals: null, counters: null, disk: null };
    await page.route('**/api/overview', (route) => route.fulfill({ json }));
    await goTo(page, 'Scheduled');
    await page.getByRole('heading', { name: 'Standing by' }).waitFor();
    await page.unrouteAll();
    await sees(page, 'Nothing is scheduled.');
  });
});

describe('with auth', () => {
  const secret = 's'.repeat(32);
  const shop = { name: 'shop', password: 'shop-pass' };
  const root = { name: 'rené', password: 'pä:ss马', groups: ['admins'] };
  const visitLocked = () =>
    visit({
      config: { auth: { users: [root, shop], jwt: { secret, adminGroups: ['admins'] } } },
      login: { login: 'shop', passcode: 'shop-pass' },
    });

  test('only an admin gets in, and stays in until signing out', async () => {
    const { page } = await visitLocked();
    await signIn(page, root.name, 'wrong');
    await page.getByRole('alert').waitFor();
    await signIn(page, shop.name, shop.password);
    await sees(page, 'only the group admins may use the console');
    await signIn(page, root.name, root.password);
    await goTo(page, 'Connections');
    await page.reload();
    await row(page, 'Users', 'shop').waitFor();
    await button(page, 'Sign out rené').click();
    await page.getByRole('heading', { name: 'Sign in' }).waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test.each([
    ['withdrawn', { users: [shop] }],
    ['stripped of its rights', { users: [shop], jwt: { secret, groupsClaim: 'roles' } }],
  ])('a token works until it is %s', async (_, auth) => {
    const { page, broker } = await visitLocked();
    const claims = new SignJWT({ groups: ['admins'] }).setSubject('ops').setExpirationTime('1h');
    await signIn(page, '', await claims.setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(secret)));
    await button(page, 'Sign out ops').waitFor();
    await broker.reload({ auth });
    await sees(page, 'You are no longer signed in.');
  });
});
