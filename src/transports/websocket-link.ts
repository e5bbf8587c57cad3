import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import type { Acceptor } from '../connections/connections.ts';
import { clientAddress } from './guards.ts';
import type { SocketBudget } from './socket-budget.ts';
import { SocketLink } from './socket-link.ts';
import {
  Pings,
  type WebSocketFrameHandler,
  WebSocketReader,
  writeBinaryHeader,
  writeFrameHeader,
} from './websocket-frames.ts';

const CLOSE_CODE = { normal: 1000, goingAway: 1001, protocolError: 1002 } as const;
// A browser sends "going away" when a page is reloaded, and no code when a script calls close() without one.
const ORDERLY_CODES = new Set([CLOSE_CODE.normal, CLOSE_CODE.goingAway, undefined] as (number | undefined)[]);
const MAX_UNSENT_PONGS = 16;
// An empty ping takes 6 bytes and as much work as a full one, so a quota counts its payload as at least this.
const LEAST_CONTROL_BYTES = 100;

export function acceptWebSocket(
  connections: Acceptor,
  webSocket: WebSocket,
  socket: Duplex,
  request: IncomingMessage,
  sockets: SocketBudget | undefined,
): void {
  new WebSocketLink(connections, webSocket, socket, request, sockets).open(connections);
}

/** `ws` handles the handshake and control frames. For speed, data frames bypass it and use the socket directly. */
class WebSocketLink extends SocketLink implements WebSocketFrameHandler {
  readonly transport = 'websocket';
  readonly subscribesToReplies = true;
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  readonly query: string;
  private readonly handToWs: (frame: Buffer) => void;
  private readonly reader = new WebSocketReader(this);
  private isPingUnsent = false;
  private unsentPongs = 0;
  private owedPong: Buffer | undefined = undefined;

  constructor(
    connections: Acceptor,
    private readonly webSocket: WebSocket,
    socket: Duplex,
    request: IncomingMessage,
    sockets: SocketBudget | undefined,
    protected override readonly pings = new Pings(),
  ) {
    super(connections, socket, sockets, writeFrameHeader, pings);
    this.remoteAddress = clientAddress(request);
    this.isBrowser = request.headers.origin !== undefined;
    this.query = request.url?.split('?')[1] ?? '';
    this.handToWs = socket.listeners('data').at(-1) as (frame: Buffer) => void;
  }

  open(connections: Acceptor): void {
    const { socket } = this;
    socket
      .off('data', this.handToWs)
      .on('data', (bytes: Buffer) => this.read(bytes))
      // On close, ws would itself read what is left in the socket's buffer, so that is read here first.
      .prependListener('close', () => socket.readableLength > 0 && this.read(socket.read(socket.readableLength)));
    this.webSocket
      .on('ping', (payload) => this.receivePing(payload))
      .on('pong', (payload) => this.receivePong(payload))
      .on('close', () => this.closed('lost'))
      .on('error', () => this.listener.inputEnded('lost'));
    this.listener = connections.accept(this);
  }

  data(bytes: Buffer, isBinary: boolean): void {
    // A client that sends its CONNECT as binary is answered in binary.
    if (!this.listener.version) this.outbox.framing = isBinary ? writeBinaryHeader : writeFrameHeader;
    this.receive(bytes);
  }

  control(frame: Buffer): void {
    this.handToWs.call(this.socket, frame);
  }

  closing(frame: Buffer, code: number | undefined): void {
    this.control(frame);
    this.listener.inputEnded(ORDERLY_CODES.has(code) ? 'orderly' : 'lost');
  }

  protocolError(): void {
    // RFC 6455, 7.1.7: send a Close frame with a status code, and close the connection.
    this.webSocket.close(CLOSE_CODE.protocolError);
    this.socket.end();
    this.listener.inputEnded('lost');
  }

  ping(): void {
    if (!this.isWritable || this.isPingUnsent) return;
    this.isPingUnsent = true;
    this.webSocket.ping(String(this.pings.next()), false, () => {
      this.isPingUnsent = false;
    });
  }

  protected get isWritable(): boolean {
    return this.webSocket.readyState === WebSocket.OPEN && this.socket.writable;
  }

  protected decode(chunk: Buffer): void {
    this.reader.read(chunk);
  }

  protected writeHeartBeat(): void {
    // STOMP 1.2, "Heart-beating": a sender that has no frame to send sends an end-of-line.
    this.webSocket.send('\n', { binary: this.outbox.framing === writeBinaryHeader });
  }

  protected closeSocket(): void {
    this.webSocket.close(CLOSE_CODE.normal);
  }

  private receivePing(payload: Buffer): void {
    this.countUnasked(payload);
    this.pong(payload);
  }

  private receivePong(payload: Buffer): void {
    const isNew = this.pings.answer(payload);
    if (!isNew) this.countUnasked(payload);
    this.listener.receivePong(isNew);
  }

  private countUnasked(payload: Buffer): void {
    this.listener.addToRead(Math.max(0, LEAST_CONTROL_BYTES - payload.length));
  }

  // RFC 6455, 5.5.2 and 5.5.3: a ping must be answered, but of several that wait, only the latest needs a pong.
  private pong(payload: Buffer): void {
    this.owedPong = payload;
    if (!this.isWritable || this.unsentPongs >= MAX_UNSENT_PONGS) return;
    this.owedPong = undefined;
    this.unsentPongs++;
    this.webSocket.pong(payload, false, () => {
      this.unsentPongs--;
      if (this.owedPong) this.pong(this.owedPong);
    });
  }
}
