import { expect, test } from 'vitest';
import { Random } from '../simulation/random.ts';
import { expectAllGivenBack } from '../support/quotas.ts';
import { type Peer, World } from '../support/world.ts';
import { CHAT, GATHER, reports, WHO } from './support.ts';

const GRACE = 400;
const USERS = ['ann', 'bob', 'cy', 'di', undefined];
const config = (presence: 'names' | 'count') => ({ destinations: [{ match: CHAT, presence, presenceGrace: GRACE }] });

/** Keeps the list as a page would, and fails on a change that does not fit it. */
class View {
  names: Set<string> | undefined;
  count = -1;

  constructor(readonly client: Peer) {}

  update(): void {
    for (const { snapshot, joined, left, count } of reports(this.client)) {
      if (this.count < 0) expect(snapshot).toBe('true');
      if (snapshot || !joined) this.names = joined && new Set();
      for (const name of joined ?? []) expect(this.names?.has(name)).toBe(false);
      for (const name of joined ?? []) this.names?.add(name);
      for (const name of left ?? []) expect(this.names?.delete(name)).toBe(true);
      this.count = count;
    }
  }
}

test.each([1, 2, 3, 4, 5])('every watcher ends up with those who are there, with seed %i', async (seed) => {
  const random = new Random(seed);
  const world = await World.open(config('names'));
  const pages: { login: string | undefined; client: Peer }[] = [];
  const views: View[] = [];
  const takeOne = <Item>(items: Item[]) => items.splice(random.between(0, items.length - 1), 1)[0];
  const join = async (login = random.pick(USERS)) => {
    pages.push({ login, client: await world.consumer(CHAT, {}, { login }) });
  };
  const watch = async () => {
    views.push(new View(await world.consumer(WHO, { ack: 'auto' }, { login: 'eve' })));
  };
  const moves = [
    [5, () => join()],
    [5, async () => void takeOne(pages)?.client.socket.destroy()],
    [2, watch],
    [1, async () => takeOne(views)?.client.disconnect()],
    [1, () => world.reload(config(random.pick(['names', 'count'])))],
    [5, () => world.advance(random.between(0, GRACE))],
  ] as const;

  for (let round = 0; round < 5; round++) {
    await watch();
    for (let move = 0; move < 25; move++) await random.weighted(moves)();
    await world.reload(config('names'));
    await world.advance(GRACE + GATHER);
    const names = new Set(pages.flatMap(({ login }) => login ?? []));
    const count = names.size + pages.filter(({ login }) => login === undefined).length;
    for (const view of views) {
      view.update();
      expect([view.names, view.count]).toEqual([names, count]);
    }
  }
  for (const { client } of [...pages, ...views]) await client.disconnect();
  await expectAllGivenBack(world);
});
