import { expect, test } from 'vitest';
import { visit } from '../support/history.ts';
import { KIB, NEWS, numbered } from '../support/world.ts';
import { operate, problem } from './support.ts';

const KEEPING = { destinations: [{ match: '/topic/>', history: { messages: 100 } }] };
const textsOf = ({ items }: { items: { body: string }[] }) => items.map(({ body }) => body.trim());

test('histories are listed by topic, and are not among the queues', async () => {
  const { world, api } = await operate(KEEPING);
  await world.send(NEWS, ['a', 'b']);
  await world.send(NEWS, 'c', { persistent: false });
  await world.send('/user/ann/topic/alerts', 'd');
  const first = await api.get('histories', { limit: 1 });
  expect(first.items).toMatchObject([{ topic: NEWS, messages: 3, inMemory: 1 }]);
  expect(await api.get('histories', { after: first.next })).toMatchObject({
    items: [{ topic: '/user/ann/topic/alerts', messages: 1, inMemory: 0 }],
    next: null,
  });
  expect((await api.get('histories', { search: 'ANN' })).items).toHaveLength(1);
  expect((await api.get('destinations')).items).toEqual([]);
});

test('a history is read in pages, under a wildcard and from a time', async () => {
  const { world, api } = await operate(KEEPING);
  for (const n of numbered(5)) await world.send(`/topic/n.${Number(n) % 2}`, n.padEnd(5 * KIB));
  await world.advance(10);
  await world.send('/topic/n.0', 'late');
  const first = await api.get('history', { destination: '/topic/n.*', limit: 4 });
  const second = await api.get('history', { destination: '/topic/n.*', after: first.next });
  expect([textsOf(first), textsOf(second), second.next]).toEqual([numbered(4), ['4', 'late'], null]);
  expect(textsOf(await api.get('history', { destination: '/topic/n.0', since: world.clock.now() }))).toEqual(['late']);
  await expect(api.get('history', { destination: '/queue/jobs' })).rejects.toMatchObject(
    problem(400, 'bad-destination'),
  );
});

test('a purge empties a history for good, and is a gap to those who had not seen it all', async () => {
  const { world, api } = await operate(KEEPING);
  const { position } = await visit(world);
  await world.send(NEWS, ['a', 'b']);
  const { last } = await visit(world, position);
  await api.delete('history', { destination: NEWS });
  await world.crash();
  expect(await visit(world, position)).toMatchObject({ recovered: 'false', got: [] });
  expect((await visit(world, last)).recovered).toBe('true');
  expect((await api.get('histories')).items).toEqual([]);
});
