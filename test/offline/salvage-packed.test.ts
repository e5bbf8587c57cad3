import { expect, test } from 'vitest';
import { withChecksum } from '../../src/journal/checksum.ts';
import { END } from '../../src/journal/keys.ts';
import { StoppedJournal } from '../../src/journal/stopped-journal.ts';
import type { Entry } from '../../src/journal/store.ts';
import { Audit } from '../../src/offline/audit.ts';
import { decide, INVOICES, listed, prepareJob } from '../sessions/two-phase-support.ts';
import * as page from '../support/history.ts';
import { durable, overQuota, visit, worldWithQuota } from '../support/quotas.ts';
import { DLQ, JOBS, KIB, LITTLE_MEMORY, NEWS, numbered, refused, World } from '../support/world.ts';

/** Starts again on a store in which all counts, timers and indexes are made anew. */
async function salvage(world: World) {
  const { disk } = world;
  const journal = await StoppedJournal.open({
    async *pages(from) {
      const entries = disk.between({ from, to: END });
      if (entries.length > 0) yield entries;
    },
    readLog: (after) => disk.loggedAfter(after),
  });
  const audit = new Audit();
  const mended: Entry[] = [];
  for await (const entries of audit.salvage(journal.records())) {
    for (const [key, value] of entries) mended.push([key, withChecksum(key, value)]);
  }
  expect([...journal.damage, ...audit.damage]).toEqual([]);
  disk.entries.clear();
  disk.logged.clear();
  disk.apply([...mended, ...journal.freshState(audit.highestId)]);
  await world.crash();
}

test('a salvage keeps packed queues, scheduled counts, and what counts towards quotas', async () => {
  const config = { ...LITTLE_MEMORY, destinations: [{ match: JOBS, maxMessages: 1 }] };
  const world = await worldWithQuota({ schedules: 1, storedBytes: 25 * KIB }, config);
  const ann = await visit(world);
  await ann.send(JOBS, 'later', { AMQ_SCHEDULED_DELAY: 60_000 });
  await ann.subscribe(NEWS, durable('a'));
  await world.send(NEWS, 'x'.repeat(10 * KIB));
  await ann.nack(await ann.receive(), { requeue: false });
  await ann.disconnect();
  for (const n of numbered(100)) await world.send(`/queue/crowd.${n}`, n);
  await world.advance(2000);
  expect(world.core.queues.packed.has(JOBS)).toBe(true);

  await salvage(world);
  expect((await world.waiting('/queue/crowd.*')).sort()).toEqual(numbered(100).sort());
  await expect(world.send(JOBS, 'now')).rejects.toMatchObject(refused('destination-full'));
  const another = (await visit(world)).send(NEWS, '', { AMQ_SCHEDULED_DELAY: 1 });
  await expect(another).rejects.toMatchObject(overQuota('schedules'));
  expect(await world.waiting(DLQ)).toHaveLength(1);
  await world.send(NEWS, numbered(2, 10 * KIB));
  expect(await world.waiting(DLQ)).toEqual([]);
});

test('a salvage keeps histories and their limits, and reports every earlier position as a gap', async () => {
  const world = await World.with({ history: { messages: 2, maxAge: 60_000 } });
  const { position } = await page.visit(world);
  for (const n of numbered(40)) await world.send(`/topic/t.${n}`, n, { expiration: 3_600_000 });
  await world.send(NEWS, ['a', 'b'.repeat(10 * KIB)], { priority: 1 });

  await salvage(world);
  expect(await page.visit(world, position, '/topic/t.*')).toMatchObject({ recovered: 'false', got: numbered(40) });
  await world.send(NEWS, 'c');
  expect((await page.visit(world, position)).got).toEqual(['b'.repeat(10 * KIB), 'c']);
  await world.advance(62_000);
  expect(world.core.history.totals.messages).toBe(0);
});

test('a salvage keeps a prepared transaction, with the job that it holds and the room that it has reserved', async () => {
  const world = await World.open({ destinations: [{ match: INVOICES, maxMessages: 1 }] });
  await world.send(JOBS, 'order');
  await prepareJob(world, 'x1');
  await listed(world);

  await salvage(world);
  expect([await listed(world), await world.waiting(JOBS)]).toEqual([['x1'], []]);
  await expect(world.send(INVOICES, 'other')).rejects.toMatchObject(refused('destination-full'));
  await decide(world, 'commit', 'x1');
  expect([await world.waiting(INVOICES), await world.waiting(JOBS)]).toEqual([['for order'], []]);
});
