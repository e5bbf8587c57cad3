/** A fault that a broker could well have. It is planted by putting `wrong` in place of `right`, in a file of src/. */
export interface Bug {
  name: string;
  file: string;
  right: string;
  wrong: string;
}

export const BUGS: Bug[] = [
  {
    name: 'ack:auto settles a message that was never written',
    file: 'sessions/auto-ack.ts',
    right: 'else this.context.core.redelivery.requeue(entry);',
    wrong: 'else this.context.core.acknowledge(entry);',
  },
  {
    name: 'a receipt goes out before the flush',
    file: 'connections/base-connection.ts',
    right: 'this.owedReceipts++;\n    this.writeOrder.afterFlush(',
    wrong: 'this.owedReceipts++;\n    this.context.writeOrder.inOrder(',
  },
  {
    name: 'a receipt does not wait for the write in flight',
    file: 'journal/journal.ts',
    right: 'this.flushQueue.afterWriteInFlight(task);',
    wrong: 'this.flushQueue.afterOthers(task);',
  },
  {
    name: 'a catch-up starts one message late',
    file: 'core/history/history-reader.ts',
    right: 'Math.max(cursor.next, after + 1)',
    wrong: 'Math.max(cursor.next, after + 1) + 1',
  },
  {
    name: 'a restart hides that it ended the part of a history that was in memory',
    file: 'core/history/history-index.ts',
    right: 'history.lostThrough = Math.max(history.lostThrough, lost);',
    wrong: '',
  },
  {
    name: 'a failed write is taken for a good one',
    file: 'journal/journal.ts',
    right: 'Buffer.concat(parts)]]));',
    wrong: 'Buffer.concat(parts)]])).catch(() => {});',
  },
  {
    name: 'the log is dropped before its checkpoint is saved',
    file: 'journal/checkpoints.ts',
    right: 'await logged;',
    wrong: 'await logged; await store.log?.dropBeforeCut();',
  },
  {
    name: 'a journal file is not flushed',
    file: 'journal/leveldb/journal-files.ts',
    right: 'await file.flush();',
    wrong: '',
  },
  {
    name: "a journal file's name is not flushed",
    file: 'journal/leveldb/journal-files.ts',
    right: 'await folder.flush()',
    wrong: 'await Promise.resolve()',
  },
  {
    name: 'a value file is not flushed',
    file: 'journal/leveldb/value-file.ts',
    right: 'await opened.flush();',
    wrong: '',
  },
  {
    name: "a value file's name is not flushed",
    file: 'journal/leveldb/value-file.ts',
    right: 'await folder.flush();',
    wrong: '',
  },
  {
    name: "the name of LevelDB's new log is not flushed",
    file: 'journal/leveldb/folder-store.ts',
    right: 'await this.folder.flush();',
    wrong: '',
  },
  {
    name: 'a start saves part of a record that is not flushed',
    file: 'journal/leveldb/journal-files.ts',
    right: '(file) => file.flush()',
    wrong: 'async () => {}',
  },
  {
    name: 'a start that was cut short plays a record from its beginning again',
    file: 'journal/recovery.ts',
    right: 'let from = playedBytes;',
    wrong: 'let from = undefined;',
  },
  {
    name: 'a value file is deleted under a read',
    file: 'journal/leveldb/value-files.ts',
    right: 'await Promise.all(this.readers);',
    wrong: '',
  },
  {
    name: 'a read misses the checkpoint that is being saved',
    file: 'journal/checkpoints.ts',
    right: 'this.memtable = memtable.later;',
    wrong: 'this.memtable = this.unsaved = memtable.later;',
  },
  {
    name: 'a dead-letter move takes two writes',
    file: 'core/redelivery/dead-letters.ts',
    right: 'to.add(moved);',
    wrong: 'this.context.journal.afterFlush(() => commit.run(() => to.add(moved)));',
  },
  {
    name: "a COMMIT's acknowledgements are written after its sends",
    file: 'core/commit/publisher.ts',
    right: 'for (const entry of acknowledged) entry.queue.remove(entry);',
    wrong:
      'for (const entry of acknowledged) this.context.journal.afterFlush(() => commit.run(() => entry.queue.remove(entry)));',
  },
  {
    name: 'a consumer gets a message before it is on disk',
    file: 'core/commit/commit.ts',
    right: 'if (needsFlush) this.journal.afterFlush(makeVisible);',
    wrong: 'if (needsFlush) this.journal.inOrder(makeVisible);',
  },
  {
    name: 'a deletion is left out of the log',
    file: 'journal/memtable.ts',
    right: 'return !change.isVolatile;',
    wrong: 'return false;',
  },
  {
    name: 'a slow read misses what changed meanwhile',
    file: 'journal/memtable.ts',
    right: 'memtable = memtable.later',
    wrong: 'memtable = undefined',
  },
  {
    name: 'a message gets one retry too many',
    file: 'policy/outcome.ts',
    right: 'failures <= redelivery.maximumRedeliveries',
    wrong: 'failures <= redelivery.maximumRedeliveries + 1',
  },
  {
    name: 'a lost connection fails all that it had prefetched',
    file: 'sessions/in-flight.ts',
    right: 'index === 0',
    wrong: 'index >= 0',
  },
  {
    name: 'a group does not wait for its oldest message',
    file: 'core/queues/message-groups.ts',
    right: '?.peekFront() === entry.suffix',
    wrong: '!== null',
  },
  {
    name: 'an idempotency key is not stored',
    file: 'core/commit/idempotency.ts',
    right: 'this.commit.put(KeyPrefix.idempotencyKeys, suffix, Buffer.from(String(endsAt)));',
    wrong: "this.commit.add(KeyPrefix.idempotencyKeys, suffix, Buffer.from(String(endsAt)), 'memory');",
  },
  {
    name: "a producer's numbers are not saved with its messages",
    file: 'core/core.ts',
    right: '      producers.save();\n',
    wrong: '',
  },
  {
    name: 'a skipped sequence number is confirmed as a repeat',
    file: 'core/commit/producers.ts',
    right: "? 'skipped' : 'taken'",
    wrong: "? 'taken' : 'taken'",
  },
  {
    name: 'a shared body is never deleted',
    file: 'core/messages/bodies.ts',
    right: 'if (!held.has(suffix)) commit.delete(',
    wrong: 'if (false) commit.delete(',
  },
  {
    name: 'a prepared transaction is not in the write that confirms it',
    file: 'core/prepared/prepared-transactions.ts',
    right: "record, 'log');",
    wrong: "record, 'memory');",
  },
  {
    name: 'a start gives out what a prepared transaction acknowledged',
    file: 'core/prepared/prepared-transactions.ts',
    right: 'entry.queue.takeAsSent(entry);',
    wrong: ';',
  },
  {
    name: 'a prepared message does not hold up its group',
    file: 'core/queues/message-groups.ts',
    right: ' && !this.heldUp?.has(group)',
    wrong: '',
  },
  {
    name: 'a rate limit allows one delivery too many',
    file: 'core/queues/rate-limits.ts',
    right: 'this.used(queue) >= messages',
    wrong: 'this.used(queue) > messages',
  },
  {
    name: 'a start forgets the counts of the rate limits',
    file: 'core/queues/rate-limits.ts',
    right: 'uptime - age, value.readUIntLE(at + NUMBER_BYTES, NUMBER_BYTES)',
    wrong: 'uptime - age - recent.per, 1',
  },
  {
    name: 'maxInFlight allows one message too many',
    file: 'core/queues/queue.ts',
    right: '>= maxInFlight',
    wrong: '> maxInFlight',
  },
  {
    name: 'a schedule key does not end the schedule before it',
    file: 'core/scheduling/keyed-changes.ts',
    right: 'if (stored) this.ended.set(suffix, stored);',
    wrong: '',
  },
  {
    name: 'a deferral spends a retry',
    file: 'core/redelivery/redelivery.ts',
    right: "kind === 'failed' || kind === 'rejected'",
    wrong: "kind === 'failed' || kind === 'rejected' || kind === 'deferred'",
  },
  {
    name: 'a failure is not in the write that confirms its NACK',
    file: 'core/redelivery/failures.ts',
    right: "isDurable ? 'log' : 'memory'",
    wrong: "'memory'",
  },
  {
    name: 'a scheduled message spends its life waiting to be due',
    file: 'core/scheduling/schedules.ts',
    right: 'expires + (dueAt - sentAt)',
    wrong: 'expires',
  },
  {
    name: "a lost edge spends its clients' retries",
    file: 'cluster/remote-connection.ts',
    right: "super.end('by-broker');",
    wrong: "super.end('lost');",
  },
  {
    name: 'an ack:auto message is settled though its edge never wrote it',
    file: 'cluster/edge-output.ts',
    right: "this.report(frame, 'queued');",
    wrong: "this.report(frame, 'written');",
  },
  {
    name: 'an edge is sent a message once for each of its names that match',
    file: 'cluster/relay.ts',
    right: 'if (publication.number === this.lastNumber) return;',
    wrong: 'publication = { ...publication, number: this.lastNumber + 1 };',
  },
];
