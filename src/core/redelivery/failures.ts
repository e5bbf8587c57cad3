import { encodeNumber, KeyPrefix, NUMBER_BYTES } from '../../journal/keys.ts';
import type { Failure } from '../../policy/outcome.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import { FailureLog, MOST_FAILURES } from '../messages/failure-log.ts';
import type { Message } from '../messages/message.ts';
import type { RecordKind } from '../records/record-kind.ts';

export const MOST_CAUSE_BYTES = 500;
/** For each of a NACK's `reason` and its body. */
export const MOST_REPORT_BYTES = 4096;

// A record is these fields, and then the cause, the reason and the body.
const AT = { time: 0, attempt: 6, causeBytes: 12, reasonBytes: 14, texts: 16 } as const;

/** One failure of a message, as it is remembered. */
export interface PastFailure {
  at: number;
  /** The `JMSXDeliveryCount` of the delivery that failed. */
  attempt: number;
  cause: string;
  /** These two are from a NACK, and are otherwise empty. */
  reason: string;
  body: string;
}

/** Each message's last ten failures. They are on disk, and only operators read them. */
export class Failures {
  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly clock: Clock,
  ) {}

  /** Stores a failure in the open commit. Gives the log that the message must have from then on. */
  add(message: Message, { cause, report }: Failure, isDurable: boolean): FailureLog {
    const log = message.failureLog ?? FailureLog.empty(this.journal.nextId());
    // A NACK is never refused, so on a full disk it must not write much.
    const { reason = '', body = '' } = (!this.journal.disk.isTooFullToMove && report) || {};
    const value = encode({ at: this.clock.now(), attempt: message.failures + 1, cause, reason, body });
    const suffix = suffixOf(log, log.nextSlot);
    if (log.count < MOST_FAILURES) this.commit.add(KeyPrefix.failures, suffix, value, isDurable ? 'log' : 'memory');
    else this.commit.put(KeyPrefix.failures, suffix, value);
    return log.withNext(value.length);
  }

  makeDurable(log: FailureLog): void {
    for (const slot of log.slots) this.commit.makeDurable(KeyPrefix.failures, suffixOf(log, slot));
  }

  delete(log: FailureLog): void {
    for (const slot of log.slots) this.commit.delete(KeyPrefix.failures, suffixOf(log, slot), log.bytesIn(slot));
  }

  /** The oldest first. */
  async read({ failureLog: log }: Message): Promise<PastFailure[]> {
    const keys = log?.slots.map((slot) => [KeyPrefix.failures, suffixOf(log, slot)] as const) ?? [];
    const find = await this.journal.reader.lookUp(keys);
    const failures = keys.flatMap((key) => find(...key) ?? []).map(decode);
    // It may have failed again meanwhile, and the oldest slot then has the newest.
    return failures.sort((one, other) => one.at - other.at);
  }
}

/** The start of a text that fits in so many bytes of UTF-8. */
export function shortened(text: string, mostBytes: number): string {
  if (text.length * 3 <= mostBytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(mostBytes)).read);
}

function suffixOf({ id }: FailureLog, slot: number): string {
  return encodeNumber(id) + String.fromCharCode(slot);
}

function encode({ at, attempt, cause, reason, body }: PastFailure): Buffer {
  const shortCause = shortened(cause, MOST_CAUSE_BYTES);
  const texts = shortCause + reason + body;
  const value = Buffer.allocUnsafe(AT.texts + Buffer.byteLength(texts));
  value.writeUIntLE(at, AT.time, NUMBER_BYTES);
  value.writeUIntLE(attempt, AT.attempt, NUMBER_BYTES);
  value.writeUInt16LE(Buffer.byteLength(shortCause), AT.causeBytes);
  value.writeUInt16LE(Buffer.byteLength(reason), AT.reasonBytes);
  value.write(texts, AT.texts);
  return value;
}

function decode(value: Buffer): PastFailure {
  const reasonAt = AT.texts + value.readUInt16LE(AT.causeBytes);
  const bodyAt = reasonAt + value.readUInt16LE(AT.reasonBytes);
  return {
    at: value.readUIntLE(AT.time, NUMBER_BYTES),
    attempt: value.readUIntLE(AT.attempt, NUMBER_BYTES),
    cause: value.toString(undefined, AT.texts, reasonAt),
    reason: value.toString(undefined, reasonAt, bodyAt),
    body: value.toString(undefined, bodyAt),
  };
}

/** A salvage keeps the failures of the messages that it keeps. */
export const FAILURE_RECORDS: RecordKind = {
  prefix: KeyPrefix.failures,
  plural: 'remembered failures',
  startCheck: (inventory) => ({
    read: (key, value) => (inventory.failureLogs.has(inventory.claimId(key)) ? [[key, value]] : []),
  }),
};
