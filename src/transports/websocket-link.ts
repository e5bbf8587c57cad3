import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Acceptor } from '../connections/connections.ts';
import { clientAddress } from './guards.ts';
import type { SocketBudget } from './socket-budget.ts';
import { SocketLink } from './socket-link.ts';
import {
  CLOSE_CODE,
  closeFrame,
  OPCODE,
  Pings,
  smallFrame,
  type WebSocketFrameHandler,
  WebSocketReader,
  writeBinaryHeader,
  writeFrameHeader,
} from './websocket-frames.ts';

// A browser sends "going away" when a page is reloaded, and no code when a script calls close() without one.
const ORDERLY_CODES = new Set([CLOSE_CODE.normal, CLOSE_CODE.goingAway, undefined] as (number | undefined)[]);
const MAX_UNSENT_PONGS = 16;
// An empty ping takes 6 bytes and as much work as a full one, so a quota counts its payload as at least this.
const LEAST_CONTROL_BYTES = 100;
// STOMP 1.2, "Heart-beating": a sender that has no frame to send sends an end-of-line.
const HEART_BEAT = {
  text: smallFrame(OPCODE.text, Buffer.from('\n')),
  binary: smallFrame(OPCODE.binary, Buffer.from('\n')),
};

/** For a socket whose handshake is done. */
export function acceptWebSocket(
  connections: Acceptor,
  socket: Duplex,
  request: IncomingMessage,
  sockets: SocketBudget | undefined,
): void {
  new WebSocketLink(connections, socket, request, sockets).open(connections);
}

class WebSocketLink extends SocketLink implements WebSocketFrameHandler {
  readonly transport = 'websocket';
  readonly subscribesToReplies = true;
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  readonly query: string;
  private readonly reader = new WebSocketReader(this);
  private hasSentClose = false;
  private isPingUnsent = false;
  private unsentPongs = 0;
  private owedPong: Buffer | undefined = undefined;

  constructor(
    connections: Acceptor,
    socket: Duplex,
    request: IncomingMessage,
    sockets: SocketBudget | undefined,
    protected override readonly pings = new Pings(),
  ) {
    super(connections, socket, sockets, writeFrameHeader, pings);
    this.remoteAddress = clientAddress(request);
    this.isBrowser = request.headers.origin !== undefined;
    this.query = request.url?.split('?')[1] ?? '';
  }

  data(bytes: Buffer, isBinary: boolean): void {
    // A client that sends its CONNECT as binary is answered in binary.
    if (!this.listener.version) this.outbox.framing = isBinary ? writeBinaryHeader : writeFrameHeader;
    this.receive(bytes);
  }

  receivePing(payload: Buffer): void {
    this.countUnasked(payload);
    this.pong(payload);
  }

  receivePong(payload: Buffer): void {
    const isNew = this.pings.answer(payload);
    if (!isNew) this.countUnasked(payload);
    this.listener.receivePong(isNew);
  }

  // RFC 6455, 5.5.1: a Close frame is answered with one, which usually has its code. Then the server closes the socket.
  closing(code: number | undefined): void {
    this.sendClose(code);
    this.endInTurn(() => {
      this.socket.end();
      this.listener.inputEnded(ORDERLY_CODES.has(code) ? 'orderly' : 'lost');
    });
  }

  // RFC 6455, 7.1.7: send a Close frame with a status code, and close the connection.
  protocolError(code: number): void {
    this.closing(code);
  }

  ping(): void {
    if (!this.isWritable || this.isPingUnsent) return;
    this.isPingUnsent = true;
    this.socket.write(smallFrame(OPCODE.ping, Buffer.from(String(this.pings.next()))), () => {
      this.isPingUnsent = false;
    });
  }

  // RFC 6455, 5.5.1: no data frame may follow a Close frame.
  protected get isWritable(): boolean {
    return !this.hasSentClose && this.socket.writable;
  }

  protected decode(chunk: Buffer): void {
    this.reader.read(chunk);
  }

  protected inputEnded(): void {
    this.socket.end();
  }

  override socketClosed(): void {
    // A paused socket may still hold frames, and the Close frame that says how they end.
    const { socket } = this;
    if (socket.readableLength > 0) this.read(socket.read(socket.readableLength));
    super.socketClosed();
  }

  protected writeHeartBeat(): void {
    this.socket.write(this.outbox.framing === writeBinaryHeader ? HEART_BEAT.binary : HEART_BEAT.text);
  }

  protected closeSocket(): void {
    this.sendClose(CLOSE_CODE.normal);
  }

  private sendClose(code: number | undefined): void {
    if (this.isWritable) this.socket.write(closeFrame(code));
    this.hasSentClose = true;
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
    this.socket.write(smallFrame(OPCODE.pong, payload), () => {
      this.unsentPongs--;
      if (this.owedPong) this.pong(this.owedPong);
    });
  }
}
