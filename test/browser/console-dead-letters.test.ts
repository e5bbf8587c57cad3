import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { JobError } from '../../src/client/index.ts';
import { bodies, drain, numbered, open } from '../client/support.ts';
import { answer, button, DLQ, expectTexts, goTo, kill, row, rows, sees, visit } from './console-support.ts';

const counts = (page: Page, table: string) => rows(page, table).locator('[data-title=Count]');

/** An admin may send dead letters that are already made. Each body is its cause. */
const sendDead = (client, origin: string, causes: string[], queue = DLQ) =>
  Promise.all(
    causes.map((cause) =>
      client.send(queue, cause, { 'original-destination': origin, dlqDeliveryFailureCause: cause }),
    ),
  );

test('causes are grouped by their shape, over the whole queue', async () => {
  const { page, client } = await visit();
  const letters = (n: string) => n.replace(/\d/g, (digit) => 'ghijklmnop'[digit]);
  await sendDead(
    client,
    '/queue/orders',
    numbered(300).map((n) => `Order #${n} not found`),
  );
  await sendDead(
    client,
    '/queue/orders',
    numbered(600).map((n) => `No user ${letters(n)}`),
  );
  await sendDead(client, '/queue/mail', Array(800).fill('SMTP down'));
  await goTo(page, 'Dead letters');
  await expectTexts(counts(page, 'Causes'), ['800', '300', ...Array(48).fill('1')]);
  await sees(page, 'Not shown: 552 smaller groups.');
  await button(row(page, 'Causes', 'Order #<*> not found'), 'Replay').click();
  await sees(page, 'Replay 300 dead letters?');
  await answer(page, 'Replay');
  await sees(page, 'Replayed 300 messages.');
  await expectTexts(counts(page, 'Origins'), ['800', '600']);
});

test('all of one origin can be acted on', async () => {
  const { page, client } = await visit();
  await kill(client, '/queue/a', ['slow 1', 'broken 2']);
  await kill(client, '/queue/b', ['slow 3']);
  await goTo(page, 'Dead letters');
  await button(row(page, 'Origins', '/queue/a'), 'Move').click();
  await sees(page, 'Move 2 messages?');
  await page.getByLabel('To the queue').fill('/queue/parked');
  await answer(page, 'Move');
  await sees(page, 'Moved 2 messages');
  expect(bodies(await drain(client, DLQ))).toEqual(['slow 3']);
});

test('two durable subscriptions to one topic are told apart', async () => {
  const { page, client, broker } = await visit();
  const reject = () => Promise.reject(new JobError('broken', { retry: false }));
  for (const clientId of ['audit', 'mail']) {
    await (await open(broker.wsUrl, { clientId })).work('/topic/news', reject, { durable: 'feed' });
  }
  await client.send('/topic/news', 'story');
  await goTo(page, 'Dead letters');
  await expectTexts(counts(page, 'Causes'), ['1', '1']);
  await button(row(page, 'Causes', 'audit'), 'Delete').click();
  await answer(page, 'Delete');
  await sees(page, 'Deleted 1 message.');
  expect(await drain(client, DLQ)).toMatchObject([{ headers: { 'original-subscription': 'mail/feed' } }]);
});

test('a search finds an origin or a cause in any queue, and the actions keep to what it found', async () => {
  const queues = numbered(7).map((n) => `/queue/dead.${n}`);
  const config = { destinations: queues.map((queue, n) => ({ match: `/queue/from.${n}`, deadLetter: { queue } })) };
  const { page, client } = await visit({ config });
  for (const queue of queues) await sendDead(client, '/queue/mail', ['SMTP down', 'SMTP down'], queue);
  await sendDead(client, '/queue/orders', ['Order #17 not found', 'Order #18 not found'], DLQ);
  await sendDead(client, '/queue/refunds', ['Too late'], '/queue/dead.6');
  const shown = page.locator('section[aria-label] h2 a');
  await goTo(page, 'Dead letters');
  await button(page, 'Show more queues').click();
  await expectTexts(shown, [queues[6], DLQ, ...queues.slice(0, 6)]);
  expect(await button(page, 'Show more queues').count()).toBe(0);

  for (const [text, queue, count] of [
    ['REFUNDS', queues[6], '1'],
    ['dead.3', queues[3], '2'],
    ['#17', DLQ, '1'],
  ]) {
    await page.getByRole('searchbox').fill(text);
    await expectTexts(shown, [queue]);
    await expectTexts(counts(page, 'Causes'), [count]);
  }
  await button(page, 'Replay matching').click();
  await answer(page, 'Replay');
  await sees(page, 'No dead letter matches.');
  expect(bodies(await drain(client, '/queue/orders'))).toEqual(['Order #17 not found']);
});
