import { expect, test } from 'vitest';
import type { Presence } from '../../src/client/index.ts';
import { open, startScene, until } from './support.ts';

const ROOM = '/topic/room.7';

async function watching(presence: 'names' | 'count') {
  const scene = await startScene({ destinations: [{ match: ROOM, presence, presenceGrace: 0 }] }, { login: 'agent' });
  const enter = async (login: string) => (await open(scene.url, { login })).listen(ROOM, () => {});
  const ann = await enter('ann');
  const seen: Presence[] = [];
  await scene.client.presence(ROOM, (now) => seen.push(now));
  const countIs = (count: number) => until(() => seen.at(-1)?.count === count).then(() => seen.at(-1));
  await countIs(1);
  return { ...scene, ann, enter, seen, countIs };
}

test('the handler gets the whole list, and how it changed', async () => {
  const { ann, enter, seen, countIs } = await watching('names');
  expect(seen.at(-1)).toEqual({ count: 1, users: ['ann'], joined: ['ann'], left: [] });
  await enter('bob');
  expect(await countIs(2)).toEqual({ count: 2, users: ['ann', 'bob'], joined: ['bob'], left: [] });
  await ann.stop();
  expect(await countIs(1)).toEqual({ count: 1, users: ['bob'], joined: [], left: ['ann'] });
});

test('after a reconnect it is told who came and went meanwhile, and not of those who stayed', async () => {
  const { ann, other, enter, countIs, goOffline, goOnline } = await watching('names');
  await enter('bob');
  await countIs(2);
  await goOffline();
  await Promise.all([ann.stop(), enter('cy').then(() => enter('di'))]);
  let isSettled = false;
  await other.presence(ROOM, ({ count, users }) => {
    isSettled = count === 3 && !users?.includes('ann');
  });
  await until(() => isSettled);
  await goOnline();
  expect(await countIs(3)).toEqual({ count: 3, users: ['bob', 'cy', 'di'], joined: ['cy', 'di'], left: ['ann'] });
});

test('where the broker only counts, there is no list', async () => {
  const { enter, countIs } = await watching('count');
  await enter('bob');
  expect(await countIs(2)).toEqual({ count: 2, users: undefined, joined: [], left: [] });
});

test('a queue, and a topic with no presence, are refused', async () => {
  const { client } = await startScene();
  await expect(client.presence('/queue/q', () => {})).rejects.toMatchObject({ code: 'bad-option' });
  await expect(client.presence('/topic/plain', () => {})).rejects.toThrow(/presence/);
});
