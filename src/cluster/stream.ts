import type { Duplex } from 'node:stream';
import type { Flushable, Output } from '../connections/output.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Backlog } from './backlog.ts';
import { BOTH_WAYS, NO_CHANNEL, STREAM_VERSION } from './record-kinds.ts';
import { BadRecord, RecordReader, RecordWriter, type StreamRecord } from './records.ts';

// The largest frame that any config allows is 1 GiB, and escaping may lengthen its headers.
const MOST_RECORD_BYTES = { beforeHello: 1024, after: 1.5 * 1024 ** 3 };
// Records are usually written at the end of the event loop's turn. This much is written at once, so that both ends work.
const EARLY_WRITE_BYTES = 64 * 1024;
// A stream that keeps up has about this much on its way. That is part of the fixed cost of a link, and is not charged.
const FREE_BACKLOG_BYTES = 1024 * 1024;
const LEAST_BACKLOG_LIMIT_BYTES = 4 * 1024 * 1024;
const BEATS_IN_SILENCE = 4;
const LINGER_MS = 5000;

export interface StreamOptions {
  readonly socket: Duplex;
  readonly clock: Clock;
  /** The leader's writes nothing once another broker may have taken over. */
  readonly output: Pick<Output, 'schedule' | 'isAllowed'>;
  /** The stream is cut after this much silence. With none, it lasts as long as its socket. */
  readonly silenceMs: number | undefined;
  readonly backlog: Backlog;
  /** The stream is cut when more than this waits to be written. */
  mostBacklogBytes(): number;
  /** May throw a BadRecord. */
  receive(record: StreamRecord): void;
  /** No record follows at once. It too may throw a BadRecord. */
  endOfRecords?(): void;
}

/** One end of the ordered stream of records between an edge and the leader. */
export class Stream implements Flushable {
  /** From then on nothing is received, and what is written is dropped. */
  hasEnded = false;
  /** Resolves with the reason, never in the middle of the caller's work. */
  readonly ended: Promise<Error>;
  /** While this much waits to be written, there is no room for what can wait. */
  congestedBytes = 512 * 1024;
  private resolveEnded!: (reason: Error) => void;
  private readonly writer = new RecordWriter();
  private readonly reader = new RecordReader(MOST_RECORD_BYTES.beforeHello);
  private readonly waitingForRoom = new Set<{ drained(): void }>();
  private hasHello = false;
  private isScheduled = false;
  private isYielding = false;
  private silentBeats = 0;
  private alarm: Alarm | undefined = undefined;

  constructor(private readonly options: StreamOptions) {
    const { socket, silenceMs } = options;
    this.ended = new Promise((resolve) => {
      this.resolveEnded = resolve;
    });
    socket
      .on('data', (chunk: Buffer) => this.read(chunk))
      .on('error', (error) => this.lose(error))
      .on('end', () => this.lose())
      .on('close', () => this.lose())
      .resume();
    if (socket.destroyed) this.lose();
    else if (silenceMs !== undefined) this.beat(silenceMs);
    this.write(BOTH_WAYS.hello).count(STREAM_VERSION);
  }

  private get backlogBytes(): number {
    return this.writer.size + this.options.socket.writableLength;
  }

  /** Whether what can wait should be written now. If not, `waiter` is told when to ask again. */
  hasRoomFor(waiter: { drained(): void }): boolean {
    if (this.hasEnded) return false;
    if (this.backlogBytes < this.congestedBytes) return true;
    this.waitingForRoom.add(waiter);
    return false;
  }

  forget(waiter: { drained(): void }): void {
    this.waitingForRoom.delete(waiter);
  }

  /** Begins a record. Its fields must be written at once. */
  write(kind: number, channel = NO_CHANNEL): RecordWriter {
    const { writer, options } = this;
    if (writer.size >= EARLY_WRITE_BYTES) this.writeNow();
    if (!this.isScheduled) {
      this.isScheduled = true;
      options.output.schedule(this);
    }
    return writer.begin(kind, channel);
  }

  /** As `write`, but it adds to the last record if that is of the same kind and channel. */
  append(kind: number, channel: number): RecordWriter {
    return this.writer.mayContinue(kind, channel) ? this.writer : this.write(kind, channel);
  }

  flush(): void {
    this.isScheduled = false;
    this.writeNow();
  }

  /** Leaves the records after this one for the next turn of the event loop. */
  yieldTurn(): void {
    const { socket, clock } = this.options;
    if (this.isYielding) return;
    this.isYielding = true;
    socket.pause();
    clock.nextTurn(() => {
      this.isYielding = false;
      socket.resume();
      this.receiveAll();
    });
  }

  /** Ends it after what has been written, if that may still be sent. */
  close(reason: Error): void {
    const { socket, clock } = this.options;
    this.writeNow();
    if (this.hasEnded) return;
    this.end(reason);
    // To close at once could reset the connection, and cost the other end its last records.
    socket.end();
    this.alarm = clock.after(LINGER_MS, () => socket.destroy());
  }

  cut(reason: Error): void {
    this.end(reason);
    this.options.socket.destroy();
  }

  private end(reason: Error): void {
    this.hasEnded = true;
    this.alarm?.cancel();
    this.writer.take();
    this.options.backlog.clear();
    this.waitingForRoom.clear();
    this.resolveEnded(reason);
  }

  /** What came before the socket ended still takes effect. */
  private lose(error?: Error): void {
    do {
      this.isYielding = false;
      this.receiveAll();
    } while (this.isYielding);
    // A socket that a signal has destroyed gives the signal's reason only as the cause.
    const reason = error?.cause instanceof Error ? error.cause : error;
    this.cut(new Error(reason ? `The link broke: ${reason.message}` : 'The other end closed the link.'));
  }

  private writeNow(): void {
    const { socket, output, backlog, mostBacklogBytes } = this.options;
    if (this.hasEnded) {
      this.writer.take();
      return;
    }
    if (this.backlogBytes > mostBacklogBytes()) {
      this.cut(new Error(`The other end is too slow: more than ${mostBacklogBytes()} bytes wait for it.`));
      return;
    }
    if (this.writer.size === 0 || !output.isAllowed()) return;
    const isCharged = this.backlogBytes > FREE_BACKLOG_BYTES;
    const pieces = this.writer.take();
    if (isCharged) backlog.add(pieces);
    socket.cork();
    for (const piece of pieces.slice(0, -1)) socket.write(piece);
    socket.write(pieces.at(-1), () => this.written(pieces));
    socket.uncork();
  }

  private written(pieces: Buffer[]): void {
    const { waitingForRoom } = this;
    this.options.backlog.delete(pieces);
    if (waitingForRoom.size === 0 || this.backlogBytes >= this.congestedBytes) return;
    const waiters = [...waitingForRoom];
    waitingForRoom.clear();
    for (const waiter of waiters) waiter.drained();
  }

  private read(chunk: Buffer): void {
    if (this.hasEnded) return;
    this.silentBeats = 0;
    this.reader.push(chunk);
    this.receiveAll();
  }

  private receiveAll(): void {
    try {
      while (!this.hasEnded && !this.isYielding) {
        const record = this.reader.next();
        if (!record) break;
        if (!this.hasHello) this.receiveHello(record);
        else if (record.kind !== BOTH_WAYS.beat) this.options.receive(record);
      }
      this.options.endOfRecords?.();
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      this.cut(error);
    }
  }

  private receiveHello(record: StreamRecord): void {
    if (record.kind !== BOTH_WAYS.hello) throw new BadRecord('The other end did not begin with its version.');
    const version = record.count();
    this.hasHello = true;
    this.reader.mostRecordBytes = MOST_RECORD_BYTES.after;
    if (version === STREAM_VERSION) return;
    const versions = `The other broker's link has version ${version}, and this one's has ${STREAM_VERSION}`;
    this.close(new OperatorError(`${versions}. Run one release on both.`));
  }

  // Beats are counted rather than time, so that a pause of this process is not taken for the other's silence.
  private beat(silenceMs: number): void {
    this.alarm = this.options.clock.after(silenceMs / BEATS_IN_SILENCE, () => {
      if (++this.silentBeats > BEATS_IN_SILENCE) return this.cut(new Error(`The link was silent for ${silenceMs} ms.`));
      this.beat(silenceMs);
      this.write(BOTH_WAYS.beat);
    });
  }
}

/** What may wait in a stream: half of the memory, and several of the largest frames however little that is. */
export function mostBacklogBytes(limits: { memoryBytes: number; maxFrameBytes: number }): number {
  return Math.max(limits.memoryBytes / 2, 4 * limits.maxFrameBytes, LEAST_BACKLOG_LIMIT_BYTES);
}
