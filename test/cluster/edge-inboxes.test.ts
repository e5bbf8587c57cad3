import { expect, test } from 'vitest';
import { expectAllGivenBack } from '../support/quotas.ts';
import { numbered, taken, World } from '../support/world.ts';

const AWAKE = 1000;
const INBOX = '/user/queue/inbox';

test('the empty inboxes of many pages at an edge are no queues, until each is needed', async () => {
  const world = await World.open({ limits: { maxSubscriptions: 2 * AWAKE } });
  const { connect } = await world.addEdge();
  const pages = {};
  for (const login of ['stored', 'volatile', 'scheduled', 'two tabs', 'holding', 'gone']) {
    pages[login] = await connect({ login });
    await pages[login].subscribe(INBOX, { ack: login === 'volatile' ? 'auto' : 'client-individual' });
  }
  await world.send('/user/holding/queue/inbox', 'held');
  const crowd = await connect({ login: 'crowd' });
  for (const id of numbered(AWAKE + 20)) crowd.post('SUBSCRIBE', { id, destination: `/user/queue/${id}` });
  await crowd.sync();
  const names = [...world.core.queues.byName.keys()];
  expect([names.length, names.filter((name) => name.endsWith('inbox'))]).toEqual([
    AWAKE,
    ['/user/holding/queue/inbox'],
  ]);

  await pages.gone.disconnect();
  const tab = await connect({ login: 'two tabs' });
  await tab.subscribe(INBOX);
  await world.send('/user/two tabs/queue/inbox', ['one', 'other']);
  await world.send('/user/stored/queue/inbox', ['a', 'b']);
  await world.send('/user/volatile/queue/inbox', 'c', { persistent: false });
  await world.send('/user/scheduled/queue/inbox', 'd', { AMQ_SCHEDULED_DELAY: 5000 });
  await world.send('/user/gone/queue/inbox', 'e');
  await world.advance(5000);
  await pages.stored.ack(pages.stored.inbox[0]);
  expect([...taken(tab), ...taken(pages['two tabs'])].sort()).toEqual(['one', 'other']);
  const got = ['stored', 'volatile', 'scheduled', 'holding'].map((login) => taken(pages[login]));
  expect(got).toEqual([['a', 'b'], ['c'], ['d'], ['held']]);
  const waitingFor = (login: string) => world.core.queues.find(`/user/${login}/queue/inbox`)?.counts.messages;
  expect([waitingFor('stored'), waitingFor('gone')]).toEqual([1, 1]);

  for (const client of [...Object.values(pages), crowd, tab]) client.socket.drop();
  await expectAllGivenBack(world);
});
