import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { bodies, drain } from '../client/support.ts';
import { answer, button, sees, visit } from './console-support.ts';

const QUEUE = '/queue/orders';
const PUBLISH = (url: URL) => url.pathname.endsWith('/api/messages') && url.searchParams.has('idempotency-key');

async function draft(page: Page, body: string, fields: Record<string, string> = {}) {
  await button(page, 'Publish').click();
  for (const [label, text] of Object.entries({ Body: body, ...fields })) await page.getByLabel(label).fill(text);
}

/** Firefox does not give a route its request's body. */
const forward = (route, postData: string) => route.fetch({ postData });

test('Publish says where a message went, or that it was a duplicate', async () => {
  const { page, client, show } = await visit();
  await show(QUEUE);
  await draft(page, 'first', { Destination: 'orders,/topic/news', Headers: 'idempotency-key:7' });
  await answer(page, 'Publish');
  await sees(page, `Published to ${QUEUE}, which has no subscriber now. Published to /topic/news,`);
  await draft(page, 'second', { Headers: 'idempotency-key:7' });
  await answer(page, 'Publish');
  await sees(page, `Not stored: it is a duplicate, as ${QUEUE} has already had its idempotency key.`);
  await draft(page, 'later', { Headers: 'AMQ_SCHEDULED_DELAY:600000' });
  await answer(page, 'Publish');
  await sees(page, `Scheduled for ${QUEUE}.`);
  expect(bodies(await drain(client, QUEUE))).toEqual(['first']);
});

test('one that is cancelled while the broker hangs is not sent, and the next draft stays', async () => {
  const { page, client, show, broker } = await visit();
  await show(QUEUE);
  await draft(page, 'cancelled');
  broker.signal('SIGSTOP');
  await answer(page, 'Publish');
  await button(page, 'Publishing…').waitFor();
  await answer(page, 'Cancel');
  await draft(page, 'next');
  broker.signal('SIGCONT');
  await page.waitForResponse('**/api/overview');
  await answer(page, 'Publish');
  await sees(page, `Published to ${QUEUE}`);
  expect(bodies(await drain(client, QUEUE))).toEqual(['next']);
});

test('one that is cancelled after it has left is said to be in doubt, and the next draft stays', async () => {
  const { page, client, show } = await visit();
  await show(QUEUE);
  const stored = new Promise<() => Promise<void>>((resolve) => {
    void page.route(
      PUBLISH,
      (route) => forward(route, 'gone').then((response) => resolve(() => route.fulfill({ response }))),
      {
        times: 1,
      },
    );
  });
  await draft(page, 'gone');
  await answer(page, 'Publish');
  const answerLate = await stored;
  await answer(page, 'Cancel');
  await sees(page, 'had left when you cancelled, so it may have been published');
  await draft(page, 'next');
  await answerLate();
  await answer(page, 'Publish');
  await sees(page, `Published to ${QUEUE}`);
  expect(bodies(await drain(client, QUEUE))).toEqual(['gone', 'next']);
});

test('one whose answer was lost is stored once however often it is tried, and the same text can be published anew', async () => {
  const { page, client, show } = await visit();
  await show(QUEUE);
  await page.route(PUBLISH, (route) => forward(route, 'same').then(() => route.abort('connectionreset')), { times: 1 });
  await draft(page, 'same');
  await answer(page, 'Publish');
  await sees(page, 'the message may have been stored');
  await answer(page, 'Publish');
  await sees(page, `It was already published to ${QUEUE}`);
  await draft(page, 'same');
  await answer(page, 'Publish');
  await sees(page, /^Published to/);
  expect(bodies(await drain(client, QUEUE))).toEqual(['same', 'same']);
});

test.each([
  ['text/html', '<h1>Bad gateway</h1>'],
  ['application/json', '{"message":"Bad gateway"}'],
  ['application/json', ''],
])('one that a proxy answers with 502, as %s %j, is said to be in doubt', async (contentType, body) => {
  const { page, show } = await visit();
  await show(QUEUE);
  await page.route(PUBLISH, (route) => route.fulfill({ status: 502, contentType, body }));
  await draft(page, 'unanswered');
  await answer(page, 'Publish');
  await sees(page, 'the message may have been stored');
});
