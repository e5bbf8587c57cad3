import { expect, test } from 'vitest';
import { JobError } from '../../src/client/index.ts';
import { bodies, drain, numbered, until } from '../client/support.ts';
import { answer, button, expectTexts, goTo, row, rows, sees, visit } from './console-support.ts';

const QUEUE = '/queue/orders';
const HOUR_MS = 3_600_000;

test("a message's failures and its next try are shown, and it can be retried now", async () => {
  const { page, client, show } = await visit();
  const errors = [
    new JobError('card <b>declined</b>', { delay: 0 }),
    new JobError('bank is down', { delay: 2.5 * HOUR_MS }),
  ];
  const attempts = [];
  await client.work(QUEUE, ({ attempt }) => {
    attempts.push(attempt);
    if (errors[attempt - 1]) throw errors[attempt - 1];
  });
  await client.send(QUEUE, 'order');
  await until(() => attempts.length === 2);
  await show(QUEUE);
  await row(page, 'Messages', 'order').getByText('in 2 h 29 min').waitFor();
  await button(page, 'order').click();
  const failures = page.getByLabel('Failures').locator('article');
  await expectTexts(failures, [
    expect.stringMatching(/^Delivery 2 .*bank is down.*console-jobs\.test/s),
    expect.stringMatching(/^Delivery 1 .*card <b>declined<\/b>/s),
  ]);
  await sees(page, 'Next tryin 2 h');
  await answer(page, 'Retry now');
  await until(() => attempts.length === 3);
  expect(attempts).toEqual([1, 2, 3]);
});

test('Retry counts and takes only the chosen messages that wait', async () => {
  const { page, client, show } = await visit();
  let failed = 0;
  const worker = await client.work(QUEUE, () => Promise.reject(new JobError(`down ${++failed}`, { delay: HOUR_MS })));
  await Promise.all(numbered(3).map((n) => client.send(QUEUE, n, { n })));
  await until(() => failed === 3);
  await worker.stop();
  await client.send(QUEUE, '3', { n: 3 });
  await show(QUEUE);
  await page.getByRole('searchbox').fill('n > 0');
  await button(page, 'Retry matching now').click();
  await sees(page, 'Retry 2 waiting messages?');
  await answer(page, 'Retry');
  await sees(page, 'Retried 2 messages.');
  await page.getByRole('searchbox').clear();
  await expectTexts(rows(page, 'Messages').locator('[data-title=State]'), ['retrying', 'ready', 'ready', 'ready']);
});

test('a schedule is found by part of its key, and deleted', async () => {
  const { page, client } = await visit();
  await client.schedule('cart-17', QUEUE, 'remind', { delay: HOUR_MS });
  await client.schedule('nightly', QUEUE, 'report', { cron: '0 3 * * *', timezone: 'Europe/Paris' });
  const keys = rows(page, 'Scheduled messages').locator('[data-title=Key]');
  await goTo(page, 'Scheduled');
  await expectTexts(keys, ['cart-17', 'nightly']);
  await page.getByRole('searchbox').fill('NIGHT');
  await expectTexts(keys, ['nightly']);
  await button(row(page, 'Scheduled messages', 'Europe/Paris'), 'Delete').click();
  await sees(page, 'Keynightly');
  await answer(page, 'Delete');
  await sees(page, 'Deleted.');
  await page.getByRole('searchbox').clear();
  await expectTexts(keys, ['cart-17']);
});

test('a queue shows the limits in force, and which holds its messages back', async () => {
  const limits = { rateLimit: { messages: 2, per: HOUR_MS }, maxInFlight: 5 };
  const { page, client, show } = await visit({ config: { destinations: [{ match: QUEUE, ...limits }] } });
  await client.work(QUEUE, () => {});
  await Promise.all(numbered(3).map((n) => client.send(QUEUE, n)));
  await row(page, 'Deepest destinations', QUEUE).getByText('Limited').waitFor();
  await show(QUEUE);
  await sees(page, 'It has reached the rateLimit of its policy');
  await sees(page, 'Rate limit2 of 2 used in the last 1 h');
  await sees(page, 'Limit in flight0 of 5');
});

test('prepared transactions are listed with their age, and each can be decided', async () => {
  const { page, client, show } = await visit({ login: { login: 'shop' } });
  for (const xid of ['kept', 'dropped']) {
    const transaction = client.begin();
    transaction.send(QUEUE, xid);
    await transaction.prepare(xid);
  }
  await show(QUEUE);
  await button(page, 'Delete').click();
  await answer(page, 'Delete');
  await page.locator('.notice').getByText('prepared').waitFor();

  await goTo(page, 'Prepared');
  await expectTexts(row(page, 'Prepared transactions', 'kept').getByRole('cell'), [
    ...['kept', 'shop', QUEUE, '1', '0'],
    expect.stringMatching(/^\d+ s$/),
    'CommitRoll back',
  ]);
  await button(row(page, 'Prepared transactions', 'dropped'), 'Roll back').click();
  await answer(page, 'Roll back');
  await sees(page, 'Rolled back.');
  await button(row(page, 'Prepared transactions', 'kept'), 'Commit').click();
  await answer(page, 'Commit');
  await sees(page, 'No transaction is prepared.');
  expect(bodies(await drain(client, QUEUE))).toEqual(['kept']);
});

test("a queue's page leads to its schedules, and its deletion says that they stay", async () => {
  const { page, client, show } = await visit();
  await client.schedule('digest', '/queue/digests', 'weekly', { cron: '0 9 * * MON' });
  await client.schedule('cart', '/queue/reminders', 'other', { delay: 3600_000 });
  await show('/queue/digests');
  await button(page, 'Delete').click();
  await page.getByRole('dialog').getByText('Any schedule that sends to it stays').waitFor();
  await answer(page, 'Cancel');
  await page.getByRole('link', { name: 'its schedules' }).click();
  await expectTexts(rows(page, 'Scheduled messages').locator('.preview'), ['weekly']);
});
