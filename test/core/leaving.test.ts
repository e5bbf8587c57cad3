import Denque from 'denque';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Dispatcher } from '../../src/core/queues/dispatcher.ts';
import { JOBS, numbered, taken, World } from '../support/world.ts';

const COUNT = 20_000;

test('20,000 subscriptions leave a queue in linear work', async () => {
  const world = await World.open({ limits: { maxSubscriptions: COUNT } });
  const [leaver, stayer] = [await world.connect(), await world.consumer(JOBS)];
  leaver.write(
    numbered(COUNT)
      .map((id) => `SUBSCRIBE\nid:${id}\ndestination:${JOBS}\n\n\0`)
      .join(''),
  );
  await leaver.sync();
  onTestFinished(() => void vi.restoreAllMocks());
  const walks = vi.spyOn(Denque.prototype, 'toArray');
  const dispatches = vi.spyOn(Dispatcher.prototype, 'dispatch');
  await leaver.disconnect();
  const seatsWalked = walks.mock.results.reduce((sum, { value }) => sum + value.length, 0);
  expect(seatsWalked).toBeGreaterThan(0);
  expect(seatsWalked).toBeLessThan(3 * COUNT);
  expect(dispatches).toHaveBeenCalledTimes(1);
  await world.send(JOBS, numbered(3));
  expect(taken(stayer)).toEqual(numbered(3));
});
