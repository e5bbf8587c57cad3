import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import type { Acceptor } from '../connections/connections.ts';
import { clientAddress } from './guards.ts';
import { Pings } from './pings.ts';
import { SocketLink } from './socket-link.ts';
import type { Sockets } from './sockets.ts';
import { type FrameListener, FrameReader, writeFrameHeader } from './websocket-frames.ts';

const CLOSE_CODE = { normal: 1000, goingAway: 1001, protocolError: 1002 } as const;
// A reload is "going away", and a plain close() sends no code.
const ORDERLY_CODES = new Set([CLOSE_CODE.normal, CLOSE_CODE.goingAway, undefined] as (number | undefined)[]);
const MOST_UNSENT_PONGS = 16;

export function acceptWebSocket(
  connections: Acceptor,
  webSocket: WebSocket,
  socket: Duplex,
  request: IncomingMessage,
  sockets: Sockets | undefined,
): void {
  new WebSocketLink(connections, webSocket, socket, request, sockets).open(connections);
}

/** `ws` sees to the handshake and control frames. Data frames go straight to and from its socket, many at a time. */
class WebSocketLink extends SocketLink implements FrameListener {
  readonly transport = 'websocket';
  readonly subscribesToReplies = true;
  readonly remoteAddress: string;
  readonly isBrowser: boolean;
  readonly query: string;
  private readonly handToWs: (frame: Buffer) => void;
  private readonly reader = new FrameReader(this);
  private isBinary = false;
  private isPingUnsent = false;
  private unsentPongs = 0;
  private owedPong: Buffer | undefined = undefined;

  constructor(
    connections: Acceptor,
    private readonly webSocket: WebSocket,
    socket: Duplex,
    request: IncomingMessage,
    sockets: Sockets | undefined,
    protected override readonly pings = new Pings(),
  ) {
    super(
      connections,
      socket,
      sockets,
      (into, at, size, isText) => writeFrameHeader(into, at, size, isText && !this.isBinary),
      pings,
    );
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
      // What was still unread would otherwise go to ws.
      .prependListener('close', () => socket.readableLength > 0 && this.read(socket.read(socket.readableLength)));
    this.webSocket
      .on('ping', (payload) => this.pong(payload))
      .on('pong', (payload) => this.receivePong(payload))
      .on('close', () => this.closed('lost'))
      .on('error', () => this.listener.inputEnded('lost'));
    this.listener = connections.accept(this);
  }

  data(bytes: Buffer, isBinary: boolean): void {
    if (!this.listener.version) this.isBinary = isBinary;
    this.receive(bytes);
  }

  control(frame: Buffer): void {
    this.handToWs.call(this.socket, frame);
  }

  closing(frame: Buffer, code: number | undefined): void {
    this.control(frame);
    this.listener.inputEnded(ORDERLY_CODES.has(code) ? 'orderly' : 'lost');
  }

  broken(): void {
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

  protected writeBeat(): void {
    this.webSocket.send('\n', { binary: this.isBinary });
  }

  protected hangUp(): void {
    this.webSocket.close(CLOSE_CODE.normal);
  }

  private receivePong(payload: Buffer): void {
    this.listener.receivePong(this.pings.answer(payload));
  }

  // RFC 6455, 5.5.3: of the pings that wait for an answer, only the latest needs one.
  private pong(payload: Buffer): void {
    this.owedPong = payload;
    if (!this.isWritable || this.unsentPongs >= MOST_UNSENT_PONGS) return;
    this.owedPong = undefined;
    this.unsentPongs++;
    this.webSocket.pong(payload, false, () => {
      this.unsentPongs--;
      if (this.owedPong) this.pong(this.owedPong);
    });
  }
}
