import type { Page } from 'playwright-core';
import { describe, expect, test } from 'vitest';
import { bodies, drain, numbered, open, until } from '../client/support.ts';
import { answer, button, DLQ, expectTexts, goTo, kill, row, rows, sees, visit } from './console-support.ts';

const QUEUE = '/queue/orders';

const previews = (page: Page) => rows(page, 'Messages').locator('.preview');
const dialog = (page: Page, name: string) => page.getByRole('dialog', { name }).waitFor();
const sendOrders = (client, count: number, prefix = '') =>
  Promise.all(numbered(count).map((n) => client.send(QUEUE, n, { orderId: prefix + n })));
const describeQueue = async (broker, destination = QUEUE) =>
  (await fetch(`${broker.httpUrl}/api/destination?${new URLSearchParams({ destination })}`)).json();

describe('an action takes what the screen shows', () => {
  test('with a selector that was typed and not entered', async () => {
    const { page, client } = await visit();
    const dead = { 'original-destination': QUEUE, dlqDeliveryFailureCause: 'broken' };
    await Promise.all(numbered(10).map((n) => client.send(DLQ, 'broken', { ...dead, orderId: `10${n}` })));
    await goTo(page, 'Dead letters');
    await row(page, 'Causes', 'broken').getByRole('link', { name: 'Read' }).click();
    await expectTexts(previews(page), Array(10).fill('broken'));
    await page.getByRole('searchbox').fill('orderId = 103');
    await button(page, 'Delete matching').click();
    await dialog(page, 'Delete 1 message?');
    await expectTexts(previews(page), ['broken']);
    await answer(page, 'Delete');
    await sees(page, 'Deleted 1 message.');
    const left = (await drain(client, DLQ)).map(({ headers }) => headers.orderId);
    expect([left.length, left.includes('103')]).toEqual([9, false]);
  });

  test('and a blank selector is none, a wrong one an error, and one that matches nothing offers nothing', async () => {
    const { page, client, show } = await visit();
    await sendOrders(client, 2);
    await show(QUEUE);
    const selector = page.getByRole('searchbox');
    await selector.fill('orderId >');
    await button(page, 'Delete matching').click();
    await page.locator('.notice').getByText('selector').waitFor();
    await selector.fill('orderId = 5');
    await button(page, 'Delete matching').click();
    await dialog(page, 'There is no such message');
    await expectTexts(page.getByRole('dialog').getByRole('button'), ['Close']);
    await answer(page, 'Close');
    await selector.fill(' ');
    await selector.press('Enter');
    await expectTexts(previews(page), ['0', '1']);
    expect(await button(page, 'Delete matching').count()).toBe(0);
  });

  test('in a deep queue, where the matches are far apart', async () => {
    const { page, client, show, broker } = await visit();
    await sendOrders(client, 5000, 'o');
    await show(QUEUE);
    await page.getByRole('searchbox').fill("orderId LIKE 'o499%'");
    await page.keyboard.press('Enter');
    await expectTexts(previews(page), ['499', ...numbered(10).map((n) => `499${n}`)]);
    expect(await button(page, 'Next').count()).toBe(0);
    await button(page, 'Delete matching').click();
    await dialog(page, 'Delete 11 messages?');
    await client.send(QUEUE, 'late', { orderId: 'o499-late', priority: 9 });
    await answer(page, 'Delete');
    await sees(page, 'Deleted 11 messages.');
    await expectTexts(previews(page), ['late']);
    expect((await describeQueue(broker)).ready).toBe(4990);
  });

  test('when more dead letters arrive during the question', async () => {
    const { page, client } = await visit();
    await kill(client, QUEUE, ['old 0', 'old 1', 'old 2']);
    await goTo(page, 'Dead letters');
    await button(page, 'Replay all').click();
    await dialog(page, 'Replay 3 dead letters?');
    await kill(client, QUEUE, Array(50).fill('new'));
    await answer(page, 'Replay');
    await sees(page, 'Replayed 3 messages.');
    expect(bodies(await drain(client, QUEUE))).toEqual(['old 0', 'old 1', 'old 2']);
  });

  test('so a queue that has grown is asked about again before it is deleted', async () => {
    const { page, client, show, broker } = await visit();
    await sendOrders(client, 2);
    await show(QUEUE);
    await button(page, 'Delete').click();
    await sees(page, 'Holds2 messages');
    await sendOrders(client, 3);
    await answer(page, 'Delete');
    await sees(page, 'Holds5 messages');
    expect((await describeQueue(broker)).ready).toBe(5);
    await answer(page, 'Delete');
    await sees(page, 'Deleted.');
    expect((await describeQueue(broker)).code).toBe('not-found');
  });

  test("in a history, and among a user's connections", async () => {
    const { page, client, broker } = await visit({ login: { login: 'ann' } });
    const topic = '/user/ann/topic/alerts';
    await client.send(topic, 'old');
    await goTo(page, 'History');
    await button(row(page, 'Histories', topic), 'Purge').click();
    await dialog(page, "Purge this topic's history?");
    await client.send(topic, 'late');
    await answer(page, 'Purge');
    await sees(page, 'Purged.');
    const history = await (await fetch(`${broker.httpUrl}/api/history?destination=${topic}`)).json();
    expect(bodies(history.items)).toEqual(['late']);

    await goTo(page, 'Connections');
    await button(row(page, 'Users', 'ann'), 'Close all').click();
    await dialog(page, 'Close 1 connection?');
    await open(broker.wsUrl, { login: 'ann' });
    await answer(page, 'Close them');
    await sees(page, 'Closed 1 connection.');
  });
});

test('Move takes one message, or all that match, to the queue that is typed', async () => {
  const { page, client, show } = await visit();
  await sendOrders(client, 4);
  await show(QUEUE);
  await button(page, '0').click();
  await answer(page, 'Move');
  await dialog(page, 'Move 1 message?');
  await page.getByLabel('To the queue').fill('parked');
  await page.keyboard.press('Enter');
  await sees(page, 'Moved 1 message to /queue/parked.');

  await page.getByRole('searchbox').fill('orderId > 1');
  await button(page, 'Move matching').click();
  await page.getByLabel('To the queue').fill('/topic/news');
  await answer(page, 'Move');
  await sees(page, 'is a topic');
  await button(page, 'Move matching').click();
  await page.getByLabel('To the queue').fill('/queue/parked');
  await answer(page, 'Move');
  await sees(page, 'Moved 2 messages to /queue/parked.');
  expect(bodies(await drain(client, '/queue/parked'))).toEqual(['0', '2', '3']);
  expect(bodies(await drain(client, QUEUE))).toEqual(['1']);
});

test('a double click pauses once, and confirms nothing', async () => {
  const { page, client, show, broker } = await visit();
  await sendOrders(client, 2);
  await show(QUEUE);
  const posts = [];
  page.on('request', (request) => request.method() === 'POST' && posts.push(new URL(request.url()).pathname));
  async function secondClickOn(target) {
    await target.click({ trial: true });
    // Firefox counts the mouse's clicks by how soon they follow each other, which would depend on the machine.
    await target.dispatchEvent('click', { detail: 2 });
  }

  await button(page, 'Pause').click();
  await secondClickOn(button(page, 'Resume'));
  await button(page, 'Purge').click();
  await secondClickOn(button(page.getByRole('dialog'), 'Delete'));
  await answer(page, 'Cancel');
  await button(page, 'Publish').click();
  await secondClickOn(button(page.getByRole('dialog'), 'Publish'));
  await page.waitForResponse('**/api/overview');
  expect(posts).toEqual([expect.stringMatching('/api/pause$')]);
  expect(await describeQueue(broker)).toMatchObject({ paused: true, ready: 2 });
});

test('Back closes a confirmation, even if it leads to another queue', async () => {
  const { page, client, show } = await visit();
  await client.send('/queue/other', 'other');
  await sendOrders(client, 2);
  await show('/queue/other');
  await show(QUEUE);
  await expectTexts(previews(page), ['0', '1']);
  await button(page, 'Purge').click();
  await dialog(page, 'Delete 2 messages?');
  await page.goBack();
  await expectTexts(previews(page), ['other']);
  expect(await page.getByRole('dialog').count()).toBe(0);
});

describe('a running job', () => {
  /** Confirms a replay of three. The job's answers are changed on their way, so it seems to run until `state.isHeld` ends. */
  async function heldReplay() {
    const visited = await visit();
    const { page, client } = visited;
    const state = { isHeld: true, isLost: false, stops: 0 };
    await kill(client, QUEUE, ['a', 'b', 'c']);
    await page.route('**/api/jobs/*', async (route) => {
      if (route.request().method() === 'DELETE') state.stops++;
      if (state.isLost) return route.abort('connectionreset');
      if (!state.isHeld) return route.continue();
      const json = {
        action: 'replay',
        destination: DLQ,
        to: null,
        state: 'running',
        total: 3,
        examined: 1,
        affected: 1,
      };
      return route.fulfill({ json });
    });
    await goTo(page, 'Dead letters');
    await button(page, 'Replay all').click();
    await answer(page, 'Replay');
    await sees(page, 'Replayed 1 message so far');
    return { ...visited, state };
  }

  test('outlasts failed requests for its progress, and a reload', async () => {
    const { page, state } = await heldReplay();
    state.isLost = true;
    await sees(page, 'Waiting for the broker');
    state.isLost = false;
    await page.reload();
    await sees(page, 'Replayed 1 message so far');
    state.isHeld = false;
    await expectTexts(page.locator('.notice p'), ['Replayed 3 messages.']);
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test('can be stopped, and Dismiss does not come where Stop was', async () => {
    const { page, state } = await heldReplay();
    const stop = await button(page, 'Stop').boundingBox();
    await button(page, 'Stop').click();
    await until(() => state.stops === 1);
    state.isHeld = false;
    expect((await button(page, 'Dismiss').boundingBox()).x).toBeGreaterThan(stop.x + stop.width);
  });

  test('is said to be unknown after a restart, and not to have failed', async () => {
    const { page, state, leader } = await heldReplay();
    await leader.restart();
    state.isHeld = false;
    await sees(page, 'or has restarted since. What was done stays done');
  });

  test('is found although the answer to its start was lost', async () => {
    const { page, client, show } = await visit();
    await sendOrders(client, 2);
    await show(QUEUE);
    await page.route('**/api/purge?*', (route) => route.fetch().then(() => route.abort('connectionreset')));
    await button(page, 'Purge').click();
    await answer(page, 'Delete');
    await expectTexts(page.locator('.notice p'), ['Deleted 2 messages.']);
  });
});
