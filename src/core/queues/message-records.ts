import { decodeNumber, KeyPrefix, PREFIX_BYTES } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import { holderEntry } from '../messages/bodies.ts';
import { Message } from '../messages/message.ts';
import type { Inventory, RecordKind } from '../records/record-kind.ts';
import { timerEntry } from '../scheduling/timers.ts';
import { recountDeadLetter } from './usage.ts';

// A message's key is this letter, its queue's id, a byte for its priority, and its number.
const LETTER = KeyPrefix.messagesOf(0).charAt(0);
const NUMBER_AT = PREFIX_BYTES + 1;

/** The messages that queue.ts writes. A salvage keeps the persistent ones, with all that `Queue` writes beside them. */
export const MESSAGE_RECORDS: RecordKind = {
  prefix: LETTER,
  plural: 'messages',
  startCheck: (inventory) => ({
    read: (key, value) => readMessage(inventory, key, new Message(value)),
    readDamaged: (key) => void inventory.queue(decodeNumber(key, LETTER.length)).damagedMessages++,
  }),
};

function readMessage(inventory: Inventory, key: string, message: Message): Entry[] {
  if (!message.isPersistent) return [];
  const { bodyId, expires, retryAt, failureLog } = message;
  const queue = inventory.queue(inventory.claimId(key, LETTER.length));
  const number = inventory.claimId(key, NUMBER_AT);
  if (bodyId > 0 && !inventory.isBodyUsed.has(bodyId)) {
    queue.damagedMessages++;
    return [];
  }
  queue.counts.count(message, 1);
  queue.newestNumber = Math.max(queue.newestNumber, number);
  if (!queue.priorities.includes(message.priority)) queue.priorities.push(message.priority);
  const entries: Entry[] = [[key, message.record]];
  if (bodyId > 0) inventory.isBodyUsed.set(bodyId, true);
  if (failureLog) inventory.failureLogs.add(failureLog.id);
  if (message.sharesBody) entries.push(holderEntry(message, number));
  if (message.isInUsersQuota) entries.push(recountDeadLetter(inventory, key, message));
  if (expires > 0) entries.push(timerEntry(expires, 'expiry', key));
  if (retryAt > 0) entries.push(timerEntry(retryAt, 'retry', key));
  return entries;
}
