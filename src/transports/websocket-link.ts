import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import type { Core } from '../sessions/core.ts';
import { clientAddress } from './guards.ts';
import { SocketLink } from './socket-link.ts';

// Normal, going away (a reload), and the one with no code, which is what a plain close() sends.
const ORDERLY_CODES = new Set([1000, 1001, 1005]);
const FINAL_TEXT = 0x81;
const FINAL_BINARY = 0x82;
const MOST_UNWANTED_BYTES = 1 << 20;

export function acceptWebSocket(core: Core, webSocket: WebSocket, socket: Duplex, request: IncomingMessage): void {
  new WebSocketLink(core, webSocket, socket, request).open(core);
}

/** `ws` does the handshake, the reading and the closing. Frames are written straight to its socket, many at a time. */
class WebSocketLink extends SocketLink {
  readonly transport = 'websocket';
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  readonly query: string;
  private isBinary = false;
  /** About how much `ws` holds of a message that is not whole yet. */
  private partialBytes = 0;
  private lastRead: 'message' | 'control' | undefined = undefined;

  constructor(
    core: Core,
    private readonly webSocket: WebSocket,
    socket: Duplex,
    request: IncomingMessage,
  ) {
    super(core, socket, (into, at, size, isText) => writeFrameHeader(into, at, size, isText && !this.isBinary));
    this.remoteAddress = clientAddress(request);
    this.isBrowser = request.headers.origin !== undefined;
    this.query = request.url?.split('?')[1] ?? '';
  }

  open(core: Core): void {
    const readControl = (): void => {
      this.lastRead ??= 'control';
    };
    this.webSocket
      .on('message', (bytes: Buffer, isBinary) => {
        if (!this.session.version) this.isBinary = isBinary;
        this.lastRead = 'message';
        this.session.intake.receive(bytes);
      })
      .on('ping', readControl)
      .on('pong', () => {
        readControl();
        this.session.pulse.answeredPing();
      })
      .on('close', (code) => this.closed(ORDERLY_CODES.has(code) ? 'orderly' : 'lost'))
      .on('error', () => this.session.intake.finish('lost'));
    // This runs after the listener of ws itself, which has by then emitted all that was whole.
    this.socket.on('data', (bytes: Buffer) => this.afterRead(bytes.length));
    this.session = core.accept(this);
  }

  ping(): void {
    if (this.isWritable) this.webSocket.ping();
  }

  pause(): void {
    this.webSocket.pause();
  }

  resume(): void {
    this.webSocket.resume();
  }

  protected get isWritable(): boolean {
    return this.webSocket.readyState === WebSocket.OPEN;
  }

  protected writeBeat(): void {
    this.webSocket.send('\n', { binary: this.isBinary });
  }

  protected hangUp(): void {
    this.webSocket.close(1000);
  }

  private afterRead(bytes: number): void {
    const { session, lastRead } = this;
    this.lastRead = undefined;
    if (lastRead !== 'control') session.pulse.heard();
    if (lastRead === 'message') {
      this.partialBytes = 0;
      return;
    }
    // A read that held only a ping or pong is no more than that frame's greatest size.
    if (lastRead === 'control' && bytes <= 131) return;
    this.partialBytes += bytes;
    session.intake.arriving(this.partialBytes);
    // The rest of a refused message is read and thrown away, or ws would gather it all.
    if (!session.isOpen && this.partialBytes > MOST_UNWANTED_BYTES) this.socket.removeAllListeners('data').resume();
  }
}

/** RFC 6455, section 5.2. */
function writeFrameHeader(into: Buffer, at: number, size: number, isText: boolean): number {
  into[at] = isText ? FINAL_TEXT : FINAL_BINARY;
  if (size < 126) return into.writeUInt8(size, at + 1);
  if (size < 65_536) return into.writeUInt16BE(size, into.writeUInt8(126, at + 1));
  return into.writeBigUInt64BE(BigInt(size), into.writeUInt8(127, at + 1));
}
