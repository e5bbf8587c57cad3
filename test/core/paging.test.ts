import { expect, test } from 'vitest';
import { readPages } from '../../src/core/queues/paging.ts';
import { JOBS, World } from '../support/world.ts';

const TWO = { count: 2, bytes: 1 << 20 };

/** A queue that holds a and b at priority 9, and c, d and e at priority 4. */
async function filled() {
  const world = await World.open();
  await world.send(JOBS, ['c', 'd', 'e']);
  await world.send(JOBS, ['a', 'b'], { priority: 9 });
  const queue = world.core.queues.find(JOBS);
  /** Gives the next page that has entries, or nothing at the end. */
  const reader = (options = {}) => {
    const pages = readPages(queue, TWO, options);
    return async () => {
      for (;;) {
        const reading = pages.next();
        await world.advance(0);
        const page = (await reading).value?.();
        if (page?.entries.length !== 0) return page;
      }
    };
  };
  const rest = async (next) => {
    const entries = [];
    for (let page = await next(); page; page = await next()) entries.push(...page.entries);
    return entries;
  };
  return { world, reader, rest };
}

const textOf = (entries) => entries.map(({ message }) => message.payload.body.toString()).join('');

test.each([
  [false, 'cdey'],
  [true, 'cde'],
])('with a number to stop before (%s), a reader that has begun goes on to read %s', async (isBounded, expected) => {
  const { world, reader, rest } = await filled();
  const next = reader({ before: isBounded ? world.core.journal.nextId() : undefined });
  expect(textOf((await next()).entries)).toBe('ab');
  await world.send(JOBS, 'y');
  expect(textOf(await rest(next))).toBe(expected);
});

test("reading starts at an entry's position or a page's next, within the chosen priority", async () => {
  const { reader, rest } = await filled();
  const [, b, , d] = await rest(reader());
  const read = async (options) => textOf(await rest(reader(options)));
  expect(await read({ from: b.position })).toBe('bcde');
  expect(await read({ from: d.position, before: 2 ** 40 })).toBe('de');
  expect(await read({ from: (await reader()()).next })).toBe('cde');
  expect(await read({ from: b.position, priority: 9 })).toBe('b');
  expect(await read({ from: b.position, priority: 4 })).toBe('cde');
  expect(await read({ positions: [d.position, b.position, d.position] })).toBe('bd');
});

test('firstLimit is for the first page alone', async () => {
  const { reader } = await filled();
  const next = reader({ firstLimit: { count: 1, bytes: 1 } });
  expect([textOf((await next()).entries), textOf((await next()).entries)]).toEqual(['a', 'bc']);
});
