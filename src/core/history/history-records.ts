import { encodeNumber, KeyPrefix, RESTORED_SUFFIX } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import { packedPageEntries, readPackedPage } from '../queues/packed-queues.ts';
import type { Inventory, RecordKind } from '../records/record-kind.ts';
import { DERIVED_PLURAL, derivedKind } from '../records/record-kind.ts';
import { POSITIONS_SUFFIX } from './positions.ts';
import type { HistoryLine } from './topic-history.ts';

const NAMES_AT_ONCE = 4096;

// A history's messages are those of a queue, and are checked as such. A salvage drops what is known of positions,
// so every earlier one is then reported as a gap, and the next start sets each history's timers anew.

export const POSITIONS_RECORD = derivedKind(KeyPrefix.state + POSITIONS_SUFFIX);
export const HISTORY_TIMER_RECORDS = derivedKind(KeyPrefix.historyTimers);
export const RESTORED_RECORD = derivedKind(KeyPrefix.state + RESTORED_SUFFIX);

export const HISTORY_NAME_RECORDS: RecordKind = {
  prefix: KeyPrefix.historyNames,
  plural: "names of topics' histories",
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.histories.set(inventory.claimId(key), value.toString());
      return [];
    },
  }),
};

/** Its check takes the histories out of the queues that were found, so it must finish before theirs. */
export const HISTORY_RECORDS: RecordKind = {
  prefix: KeyPrefix.histories,
  plural: DERIVED_PLURAL,
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.claimId(key);
      for (const [name, id, messages] of readPackedPage<HistoryLine>(value)) {
        inventory.histories.set(id, name);
        inventory.queue(id).recordedMessages = messages;
      }
      return [];
    },
    *finish() {
      const lines = [...inventory.histories].flatMap(([id, name]) => checkHistory(inventory, id, name));
      for (let at = 0; at < lines.length; at += NAMES_AT_ONCE) {
        yield lines
          .slice(at, at + NAMES_AT_ONCE)
          .map(([name, id]): Entry => [KeyPrefix.historyNames + encodeNumber(id), Buffer.from(name)]);
      }
      yield* packedPageEntries(KeyPrefix.histories, lines, () => ++inventory.highestId);
    },
  }),
};

/** Reports a history's damage, and gives its line unless it is empty. */
function checkHistory(inventory: Inventory, id: number, topic: string): HistoryLine[] {
  const { counts, damagedMessages, recordedMessages, newestNumber } = inventory.queue(id);
  const name = `the history of ${topic}`;
  const found = counts.messages + damagedMessages;
  inventory.queues.delete(id);
  if (damagedMessages > 0) inventory.damage.push(`${name} has ${damagedMessages} of its ${found} messages damaged`);
  if (recordedMessages !== undefined) inventory.compareCount(name, found, recordedMessages);
  inventory.totals.inHistory += counts.messages;
  return counts.messages > 0 ? [[topic, id, counts.messages, counts.bytes, newestNumber - id, 0]] : [];
}
