import { expect, test, vi } from 'vitest';
import { bodies, type Fields } from '../support/client.ts';
import { encode } from '../support/wire.ts';
import { IS_THROUGH_EDGE, JOBS, KIB, NEWS, type Peer, World } from '../support/world.ts';

type Frame = [command: string, fields?: Fields, body?: string];

const news = (...texts: string[]) => texts.map((text): Frame => ['SEND', { destination: NEWS }, text]);
const inOneRead = (client: Peer, frames: Frame[]) =>
  client.write(Buffer.concat(frames.map(([command, fields = {}, body = '']) => encode(command, fields, body, '1.2'))));

async function crowd(config = {}) {
  const world = await World.open(config);
  const pages: Peer[] = [];
  for (let count = 0; count < 20; count++) pages.push(await world.consumer(NEWS, { ack: 'auto' }));
  return { world, pages, page: pages[0] as Peer, sender: await world.connect() };
}

test.skipIf(IS_THROUGH_EDGE)('sends in a row to a wide topic fan out together, with no frame after them', async () => {
  const { world, pages, sender } = await crowd();
  const fanOutAll = vi.spyOn(world.engine.topics, 'fanOutAll');
  inOneRead(sender, news('a', 'b', 'c', 'd'));
  await world.settle();
  for (const { inbox } of pages) expect(bodies(inbox)).toEqual(['a', 'b', 'c', 'd']);
  expect(fanOutAll.mock.calls.map(([, publications]) => publications.length)).toEqual([3]);
});

test.for<[string, Frame[]]>([
  ['a send to a queue', [['SEND', { destination: JOBS, persistent: false }, 'x']]],
  ['a send to another topic', [['SEND', { destination: '/topic/other' }, 'x']]],
  ['a send with a key', [['SEND', { destination: NEWS, 'idempotency-key': 'k' }, 'x']]],
  ['a numbered send', [['SEND', { destination: NEWS, 'producer-sequence': 'p.1' }, 'x']]],
  [
    'a transaction',
    [
      ['BEGIN', { transaction: 't' }],
      ['SEND', { destination: NEWS, transaction: 't' }, 'x'],
      ['COMMIT', { transaction: 't' }],
    ],
  ],
])('%s keeps its place among them', async ([, between]) => {
  const { world, page, sender } = await crowd();
  await page.subscribe(`${JOBS},/topic/other`);
  inOneRead(sender, [...news('a', 'b', 'c'), ...between, ...news('d', 'e', 'f')]);
  await world.settle();
  expect(bodies(page.inbox).join('')).toBe('abcxdef');
});

test.for<[string, Frame]>([
  ['DISCONNECT', ['DISCONNECT']],
  ['a refusal', ['SEND', { destination: NEWS, priority: 'high' }]],
  ['a frame that cannot be read', ['SEND', { destination: NEWS, 'content-length': 0 }, 'x']],
])('they are all published when %s follows', async ([, last]) => {
  const { world, page, sender } = await crowd();
  inOneRead(sender, [...news('a', 'b', 'c'), last]);
  await sender.closed();
  await world.settle();
  expect(bodies(page.inbox)).toEqual(['a', 'b', 'c']);
});

test('a SUBSCRIBE that follows them gets only what follows it', async () => {
  const { world, sender } = await crowd();
  inOneRead(sender, [...news('a', 'b', 'c'), ['SUBSCRIBE', { destination: NEWS, id: 0 }], ...news('d', 'e', 'f')]);
  await world.settle();
  expect(bodies(sender.inbox)).toEqual(['d', 'e', 'f']);
});

test('each reaches a composite once, passes selectors, and may expire', async () => {
  const { world, sender } = await crowd();
  const both = await world.consumer(`${NEWS},/topic/>`, { ack: 'auto' });
  const sends = [{}, { n: 1 }, { expires: 1 }, { n: 1 }, {}].map(
    (fields, at): Frame => ['SEND', { destination: NEWS, ...fields }, String(at)],
  );
  inOneRead(sender, sends);
  await world.settle();
  const choosy = await world.consumer(NEWS, { ack: 'auto', selector: 'n = 1' });
  inOneRead(sender, sends);
  await world.settle();
  expect([bodies(both.inbox).join(''), bodies(choosy.inbox).join('')]).toEqual(['01340134', '13']);
});

test('a page that is closed as slow in the middle of a commit gets none of the rest', async () => {
  const world = await World.open({ limits: { maxPendingBytes: 8 * KIB } });
  const page = await world.consumer(NEWS, { ack: 'auto' });
  const sender = await world.connect();
  const transaction = await sender.begin();
  const texts = Array.from({ length: 14 }, (_, at) => String(at).padEnd(KIB));
  await sender.sendAll(NEWS, texts, transaction);
  await sender.commit(transaction);
  expect((await page.refusal()).code).toBe('slow-consumer');
  expect(page.inbox).toEqual([]);
});
