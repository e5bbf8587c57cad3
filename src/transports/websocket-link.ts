import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import type { Core } from '../sessions/core.ts';
import { clientAddress } from './guards.ts';
import { SocketLink } from './socket-link.ts';
import { type FrameListener, FrameReader, writeFrameHeader } from './websocket-frames.ts';

const CLOSE_CODE = { normal: 1000, goingAway: 1001, protocolError: 1002, none: 1005 } as const;
// A reload is "going away", and a plain close() sends no code.
const ORDERLY_CODES = new Set<number>([CLOSE_CODE.normal, CLOSE_CODE.goingAway, CLOSE_CODE.none]);

export function acceptWebSocket(core: Core, webSocket: WebSocket, socket: Duplex, request: IncomingMessage): void {
  new WebSocketLink(core, webSocket, socket, request).open(core);
}

/** `ws` sees to the handshake, pings and closing. Data frames go straight to and from its socket, many at a time. */
class WebSocketLink extends SocketLink implements FrameListener {
  readonly transport = 'websocket';
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  readonly query: string;
  private readonly handToWs: (frame: Buffer) => void;
  private isBinary = false;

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
    this.handToWs = socket.listeners('data').at(-1) as (frame: Buffer) => void;
  }

  open(core: Core): void {
    const { socket } = this;
    const reader = new FrameReader(this);
    socket
      .off('data', this.handToWs)
      .on('data', (bytes: Buffer) => reader.read(bytes))
      // What was still unread would otherwise go to ws.
      .prependListener('close', () => socket.readableLength > 0 && reader.read(socket.read(socket.readableLength)));
    this.webSocket
      .on('pong', () => this.session.pulse.answeredPing())
      .on('close', (code) => this.closed(ORDERLY_CODES.has(code) ? 'orderly' : 'lost'))
      .on('error', () => this.session.intake.finish('lost'));
    this.session = core.accept(this);
  }

  data(bytes: Buffer, isBinary: boolean): void {
    if (!this.session.version) this.isBinary = isBinary;
    this.receive(bytes);
  }

  control(frame: Buffer): void {
    this.handToWs.call(this.socket, frame);
  }

  broken(): void {
    this.webSocket.close(CLOSE_CODE.protocolError);
    this.socket.end();
    this.session.intake.finish('lost');
  }

  ping(): void {
    if (this.isWritable) this.webSocket.ping();
  }

  protected get isWritable(): boolean {
    return this.webSocket.readyState === WebSocket.OPEN;
  }

  protected writeBeat(): void {
    this.webSocket.send('\n', { binary: this.isBinary });
  }

  protected hangUp(): void {
    this.webSocket.close(CLOSE_CODE.normal);
  }
}
