import { END, KeyPrefix, printableKey } from '../../../src/journal/keys.ts';
import { StoppedJournal } from '../../../src/journal/stopped-journal.ts';
import { Audit } from '../../../src/offline/audit.ts';
import type { MemoryDisk } from '../../support/memory-store.ts';
import { Violation } from '../history.ts';
import type { Host } from '../host.ts';

/** However the broker ended, `hoofbeat verify` must find no damage. */
export async function checkStoreIsWhole(disk: MemoryDisk): Promise<void> {
  const journal = await StoppedJournal.open({
    async *pages(from) {
      const entries = disk.between({ from, to: END });
      if (entries.length > 0) yield entries;
    },
    readLog: async (after) => disk.loggedAfter(after),
  });
  const audit = new Audit();
  await audit.verify(journal.records());
  const [damage] = [...journal.damage, ...audit.damage];
  if (damage) throw new Violation('damage', damage);
}

/** For when every message has been consumed, every client has gone and every window of time has passed. */
export async function checkNothingIsLeft(host: Host): Promise<void> {
  const { memory, queues } = host.engine.core;
  for (const queue of [...queues.byName.values()]) queues.delete(queue);
  const { usedBytes } = memory;
  if (usedBytes !== 0) throw new Violation('leftover', `the memory account stands at ${usedBytes} bytes`);
  await host.stop();
  await checkStoreIsWhole(host.disk);
  const keys = [...host.disk.entries.keys(), ...host.disk.logged.keys()];
  const left = keys.filter((key) => !key.startsWith(KeyPrefix.state));
  if (left.length > 0) throw new Violation('leftover', `the store has ${left.slice(0, 5).map(printableKey).join(' ')}`);
}
