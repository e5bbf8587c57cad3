import { describe, expect, test } from 'vitest';
import { bodies, drain, gate, numbered, open } from '../client/support.ts';
import { answer, button, DLQ, expectTexts, goTo, kill, rows, sees, visit } from './console-support.ts';

const LATER = { AMQ_SCHEDULED_DELAY: 600_000 };

async function enter(page, text: string) {
  await page.getByRole('searchbox').fill(text);
  await page.keyboard.press('Enter');
}

test('subscriptions, scheduled messages and users are found by part of a name', async () => {
  const { page, broker, client: ann } = await visit({ login: { login: 'ann', clientId: 'till' } });
  const bob = await open(broker.wsUrl, { login: 'bob', clientId: 'board' });
  await ann.work('/topic/news', () => {}, { durable: 'daily/digest' });
  await bob.work('/topic/sport', () => {}, { durable: 'scores' });
  await ann.send('/queue/reminders', 'call', LATER);
  await ann.send('/queue/invoices', 'bill', LATER);

  await goTo(page, 'Subscriptions');
  for (const [text, name] of [
    ['y/dig', 'daily/digest'],
    ['BOARD', 'scores'],
    ['news', 'daily/digest'],
  ]) {
    await enter(page, text);
    await expectTexts(rows(page, 'Durable subscriptions').getByRole('link'), [name]);
  }

  await goTo(page, 'Scheduled');
  await page.getByPlaceholder('Search by destination').fill('mind');
  await expectTexts(rows(page, 'Scheduled messages').getByRole('link'), ['/queue/reminders']);

  await goTo(page, 'Connections');
  await expectTexts(rows(page, 'Users').getByRole('link'), ['ann', 'bob']);
  await enter(page, 'bo');
  await expectTexts(rows(page, 'Users').getByRole('link'), ['bob']);
});

test('one search finds a message in queues, schedules and dead letters, and it can be acted on there', async () => {
  const { page, client } = await visit();
  await kill(client, '/queue/orders', ['broken order']);
  await client.send('/queue/mail', 'receipt', { 'correlation-id': 'broken' });
  await client.send('/queue/mail', 'other', { 'correlation-id': 'broken too' });
  await client.send('/queue/mail', 'reminder', { 'correlation-id': 'broken', ...LATER });
  const cells = (title: string) => rows(page, 'Matches').locator(`[data-title=${title}]`);

  await goTo(page, 'Find a message');
  await enter(page, ' correlation-id:broken ');
  await expectTexts(cells('Message'), ['reminder', 'receipt']);
  await expectTexts(cells('State'), ['scheduled', 'ready']);
  await enter(page, await cells('Id').last().textContent());
  await expectTexts(cells('Message'), ['receipt']);

  await enter(page, 'original-destination=/queue/orders');
  await expectTexts(cells('Where'), [DLQ]);
  await button(page, 'broken order').click();
  await answer(page, 'Replay');
  await expectTexts(cells('Where'), []);
  await sees(page, 'No queue, schedule or prepared transaction has such a message.');
  expect(bodies(await drain(client, '/queue/orders'))).toEqual(['broken order']);
});

describe('a list', () => {
  test('keeps its page and its search through Back and a reload', async () => {
    const { page, client } = await visit();
    const names = numbered(60).map((number) => `/queue/q${number.padStart(2, '0')}`);
    await Promise.all([...names, '/queue/other'].map((name) => client.send(name, 'x')));
    const shown = rows(page, 'Destinations').getByRole('link');
    const box = page.getByRole('searchbox');
    await goTo(page, 'Destinations');
    await enter(page, 'e/q');
    await expectTexts(shown, names.slice(0, 25));
    await button(page, 'Next').click();
    await expectTexts(shown, names.slice(25, 50));
    await button(page, 'Next').click();

    await page.getByRole('link', { name: names[55] }).click();
    await page.getByRole('heading', { name: names[55] }).waitFor();
    await page.goBack();
    await expectTexts(shown, names.slice(50));
    await page.reload();
    await expectTexts(shown, names.slice(50));
    await sees(page, 'Page 3');
    await button(page, 'Previous').click();
    await expectTexts(shown, names.slice(25, 50));

    await enter(page, 'other');
    await expectTexts(shown, ['/queue/other']);
    await page.goBack();
    await expectTexts(shown, names.slice(50));
    expect(await box.inputValue()).toBe('e/q');
  });

  test("fills its page when the API's pages end early, and offers Next only if there is more", async () => {
    const { page, client, show } = await visit();
    await Promise.all(numbered(30).map((number) => client.send('/queue/a', number)));
    const rest = gate();
    // These pages hold at most four, and the last is followed by an empty one.
    await page.route('**/api/messages?*', async (route) => {
      const url = new URL(route.request().url());
      if (url.searchParams.get('after') === 'end') return route.fulfill({ json: { items: [], next: null } });
      if (url.searchParams.has('after')) await rest.passed;
      url.searchParams.set('limit', String(Math.min(4, Number(url.searchParams.get('limit')))));
      const { items, next } = await (await route.fetch({ url: url.href })).json();
      await route.fulfill({ json: { items, next: next ?? 'end' } });
    });
    const previews = rows(page, 'Messages').locator('.preview');

    await show('/queue/a');
    await expectTexts(previews, numbered(4));
    await sees(page, 'Searching…');
    rest.release();
    await expectTexts(previews, numbered(15));
    await button(page, 'Next').click();
    await expectTexts(previews, numbered(30).slice(15));
    await page.getByText('Searching…').waitFor({ state: 'detached' });
    expect(await button(page, 'Next').isDisabled()).toBe(true);
    await page.unrouteAll({ behavior: 'ignoreErrors' });
  });
});
