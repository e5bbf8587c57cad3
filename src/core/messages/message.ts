import { Buffer, isUtf8 } from 'node:buffer';
import { detached, type Headers, NO_BYTES } from '../../frames/frame.ts';
import { type Head, headBytes, writeHead } from '../../frames/head.ts';
import { headerLine, readHeaders, unescaped, withChanges } from '../../frames/headers.ts';
import { Payload } from '../../frames/payload.ts';
import { LARGEST_NUMBER, NUMBER_BYTES } from '../../journal/keys.ts';
import { NO_SLAB, Slab, Slabs } from '../../runtime/slabs.ts';
import { FAILURE_LOG_BYTES, FailureLog } from './failure-log.ts';

// A record is these fields, the origin, the header lines as STOMP 1.2 sends them, and then the body if it is small.
// A message that has failed has its failure log just before the origin, and `originBytes` covers both.
const AT = {
  flags: 0,
  priority: 1,
  failedInBatch: 2,
  failures: 3,
  headBytes: 7,
  bodyBytes: 11,
  originBytes: 15,
} as const;
const TIME_AT = { expires: 17, retryAt: 23 } as const;
// The byte of the priority has the count of refused commits in its upper half.
const HALF_BYTE = 15;
const BODY_ID_AT = 29;
const FIXED_BYTES = 35;
const FLAG = {
  persistent: 1,
  text: 2,
  grouped: 4,
  redelivered: 8,
  sharedBody: 16,
  inUsersQuota: 32,
  failureLog: 64,
} as const;

export const MOST_INLINE_BYTES = 4096;
const OBJECT_BYTES = 256;
// The objects of a message in a queue: itself, its entry, its payload and their buffers.
const HELD_OBJECTS_BYTES = 400;

// Many selectors in a row ask one message for the same few headers.
const MOST_REMEMBERED = 16;
// The headers that were looked up in the message that was asked last.
let asked: { of?: Message; names: string[]; values: (string | undefined)[]; all?: Headers } = { names: [], values: [] };

/** Where the records of messages lie. */
export const RECORD_SLABS = new Slabs();

export interface Content {
  body: Buffer;
  priority: number;
  expires: number;
  isPersistent: boolean;
  isGrouped: boolean;
}

/** A message, in the one form in which it is held, stored and sent. Once in a queue it never changes. */
export class Message {
  readonly expires: number;
  /** Epoch time at which its wait for a retry ends, or 0 if it is not waiting. */
  readonly retryAt: number;
  readonly bodyBytes: number;
  readonly priority: number;
  /** Where a large body is stored, or 0. */
  bodyId: number;
  private flags: number;
  private readonly headAt: number;
  readonly headBytes: number;
  private text: string | undefined = undefined;
  private encoded: Payload | undefined = undefined;

  /** `largeBody` is the body that is stored apart from the record, while it is in memory. */
  constructor(
    readonly record: Buffer,
    readonly largeBody: Buffer | undefined = undefined,
    readonly slab: Slab = NO_SLAB,
  ) {
    if (record.length < FIXED_BYTES) throw new RangeError('The record is too short to be a message.');
    // These are read once, since by the time of its ACK the record has left the processor's cache.
    this.flags = record[AT.flags] as number;
    this.priority = (record[AT.priority] as number) & HALF_BYTE;
    this.expires = uint48At(record, TIME_AT.expires);
    this.retryAt = uint48At(record, TIME_AT.retryAt);
    this.bodyId = uint48At(record, BODY_ID_AT);
    this.bodyBytes = uint32At(record, AT.bodyBytes);
    this.headAt = FIXED_BYTES + uint16At(record, AT.originBytes);
    this.headBytes = uint32At(record, AT.headBytes);
  }

  /** `head` is STOMP 1.2 header lines and the blank line. */
  static of(head: Head, { body, priority, expires, isPersistent, isGrouped }: Content): Message {
    const isText = isUtf8(body);
    const isSmall = body.length <= MOST_INLINE_BYTES;
    const record = newRecord('', head, isSmall ? body : NO_BYTES);
    record[AT.flags] = (isPersistent ? FLAG.persistent : 0) | (isText ? FLAG.text : 0) | (isGrouped ? FLAG.grouped : 0);
    record[AT.priority] = priority;
    record.writeUInt32LE(body.length, AT.bodyBytes);
    if (expires > 0) writeTime(record, TIME_AT.expires, expires);
    return new Message(record, isSmall ? undefined : detached(body), RECORD_SLABS.latest);
  }

  /** For a record that was read from the store, and may lie in a much larger buffer. */
  static read(stored: Buffer): Message {
    return new Message(RECORD_SLABS.copy(stored), undefined, RECORD_SLABS.latest);
  }

  get isPersistent(): boolean {
    return this.has(FLAG.persistent);
  }

  get isGrouped(): boolean {
    return this.has(FLAG.grouped);
  }

  get isRedelivered(): boolean {
    return this.has(FLAG.redelivered);
  }

  /** How many commits in a row that acknowledged it were refused for a reason that may pass. */
  get refusedCommits(): number {
    return (this.record[AT.priority] as number) >> 4;
  }

  get failures(): number {
    return uint32At(this.record, AT.failures);
  }

  get batchFailures(): number {
    return this.record[AT.failedInBatch] as number;
  }

  /** The name of the queue that a dead letter came from, or ''. */
  get origin(): string {
    return this.record.toString(undefined, this.originAt, this.headAt);
  }

  get failureLog(): FailureLog | undefined {
    return this.has(FLAG.failureLog) ? new FailureLog(this.record.subarray(FIXED_BYTES, this.originAt)) : undefined;
  }

  get id(): string {
    return this.header('message-id') as string;
  }

  get sharesBody(): boolean {
    return this.has(FLAG.sharedBody);
  }

  /** Whether the body must be read from the store before `payload` is whole. */
  get lacksBody(): boolean {
    return this.largeBody === undefined && this.record.length < this.headAt + this.size;
  }

  /** It is a dead letter that counts towards the `storedBytes` of the user whose subscription it came from. */
  get isInUsersQuota(): boolean {
    return this.has(FLAG.inUsersQuota);
  }

  /** Headers and body. */
  get size(): number {
    return this.headBytes + this.bodyBytes;
  }

  /** What it counts as in a queue and in a quota: its size, and its failures. */
  get storedBytes(): number {
    return this.size + (this.failureLog?.bytes ?? 0);
  }

  get memoryBytes(): number {
    return OBJECT_BYTES + this.record.length + (this.largeBody?.length ?? 0);
  }

  /** What it takes besides its slab. Its headers may be there as text too. */
  get ownBytes(): number {
    return HELD_OBJECTS_BYTES + this.headBytes + (this.largeBody?.length ?? 0);
  }

  get payload(): Payload {
    this.encoded ??= new Payload(
      this.record.subarray(this.headAt),
      this.headBytes,
      this.largeBody ?? NO_BYTES,
      this.has(FLAG.text),
      this.slab,
    );
    return this.encoded;
  }

  hasExpired(now: () => number): boolean {
    const { expires } = this;
    return expires > 0 && expires <= now();
  }

  header(name: string): string | undefined {
    if (asked.of !== this) asked = { of: this, names: [], values: [] };
    const at = asked.all ? -1 : asked.names.indexOf(name);
    if (at >= 0) return asked.values[at];
    const value = this.findHeader(name);
    if (asked.names.length < MOST_REMEMBERED) asked.values[asked.names.push(name) - 1] = value;
    return value;
  }

  headers(): Headers {
    return readHeaders(this.head, '1.2');
  }

  /** Only for a message that is not yet in a queue. */
  storeBodyAs(bodyId: number, isShared: boolean): void {
    this.record.writeUIntLE(bodyId, BODY_ID_AT, NUMBER_BYTES);
    this.bodyId = bodyId;
    if (isShared) this.addFlag(FLAG.sharedBody);
  }

  /** Only for a message that is not yet in a queue. */
  countInUsersQuota(): void {
    this.addFlag(FLAG.inUsersQuota);
  }

  withBody(largeBody: Buffer | undefined): Message {
    return largeBody === this.largeBody ? this : new Message(this.record, largeBody, this.slab);
  }

  /** The message as a queue would order it with this priority. Its headers stay as they are. */
  withPriority(priority: number): Message {
    if (priority === this.priority) return this;
    const record = RECORD_SLABS.copy(this.record);
    record[AT.priority] = priority;
    return new Message(record, this.largeBody, RECORD_SLABS.latest);
  }

  /** The message in a buffer of its own, and without a body that is stored apart. */
  alone(): Message {
    const record = detached(this.record);
    return new Message(record, undefined, new Slab(record.buffer.byteLength));
  }

  /** The message with its small body taken out of the record, so that many queues can share `body`. */
  withBodyApart(body: Buffer): Message {
    return new Message(
      RECORD_SLABS.copy(this.record.subarray(0, this.headAt + this.headBytes)),
      body,
      RECORD_SLABS.latest,
    );
  }

  /** The message as it returns to its queue. */
  redelivered(failures: number, batchFailures: number, retryAt: number, refusedCommits = this.refusedCommits): Message {
    const record = RECORD_SLABS.copy(this.record);
    record[AT.priority] = this.priority | (Math.min(refusedCommits, HALF_BYTE) << 4);
    record[AT.flags] = this.flags | FLAG.redelivered;
    record[AT.failedInBatch] = Math.min(batchFailures, 255);
    record.writeUInt32LE(Math.min(failures, 2 ** 32 - 1), AT.failures);
    writeTime(record, TIME_AT.retryAt, retryAt);
    return new Message(record, this.largeBody, RECORD_SLABS.latest);
  }

  withFailureLog({ encoded }: FailureLog): Message {
    const rest = this.record.subarray(this.originAt);
    const record = RECORD_SLABS.allocate(FIXED_BYTES + FAILURE_LOG_BYTES + rest.length);
    this.record.copy(record, 0, 0, FIXED_BYTES);
    record.set(encoded, FIXED_BYTES);
    record.set(rest, FIXED_BYTES + FAILURE_LOG_BYTES);
    record[AT.flags] = this.flags | FLAG.failureLog;
    record.writeUInt16LE(FAILURE_LOG_BYTES + this.headAt - this.originAt, AT.originBytes);
    return new Message(record, this.largeBody, RECORD_SLABS.latest);
  }

  /** The message for another queue, with no attempts or failure log yet. A change with no value removes that header. */
  restarted(changes: Record<string, string | undefined>, origin = this.origin): Message {
    const smallBody = this.record.subarray(this.headAt + this.headBytes);
    const record = newRecord(origin, withChanges(this.head, changes), smallBody);
    const persistent = changes.persistent ? FLAG.persistent : 0;
    record[AT.flags] = (this.flags & ~(FLAG.redelivered | FLAG.inUsersQuota | FLAG.failureLog)) | persistent;
    record[AT.priority] = this.priority;
    record.writeUInt32LE(this.bodyBytes, AT.bodyBytes);
    record.writeUIntLE(this.bodyId, BODY_ID_AT, NUMBER_BYTES);
    writeTime(record, TIME_AT.expires, Number(changes.expires ?? this.expires));
    return new Message(record, this.largeBody, RECORD_SLABS.latest);
  }

  private get originAt(): number {
    return this.has(FLAG.failureLog) ? FIXED_BYTES + FAILURE_LOG_BYTES : FIXED_BYTES;
  }

  private get head(): string {
    this.text ??= this.record.toString(undefined, this.headAt, this.headAt + this.headBytes);
    return this.text;
  }

  private findHeader(name: string): string | undefined {
    if (name === 'JMSXDeliveryCount') return String(this.failures + 1);
    if (name === 'redelivered') return this.isRedelivered ? 'true' : undefined;
    // To search the head for each of thousands of names would take far longer than to read it once.
    if (asked.names.length === MOST_REMEMBERED) {
      asked.all ??= this.headers();
      return asked.all.get(name);
    }
    const { head } = this;
    const start = headerLine(name, '', '1.2').slice(0, -1);
    const line = head.startsWith(start) ? 0 : head.indexOf(`\n${start}`) + 1 || -1;
    return line < 0 ? undefined : unescaped(head.slice(line + start.length, head.indexOf('\n', line)), '1.2');
  }

  private addFlag(flag: number): void {
    this.flags |= flag;
    this.record[AT.flags] = this.flags;
  }

  private has(flag: number): boolean {
    return (this.flags & flag) !== 0;
  }
}

function newRecord(origin: string, head: Head, body: Buffer): Buffer {
  const originBytes = origin === '' ? 0 : Buffer.byteLength(origin);
  const bytes = headBytes(head);
  const record = RECORD_SLABS.allocate(FIXED_BYTES + originBytes + bytes + body.length);
  for (let at = 0; at < FIXED_BYTES; at++) record[at] = 0;
  if (originBytes > 0) record.writeUInt16LE(originBytes, AT.originBytes);
  record.writeUInt32LE(bytes, AT.headBytes);
  record.set(body, writeHead(head, record, writeHead(origin, record, FIXED_BYTES)));
  return record;
}

// V8 looks up each of a Buffer's methods anew at every call, which costs more than these do.

function uint16At(record: Buffer, at: number): number {
  return (record[at] as number) | ((record[at + 1] as number) << 8);
}

function uint32At(record: Buffer, at: number): number {
  return uint16At(record, at) + 2 ** 16 * uint16At(record, at + 2);
}

function uint48At(record: Buffer, at: number): number {
  return uint32At(record, at) + 2 ** 32 * uint16At(record, at + 4);
}

function writeTime(record: Buffer, at: number, time: number): void {
  record.writeUIntLE(Math.min(time, LARGEST_NUMBER), at, NUMBER_BYTES);
}
