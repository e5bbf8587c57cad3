import { expect, test } from 'vitest';
import { RETROACTIVE, visit } from '../support/history.ts';
import { ADMIN, World } from '../support/world.ts';

const OFFERS = '/topic/shopping-discount';

async function publish(world: World, ...texts: string[]) {
  const shop = await world.connect(world.settings.auth && { login: ADMIN.name, passcode: ADMIN.password });
  for (const text of texts) await shop.send(OFFERS, text);
}

test('with no config, the offers have a history that outlives a restart', async () => {
  const world = await World.open();
  const { last } = await visit(world, undefined, OFFERS);
  await publish(world, 'a', 'b');
  await world.restart();
  expect(await visit(world, last, OFFERS)).toMatchObject({ recovered: 'true', got: ['a', 'b'] });
});

test('even a wildcard entry of the config decides that history', async () => {
  const world = await World.open({ destinations: [{ match: '/topic/>', history: { messages: 1 } }] });
  await publish(world, 'a', 'b');
  expect((await visit(world, undefined, OFFERS, RETROACTIVE)).got).toEqual(['b']);
});

test('a broker with auth keeps no offers, and does not say that it has', async () => {
  const world = await World.open({ auth: { users: [ADMIN] } });
  const subscribe = async (after?: string) => {
    const page = await world.connect({ login: ADMIN.name, passcode: ADMIN.password });
    const { headers } = await page.subscribe(OFFERS, { 'last-message-id': after });
    await world.settle();
    await page.disconnect();
    return { ...headers, got: page.inbox };
  };
  const { position } = await subscribe();
  await publish(world, 'a');
  await world.restart();
  expect(await subscribe(position)).toMatchObject({ recovered: 'false', got: [] });
});
