import { expect, onTestFinished, test, vi } from 'vitest';
import { expectAllGivenBack, visit, worldWithQuota } from '../support/quotas.ts';
import { IS_THROUGH_EDGE, JOBS, NEWS, numbered, type Peer, World } from '../support/world.ts';

const COUNT = 1200;

/** Notes the most connections that end with no turn of the event loop between them. */
function watchEndings({ clock, connections }: World) {
  const { memory } = connections.context;
  const step = clock.step.bind(clock);
  const endings = { mostInATurn: 0 };
  let open = memory.connections;
  clock.step = async () => {
    const isBusy = await step();
    endings.mostInATurn = Math.max(endings.mostInATurn, open - memory.connections);
    open = memory.connections;
    return isBusy;
  };
  return endings;
}

async function crowdOf(world: World, fields = {}): Promise<Peer[]> {
  const crowd = numbered(COUNT).map(() => world.dial());
  for (const client of crowd) client.post('CONNECT', { 'accept-version': '1.2', ...fields });
  await world.settle();
  expect(world.connections.context.memory.connections).toBe(COUNT);
  return crowd;
}

test.each(['end', 'destroy'] as const)('connections that all %s at once end a few hundred a turn', async (close) => {
  const world = await World.open();
  const crowd = await crowdOf(world);
  const endings = watchEndings(world);
  for (const { socket } of crowd) socket[close]();
  await expectAllGivenBack(world);
  expect(endings.mostInATurn).toBeGreaterThan(0);
  expect(endings.mostInATurn).toBeLessThanOrEqual(512);
});

test('logins that all come at once are let in a few dozen a turn', async () => {
  const world = await World.open();
  const crowd = numbered(COUNT).map(() => world.dial());
  const loggedIn = () => [...world.connections.all].filter(({ account }) => account).length;
  for (const client of crowd) client.post('CONNECT', { 'accept-version': '1.2' });
  await world.clock.step();
  expect(loggedIn()).toBeLessThanOrEqual(128);
  await world.settle();
  expect(crowd.filter(({ frames }) => frames[0]?.command === 'CONNECTED')).toHaveLength(COUNT);
});

test('an ack:auto message is not lost to a client whose end waits its turn', async () => {
  const world = await World.open();
  const crowd = await crowdOf(world);
  const [leaver, sender] = [await world.consumer(JOBS, { ack: 'auto' }), await world.connect()];
  for (const { socket } of [...crowd, leaver]) socket.end();
  await sender.send(JOBS, 'job', { persistent: false });
  expect(leaver.inbox).toEqual([]);
  expect(await world.waiting(JOBS)).toEqual(['job']);
});

test('connections that all fall silent at once end a few hundred a turn', async () => {
  const world = await World.open();
  const crowd = await crowdOf(world, { 'heart-beat': '1000,0' });
  const { clock } = world;
  // As in Node, all the alarms that are due ring in one turn.
  const settle = vi.spyOn(clock, 'settle').mockResolvedValue();
  await clock.advance(3000);
  settle.mockRestore();
  const endings = watchEndings(world);
  await expectAllGivenBack(world);
  expect(crowd.filter(({ isClosed }) => isClosed)).toHaveLength(COUNT);
  expect(endings.mostInATurn).toBeLessThanOrEqual(512);
});

test("a visitor's burst of costly frames takes a turn for each", async () => {
  const world = await worldWithQuota({ framesPerSecond: 200 });
  const visitor = await visit(world);
  // An open transaction keeps the session of a client at an edge.
  await visitor.begin();
  const [{ account }] = world.edge ? world.leader.connections() : world.connections.all;
  const { user } = account;
  onTestFinished(() => void vi.restoreAllMocks());
  // Each SUBSCRIBE takes a millisecond.
  vi.spyOn(world.clock, 'uptime').mockImplementation(() => user.subscriptions);
  visitor.write(
    numbered(20)
      .map((id) => `SUBSCRIBE\nid:${id}\ndestination:${NEWS}\n\n\0`)
      .join(''),
  );
  while (user.subscriptions === 0) await world.clock.step();
  // A direct client's second turn comes in the same step as its first.
  expect(user.subscriptions).toBe(IS_THROUGH_EDGE ? 1 : 2);
  await world.settle();
  expect(user.subscriptions).toBe(20);
});
