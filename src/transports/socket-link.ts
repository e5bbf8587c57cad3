import type { Duplex } from 'node:stream';
import type { Acceptor } from '../connections/connections.ts';
import type { Link, LinkListener, TrackedFrame } from '../connections/link.ts';
import { isTooMuchUnsent } from '../connections/link.ts';
import type { Flushable } from '../connections/output.ts';
import type { Head } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';
import type { Alarm } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Framing } from './batch.ts';
import { Outbox } from './outbox.ts';
import { DESCRIPTOR_CURE, type SocketBudget } from './socket-budget.ts';
import type { Pings } from './websocket-frames.ts';

// Output is usually written at the end of the event loop's turn. This much is written at once, so that a consumer keeps
// up while a long run of sends is being handled.
const EARLY_WRITE_BYTES = 64 * 1024;
const CARRIAGE_RETURN = 13;
// STOMP 1.2, "Connection Lingering": a reset can cost the client its last frames, so a closed socket lingers for a time.
export const LINGER_MS = 5000;

const LINK = Symbol('link');
type LinkedSocket = Duplex & { [LINK]?: SocketLink };

/** What TCP and WebSocket links have in common: all but the framing. */
export abstract class SocketLink implements Link, Flushable {
  abstract readonly transport: Link['transport'];
  abstract readonly remoteAddress: string;
  abstract readonly isBrowser: boolean;
  abstract readonly subscribesToReplies: boolean;
  abstract readonly query: string;
  lastSentAt: number;
  protected listener!: LinkListener;
  protected isClosed = false;
  protected readonly outbox: Outbox;
  private isScheduled = false;
  private hasFilled = false;
  private holds = 0;
  private isSocketClosing = false;
  private linger: Alarm | undefined = undefined;
  private postponed: { lastFrame?: string | undefined } | undefined = undefined;

  constructor(
    private readonly connections: Acceptor,
    protected readonly socket: Duplex,
    private readonly sockets: SocketBudget | undefined,
    framing: Framing | undefined,
    protected readonly pings?: Pings,
  ) {
    this.outbox = new Outbox(socket, connections.context.memory, framing, pings, () => this.written());
    this.lastSentAt = connections.context.clock.uptime();
  }

  open(connections: Acceptor): void {
    const socket: LinkedSocket = this.socket;
    socket[LINK] = this;
    socket.on('data', onData).on('end', onEnd).on('close', onClose).on('error', ignore);
    this.listener = connections.accept(this);
  }

  get pendingBytes(): number {
    return this.outbox.pendingBytes;
  }

  get isDraining(): boolean {
    return !this.hasFilled && this.isWritable;
  }

  get answeredPing(): number {
    return this.pings?.answered ?? 0;
  }

  send(head: Head, payload?: Payload, tracked?: TrackedFrame): void {
    if (this.isClosed) return;
    this.outbox.add(head, payload, tracked);
    const isEarly = this.pendingBytes >= EARLY_WRITE_BYTES && !this.outbox.isWriting;
    if (isEarly && this.connections.output.isAllowed()) this.write(this.connections.context.clock.uptime());
    this.hasFilled ||= this.isFull;
    if (!this.isScheduled) this.schedule();
  }

  admit(): void {
    const { sockets } = this;
    if (!sockets || sockets.logIn(this.socket)) return;
    const message = `The broker has all the connections that its file descriptors allow, ${sockets.maxLogins}. ${DESCRIPTOR_CURE}`;
    throw new StompError('too-many-connections', message);
  }

  hold(): () => void {
    this.holds++;
    return () => {
      this.holds--;
      this.written();
    };
  }

  flush(uptime: number): void {
    this.isScheduled = false;
    this.write(uptime);
  }

  beat(): void {
    this.lastSentAt = this.connections.context.clock.uptime();
    if (this.socket.writableLength === 0 && this.isWritable) this.writeHeartBeat();
  }

  dropMessages(): number {
    return this.outbox.drop('messages');
  }

  close(lastFrame?: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.sockets?.logOut(this.socket);
    if (!this.connections.output.isAllowed()) this.outbox.drop('all');
    if (this.postponed) this.postponed.lastFrame = lastFrame;
    else this.sendLast(lastFrame);
    this.written();
  }

  postponeClose(): () => void {
    this.postponed = {};
    return () => this.stopPostponing();
  }

  pause(): void {
    this.socket.pause();
  }

  resume(): void {
    this.socket.resume();
  }

  protected abstract get isWritable(): boolean;
  protected abstract decode(chunk: Buffer): void;
  /** The client has closed its half of the socket. */
  protected abstract inputEnded(): void;
  protected abstract writeHeartBeat(): void;
  protected abstract closeSocket(): void;

  /** Every read of the socket passes through here. */
  read(chunk: Buffer): void {
    this.listener.beginRead(chunk.length);
    this.decode(chunk);
    this.listener.endRead();
  }

  protected receive(bytes: Buffer): void {
    // Anything but a heart-beat expects an answer.
    if (this.postponed && this.isClosed && bytes.some((byte) => byte > CARRIAGE_RETURN)) this.stopPostponing();
    this.listener.receive(bytes);
  }

  socketEnded(): void {
    // Nothing is written meanwhile, or an ack:auto message would be settled for a client that is known to have gone.
    const release = this.hold();
    this.endInTurn(() => {
      this.inputEnded();
      release();
    });
  }

  protected endInTurn(step: () => void): void {
    this.connections.context.endings.run(step);
  }

  socketClosed(): void {
    this.isClosed = true;
    this.linger?.cancel();
    this.isSocketClosing = true;
    this.outbox.abandon();
    this.endInTurn(() => this.listener.closed('lost'));
  }

  private get isFull(): boolean {
    return isTooMuchUnsent(this.pendingBytes, this.connections.context);
  }

  private write(uptime: number): void {
    if (this.outbox.isWriting || !this.outbox.hasFrames || this.holds > 0 || !this.isWritable) return;
    this.lastSentAt = uptime;
    this.outbox.write();
  }

  private sendLast(lastFrame: string | undefined): void {
    if (lastFrame) this.outbox.add(lastFrame);
    this.linger = this.connections.context.clock.after(LINGER_MS, () => this.socket.destroy());
  }

  private stopPostponing(): void {
    const { postponed } = this;
    this.postponed = undefined;
    if (!postponed || !this.isClosed || this.isSocketClosing) return;
    this.sendLast(postponed.lastFrame);
    this.written();
  }

  private schedule(): void {
    this.isScheduled = true;
    this.connections.output.schedule(this);
  }

  private written(): void {
    if (this.outbox.isWriting || this.holds > 0) return;
    if (this.isClosed) {
      this.finishClosing();
      return;
    }
    if (this.outbox.hasFrames && !this.isScheduled && this.isWritable) this.schedule();
    if (!this.hasFilled || this.isFull) return;
    this.hasFilled = false;
    this.listener.drained();
  }

  /** Unsent frames wait in the outbox rather than in the stream's buffer, so that their memory is still counted. */
  private finishClosing(): void {
    if (this.isSocketClosing) return;
    if (this.outbox.hasFrames && this.isWritable) {
      this.outbox.write();
      return;
    }
    if (this.postponed) return;
    this.isSocketClosing = true;
    this.outbox.drop('all');
    this.closeSocket();
  }
}

// All sockets share these listeners, since closures would take memory for each.

function onData(this: LinkedSocket, bytes: Buffer): void {
  this[LINK]?.read(bytes);
}

function onEnd(this: LinkedSocket): void {
  this[LINK]?.socketEnded();
}

function onClose(this: LinkedSocket): void {
  this[LINK]?.socketClosed();
}

// Node emits `close` after each `error`, and that is handled.
function ignore(): void {}
