import { Buffer } from 'node:buffer';
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { TrackedFrame } from '../connections/link.ts';
import { NO_BYTES } from '../frames/frame.ts';
import type { Payload } from '../frames/payload.ts';
import type { Memory } from '../runtime/memory.ts';
import type { Pings } from './websocket-frames.ts';

const BATCH_BYTES = 256 * 1024;
const MAX_COPIED_BODY_BYTES = 32 * 1024;
const FRAME_OVERHEAD_BYTES = 72;
const STRING_OVERHEAD_BYTES = 48;
const MAX_PREFIX_BYTES = 10;
const MAX_PING_BYTES = 18;
const LF = 10;

/** Writes what goes before a frame of `size` bytes, and gives the index after it. TCP has none. */
export type Framing = (into: Buffer, at: number, size: number, isText: boolean) => number;

// Buffers to reuse, indexed by log2 of their size. A socket nearly always takes a write at once, which frees the buffer.
const spareBuffers: (Buffer | undefined)[] = [];

interface UnsentFrame {
  readonly head: string | Buffer;
  readonly payload: Payload | undefined;
  readonly tracked: TrackedFrame | undefined;
  readonly size: number;
  /** Where it ends in the buffer that it was last encoded into. */
  end: number;
  next: UnsentFrame | undefined;
}

/** What the stream has been given, and the system has yet to take. */
interface Write {
  readonly tracked: TrackedFrame[];
  frameBytes: number;
  readonly keptBytes: number;
  readonly large: Payload | undefined;
}

/** A socket's unsent frames. Their payloads are shared with other sockets, and are copied only as a batch is written. */
export class Outbox {
  pendingBytes = 0;
  private first: UnsentFrame | undefined = undefined;
  private last: UnsentFrame | undefined = undefined;
  private unfinished: Write | undefined = undefined;

  constructor(
    private readonly socket: Duplex,
    private readonly memory: Memory,
    private readonly framing: Framing | undefined,
    private readonly pings: Pings | undefined,
    private readonly onWritten: () => void,
  ) {}

  get hasFrames(): boolean {
    return this.first !== undefined;
  }

  get isWriting(): boolean {
    return this.unfinished !== undefined;
  }

  add(head: string | Buffer, payload?: Payload, tracked?: TrackedFrame): void {
    const size = (typeof head === 'string' ? Buffer.byteLength(head) : head.length) + (payload?.size ?? 0) + 1;
    const frame: UnsentFrame = { head, payload, tracked, size, end: 0, next: undefined };
    if (this.last) this.last.next = frame;
    else this.first = frame;
    this.last = frame;
    this.pendingBytes += size;
    this.count(frame, 1);
  }

  /** Writes until the socket takes no more. */
  write(): void {
    while (this.first && !this.unfinished && this.socket.writable) {
      if (isWithdrawn(this.first)) this.shift();
      else this.writeBatch(this.first);
    }
    if (!this.unfinished) this.onWritten();
  }

  /** Forgets the frames, or only those that are messages. Returns how many untracked messages there were. */
  drop(which: 'all' | 'messages'): number {
    const kept: (string | Buffer)[] = [];
    let messages = 0;
    while (this.first) {
      const { head, payload, tracked } = this.shift();
      if (!payload && which === 'messages') kept.push(head);
      if (payload && !tracked) messages++;
    }
    for (const head of kept) this.add(head);
    return messages;
  }

  /** For when the socket has closed. */
  abandon(): void {
    this.drop('all');
    this.finishWrite('cut-off');
  }

  /** A frame with a large body is written alone, and its body is not copied. */
  private writeBatch(first: UnsentFrame): void {
    const { socket } = this;
    const large = largeBodyOf(first);
    let frames = 1;
    let bytes = first.size - (large?.rest.length ?? 0);
    let needsPong = first.tracked?.needsPong;
    for (let frame = large ? undefined : first.next; frame && bytes < BATCH_BYTES; frame = frame.next) {
      if (largeBodyOf(frame) || isWithdrawn(frame)) break;
      needsPong ||= frame.tracked?.needsPong;
      bytes += frame.size;
      frames++;
    }
    const power = 32 - Math.clz32(bytes + frames * MAX_PREFIX_BYTES + MAX_PING_BYTES);
    const buffer = spareBuffers[power] ?? Buffer.allocUnsafeSlow(2 ** power);
    const ping = (needsPong && this.pings?.next()) || 0;
    let end = this.addPing(buffer, this.encode(frames, buffer, large, ping), ping);
    const taken = large ? undefined : writeAtOnce(socket, buffer, end);

    if (taken === undefined) {
      if (large) {
        const bodyAt = first.end - (this.framing ? 1 : 2);
        socket.cork();
        socket.write(buffer.subarray(0, bodyAt));
        socket.write(large.rest);
        socket.write(buffer.subarray(bodyAt, end));
        socket.uncork();
      } else {
        socket.write(buffer.subarray(0, end));
      }
      spareBuffers[power] = socket.writableLength === 0 ? buffer : undefined;
      // TLS keeps an encrypted copy.
      const copiedBytes = 'encrypted' in socket ? end + (large?.rest.length ?? 0) : 0;
      this.awaitWrite(frames, buffer.length + copiedBytes, large);
      return;
    }

    spareBuffers[power] = buffer;
    for (; frames > 0 && (this.first as UnsentFrame).end <= taken; frames--) endWrite(this.shift().tracked, 'written');
    if (taken === end) return;
    // The stream gets only the rest of one frame. So a stalled socket keeps little, and later frames can be withdrawn.
    if (frames > 1) end = this.addPing(buffer, (this.first as UnsentFrame).end, ping);
    const rest = Buffer.allocUnsafeSlow(end - taken);
    buffer.copy(rest, 0, taken, end);
    socket.write(rest);
    this.awaitWrite(Math.min(frames, 1), rest.length, undefined);
  }

  /** Takes the frames that the stream has just been given off the list. */
  private awaitWrite(frames: number, keptBytes: number, large: Payload | undefined): void {
    const { socket, memory } = this;
    const isOver = socket.writableLength === 0;
    const write: Write = { tracked: [], frameBytes: 0, keptBytes: isOver ? 0 : keptBytes, large };
    this.unfinished = write;
    if (large) memory.share(large, 1);
    for (let left = frames; left > 0; left--) {
      const { size, tracked } = this.shift();
      write.frameBytes += size;
      if (!tracked) continue;
      tracked.state = 'writing';
      write.tracked.push(tracked);
    }
    this.pendingBytes += write.frameBytes;
    memory.charge(write.keptBytes);
    if (isOver) {
      this.finishWrite(socket.errored ? 'cut-off' : 'written');
      return;
    }
    // The callback goes on an empty write. On the real one, it would cost a process.nextTick even when taken at once.
    socket.write(NO_BYTES, (error) => {
      this.finishWrite(error || socket.destroyed ? 'cut-off' : 'written');
      this.onWritten();
    });
  }

  private finishWrite(state: 'written' | 'cut-off'): void {
    const write = this.unfinished;
    if (!write) return;
    this.unfinished = undefined;
    this.pendingBytes -= write.frameBytes;
    this.memory.charge(-write.keptBytes);
    if (write.large) this.memory.share(write.large, -1);
    for (const tracked of write.tracked) endWrite(tracked, state);
  }

  private encode(frames: number, into: Buffer, large: Payload | undefined, ping: number): number {
    let at = 0;
    for (let left = frames, frame = this.first as UnsentFrame; left > 0; left--, frame = frame.next as UnsentFrame) {
      const { head, payload, tracked, size } = frame;
      if (this.framing) at = this.framing(into, at, size, payload?.isText ?? true);
      at += typeof head === 'string' ? into.write(head, at) : copy(head, into, at);
      if (payload) at += copy(payload.start, into, at);
      if (payload && !large && payload.rest.length > 0) at += copy(payload.rest, into, at);
      into[at++] = 0;
      // STOMP 1.2, "STOMP Frames": line ends may follow the NUL. PHP's extension counts on one, and skips a byte.
      if (!this.framing) into[at++] = LF;
      frame.end = at;
      if (tracked) tracked.pingNumber = ping;
    }
    return at;
  }

  private addPing(into: Buffer, at: number, ping: number): number {
    return ping > 0 && this.pings ? this.pings.write(into, at, ping) : at;
  }

  private shift(): UnsentFrame {
    const frame = this.first as UnsentFrame;
    this.first = frame.next;
    if (!this.first) this.last = undefined;
    // A dead frame in V8's old generation would otherwise keep every later frame alive through minor collections.
    frame.next = undefined;
    this.pendingBytes -= frame.size;
    this.count(frame, -1);
    return frame;
  }

  private count({ head, payload }: UnsentFrame, sign: 1 | -1): void {
    const headBytes = typeof head === 'string' ? STRING_OVERHEAD_BYTES + head.length : 0;
    this.memory.charge(sign * (FRAME_OVERHEAD_BYTES + headBytes));
    if (payload) this.memory.share(payload, sign);
  }
}

function endWrite(tracked: TrackedFrame | undefined, state: 'written' | 'cut-off'): void {
  if (!tracked) return;
  tracked.state = state;
  tracked.writeEnded();
}

function isWithdrawn({ tracked }: UnsentFrame): boolean {
  return tracked?.state === 'withdrawn';
}

function largeBodyOf({ payload }: UnsentFrame): Payload | undefined {
  return payload && payload.rest.length > MAX_COPIED_BODY_BYTES ? payload : undefined;
}

function copy(bytes: Buffer, into: Buffer, at: number): number {
  into.set(bytes, at);
  return bytes.length;
}

type WithHandle = Duplex & { _handle?: { fd?: number } | null };

/**
 * Writes the first `length` bytes straight to the socket's descriptor, and returns how many the system took. Node's stream
 * makes a send to many subscribers about a fifth slower. The rest, and any error, are left to the stream. Returns
 * undefined if only the stream can write to this socket.
 */
export function writeAtOnce(socket: WithHandle, bytes: Buffer, length: number): number | undefined {
  // Only a plain Socket: a write to a TLSSocket's descriptor would skip the encryption. Windows has no descriptor.
  const descriptor = Object.getPrototypeOf(socket) === Socket.prototype ? (socket._handle?.fd ?? -1) : -1;
  if (descriptor < 0 || socket.writableLength > 0) return undefined;
  try {
    return writeSync(descriptor, bytes, 0, length);
  } catch {
    return 0;
  }
}
