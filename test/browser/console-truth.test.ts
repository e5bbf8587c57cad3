import { describe, expect, test } from 'vitest';
import { drain, gate, numbered, until } from '../client/support.ts';
import {
  answer,
  button,
  DLQ,
  expectFocus,
  expectTexts,
  goTo,
  row,
  rows,
  sees,
  signIn,
  visit,
} from './console-support.ts';

const PHONE = { viewport: { width: 360, height: 640 } };
const HOUR_MS = 3_600_000;

test('a consumer that holds a whole queue is said to have stalled', async () => {
  const { page, client, show } = await visit();
  const hung = gate();
  await client.send('/queue/a', 'x');
  await client.work('/queue/a', () => hung.passed);
  // The broker's clock cannot be moved from here. test/admin/stalls.test.ts checks how it measures this.
  await page.route('**/api/destination?*', async (route) => {
    const queue = await (await route.fetch()).json();
    await route.fulfill({ json: { ...queue, stalledMs: 25_000 } });
  });
  await show('/queue/a');
  await sees(page, 'Stalled. Its consumers hold messages, and have finished none for 25 s.');
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  hung.release();
});

test('a list of messages holds still, says when it is old, and empties with its queue', async () => {
  const { page, client, show } = await visit();
  const previews = rows(page, 'Messages').locator('.preview');
  await client.work('/queue/a', () => {}, { selector: 'n = 1' });
  await client.send('/queue/a', 'first');
  await show('/queue/a');
  await expectTexts(previews, ['first']);

  await client.send('/queue/a', 'urgent', { priority: 9 });
  await sees(page, 'Out of date');
  expect(await previews.allTextContents()).toEqual(['first']);
  await button(page, 'Refresh').click();
  await expectTexts(previews, ['urgent', 'first']);
  expect(await page.getByText('Out of date').count()).toBe(0);

  await drain(client, '/queue/a');
  await sees(page, 'It is empty.');
});

test('"Subscribed to" counts destinations, not subscriptions', async () => {
  const { page, client } = await visit();
  await client.listen('/topic/a,/topic/b,/topic/c,/topic/d,/topic/e', () => {});
  await client.listen('/topic/a', () => {});
  await goTo(page, 'Connections');
  await expectTexts(rows(page, 'Connections').locator('[data-title="Subscribed to"]'), [
    '/topic/a, /topic/b, /topic/cand 2 more',
  ]);
});

test('a schedule shows its date, how long that is from now, and how it repeats', async () => {
  const { page, client } = await visit({ context: { locale: 'en-GB', timezoneId: 'UTC' } });
  const repeats = { AMQ_SCHEDULED_PERIOD: 90_000, AMQ_SCHEDULED_REPEAT: 3 };
  await client.send('/queue/a', 'later', { AMQ_SCHEDULED_DELAY: 71.5 * HOUR_MS, ...repeats });
  await client.send('/queue/a', 'yearly', { AMQ_SCHEDULED_CRON: '30 4 29 2 *' });
  await goTo(page, 'Scheduled');
  expect(await row(page, 'Scheduled messages', 'later').innerText()).toMatch(
    /in 2 days 23 h\s.*\d\d:\d\d UTC\s+3 more times, every 90 s/,
  );
  expect(await row(page, 'Scheduled messages', 'yearly').innerText()).toMatch(/(29 Feb|1 Mar).* UTC\s+30 4 29 2 \*/);
});

test('line breaks and runs of spaces are shown as they are', async () => {
  const { page, client, show } = await visit();
  await client.send(DLQ, 'x', {
    'original-destination': '/queue/a   b',
    dlqDeliveryFailureCause: 'Error\r\n\tat run\u0007',
  });
  await show(DLQ);
  expect(await rows(page, 'Messages').locator('[data-title=Origin]').innerText()).toBe('/queue/a   b');
  await button(page, 'x').click();
  expect(await page.locator('dialog .callout').first().innerText()).toBe('Error\n\tat run\\u0007');
});

test('when an action removes the row that had the focus, its table gets it, and then the heading', async () => {
  const { page, client, show } = await visit();
  await client.work('/queue/a', () => {}, { selector: 'n = 1' });
  await Promise.all(['m0', 'm1'].map((body) => client.send('/queue/a', body)));
  async function remove(body: string) {
    await button(page, body).click();
    await answer(page, 'Delete');
    await button(page.getByRole('dialog', { name: 'Delete 1 message?' }), 'Delete').click();
  }
  await show('/queue/a');
  await remove('m0');
  await expectFocus(page.getByRole('table', { name: 'Messages' }));
  await remove('m1');
  await expectFocus(page.getByRole('heading', { level: 1 }));
});

test('an outage leaves a gap in the charts, and its notice stays in view on a phone', async () => {
  const { page, broker, client } = await visit({ context: PHONE });
  const backlog = page.locator('figure', { hasText: 'Backlog' });
  /** How many separate stretches of the canvas have some of the blue line. */
  const stretches = () =>
    backlog.locator('canvas').evaluate((canvas: HTMLCanvasElement) => {
      const columns = Array.from({ length: canvas.width }, (_, x) => {
        const { data } = canvas.getContext('2d').getImageData(x, 0, 1, canvas.height);
        return data.some((red, at) => at % 4 === 0 && data[at + 3] > 100 && data[at + 2] - red > 80) ? '#' : ' ';
      });
      return columns.join('').match(/#+/g)?.length ?? 0;
    });
  await Promise.all(numbered(7).map((body) => client.send('/queue/a', body)));
  await expect.poll(stretches, { timeout: 20_000 }).toBe(1);

  await broker.kill();
  await backlog.getByText('Ready –').waitFor();
  await page.getByLabel('Theme').scrollIntoViewIfNeeded();
  expect(await page.evaluate(() => scrollY)).toBeGreaterThan(300);
  expect((await page.getByText('What you see may be old.').boundingBox()).y).toBeGreaterThanOrEqual(0);

  await broker.start();
  await expect.poll(stretches, { timeout: 30_000 }).toBe(2);
});

describe('signing in and out', () => {
  const users = ['ann', 'bob'].map((name) => ({ name, password: `${name}-pass`, groups: ['admins'] }));
  const visitLocked = () => visit({ config: { auth: { users } }, login: { login: 'ann', passcode: 'ann-pass' } });

  test("a refusal uses the form's words, and a form that is busy says so and is sent once", async () => {
    const { page } = await visitLocked();
    await signIn(page, '', 'ann-pass');
    await expectTexts(page.getByRole('alert'), [expect.stringContaining('To sign in with a password, fill in User')]);

    const slow = gate();
    let requests = 0;
    await page.route('**/api/whoami', async (route) => {
      requests++;
      await slow.passed;
      await route.continue();
    });
    await signIn(page, 'ann', 'wrong');
    await button(page, 'Signing in…').waitFor();
    await page.keyboard.press('Enter');
    await until(() => requests > 0);
    slow.release();
    await expectTexts(page.getByRole('alert'), ['The user or the password is wrong.']);
    expect(requests).toBe(1);
  });

  test('signing out clears the screen while the broker hangs, and leaves nothing for the next user', async () => {
    const { page, broker, client, show } = await visitLocked();
    await client.send(DLQ, 'secret body');
    await signIn(page, 'ann', 'ann-pass');
    await button(page, 'Sign out ann').waitFor();
    await show(DLQ);
    await button(page, 'secret body').click();
    await answer(page, 'Replay');
    await sees(page, '1 stayed');

    broker.signal('SIGSTOP');
    await button(page, 'Sign out ann').click();
    await page.getByRole('heading', { name: 'Sign in' }).waitFor();
    expect((await page.content()) + page.url()).not.toMatch(/secret|stayed|DLQ/);

    broker.signal('SIGCONT');
    await signIn(page, 'bob', 'bob-pass');
    await button(page, 'Sign out bob').waitFor();
    expect(await page.content()).not.toContain('stayed');
  });
});
