import { Message } from '../../../src/core/messages/message.ts';
import { END, encodeNumber, KeyPrefix, printableKey } from '../../../src/journal/keys.ts';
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
  const records = new Map<string, Buffer | undefined>();
  for await (const page of journal.records()) for (const [key, value] of page) records.set(key, value);
  checkFailuresAreStored(records);
}

/** A stored message has a record of each of its last ten failures. */
function checkFailuresAreStored(records: Map<string, Buffer | undefined>): void {
  for (const [key, value] of records) {
    const message = value && key[0] === KeyPrefix.messagesOf(0)[0] ? new Message(value) : undefined;
    // A temporary queue ends with a restart, whatever its messages asked for.
    if (!message?.isPersistent || message.header('destination')?.startsWith('/temp-')) continue;
    const { id = 0, slots = [] } = message.failureLog ?? {};
    const isStored = (slot: number) => records.has(KeyPrefix.failures + encodeNumber(id) + String.fromCharCode(slot));
    if (slots.length < Math.min(message.failures, 10) || !slots.every(isStored))
      throw new Violation('lost', `${message.id} has lost some of its failures`);
  }
}

/** For when every message has been consumed, every client has gone and every window of time has passed. */
export async function checkNothingIsLeft(host: Host): Promise<void> {
  const { memory, queues } = host.engine.core;
  for (const queue of [...queues.byName.values()]) queues.delete(queue);
  const { usedBytes } = memory;
  if (usedBytes !== 0) throw new Violation('leftover', `the memory account stands at ${usedBytes} bytes`);
  host.edges.checkNothingIsLeft();
  await host.stop();
  await checkStoreIsWhole(host.disk);
  const keys = [...host.disk.entries.keys(), ...host.disk.logged.keys()];
  const left = keys.filter((key) => !key.startsWith(KeyPrefix.state));
  if (left.length > 0) throw new Violation('leftover', `the store has ${left.slice(0, 5).map(printableKey).join(' ')}`);
}
