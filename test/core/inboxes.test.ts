import { expect, test } from 'vitest';
import { DLQ, refused, taken, World } from '../support/world.ts';

const [ANN, BOB] = [{ login: 'ann' }, { login: 'bob' }];

test('an inbox waits on disk for its user, who sees it under the name that she subscribed to', async () => {
  const world = await World.open();
  await world.send('/user/ann/queue/inbox', 'hello');
  await world.crash();
  expect(taken(await world.consumer('/user/queue/inbox', {}, BOB))).toEqual([]);
  const tabs = [await world.consumer('/user/queue/inbox', {}, ANN), await world.consumer('/user/queue/inbox', {}, ANN)];
  expect(tabs.flatMap(({ inbox }) => inbox)).toMatchObject([
    { body: 'hello', headers: { destination: '/user/queue/inbox' } },
  ]);
});

test("a user's topic reaches each of her tabs", async () => {
  const world = await World.open();
  const tabs = await Promise.all([ANN, ANN, BOB].map((user) => world.consumer('/user/topic/alerts', {}, user)));
  await world.send('/user/ann/topic/alerts', 'hello');
  expect(tabs.map(taken)).toEqual([['hello'], ['hello'], []]);
});

test("a wildcard under /user/ covers only the user's own, and no other sees them", async () => {
  const world = await World.open();
  const own = await world.consumer('/user/queue/>,/user/topic/>', {}, ANN);
  const snoop = await world.consumer('>,/topic/>,/queue//user/ann/queue/x,x,/topic/x', {}, ANN);
  for (const user of ['ann', 'bob']) await world.send(`/user/${user}/queue/x,/user/${user}/topic/x`, user);
  expect([taken(own), taken(snoop)]).toEqual([['ann', 'ann'], []]);
});

test('the name is percent-decoded', async () => {
  const world = await World.open();
  const reader = await world.consumer('/user/queue/x', {}, { login: '安/a,b@c' });
  await world.send(`/user/${encodeURIComponent('安/a,b@c')}/queue/x`, 'encoded');
  await world.send('/user/安%2fa%2cb@c/queue/x', 'another spelling');
  expect(taken(reader)).toEqual(['encoded', 'another spelling']);
});

test('a client with no name has no inbox', async () => {
  await expect((await World.open()).consumer('/user/queue/x')).rejects.toMatchObject(refused('forbidden'));
});

test("a policy names every user's, and holds for each apart", async () => {
  const world = await World.open({ destinations: [{ match: '/user/queue/inbox', maxMessages: 1 }] });
  await world.send('/user/ann/queue/inbox,/user/bob/queue/inbox', 'first');
  await expect(world.send('/user/ann/queue/inbox', 'second')).rejects.toMatchObject(refused('destination-full'));
});

test('dead letters from inboxes have a queue of their own, whatever the policy names', async () => {
  const world = await World.with({ deadLetter: { strategy: 'individual', processExpired: true } });
  await world.send('/user/ann/queue/inbox', 'private', { expiration: 1000 });
  await world.advance(3000);
  expect(await world.waiting(DLQ)).toEqual([]);
  expect(await world.drain('/queue/ActiveMQ.>')).toMatchObject([
    { headers: { destination: '/queue/ActiveMQ.DLQ.User', 'original-destination': '/user/ann/queue/inbox' } },
  ]);
});

test('an expired inbox message is dropped by default', async () => {
  const world = await World.open();
  await world.send('/user/ann/queue/inbox', 'stale', { expiration: 1000 });
  await world.advance(3000);
  expect(await world.drain('/queue/ActiveMQ.>')).toEqual([]);
  expect(world.core.counters.dropped.get('expired')).toBe(1);
});
