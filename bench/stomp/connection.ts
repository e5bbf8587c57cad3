import { type Frame, frameReader, type Headers, headerLines } from './frame.ts';
import { type Endpoint, Wire } from './wire.ts';

/** An ERROR frame, or a RECEIPT that has `refused`. */
export class Refusal extends Error {
  readonly code: string | undefined;

  constructor(frame: Frame) {
    super(`The broker refused: ${JSON.stringify(frame.header('message'))}`);
    this.code = frame.header('refused') ?? frame.header('code');
  }
}

/** A STOMP 1.2 client that is cheap enough to load a broker from the same machine. */
export class Connection {
  onMessage: (message: Frame) => void = () => {};
  /** Resolves when the socket has closed: with the reason, unless `close` or `drop` did it. */
  readonly ended: Promise<Error | undefined>;
  readonly wire: Wire;
  private readonly awaited = new Map<number, (answer: Frame) => void>();
  private readonly rejections = new Set<(reason: Error) => void>();
  private lastId = 0;
  private isLeaving = false;
  private failure: Error | undefined;

  private constructor(endpoint: Endpoint) {
    const read = frameReader((frame) => this.take(frame));
    this.wire = new Wire(endpoint, read);
    this.wire.socket.on('error', (error) => {
      this.failure ??= error;
    });
    this.ended = new Promise((resolve) => {
      this.wire.socket.on('close', () => {
        this.failure ??= new Error('The connection closed.');
        for (const reject of this.rejections) reject(this.failure);
        resolve(this.isLeaving ? undefined : this.failure);
      });
    });
  }

  static async open(endpoint: Endpoint, headers: Headers = {}): Promise<Connection> {
    const connection = new Connection(endpoint);
    connection.send('CONNECT', { 'accept-version': '1.2', host: '/', 'heart-beat': '0,0', ...headers });
    await connection.answer((resolve) => connection.awaited.set(0, resolve));
    return connection;
  }

  /** The quick way to send: `head` is the command and its header lines, and there is no promise. */
  write(head: string, body = '', onReceipt?: (receipt: Frame) => void): void {
    if (onReceipt) this.awaited.set(++this.lastId, onReceipt);
    const receipt = onReceipt ? `receipt:${this.lastId}\n` : '';
    this.wire.write(body ? `${head}${receipt}content-length:${body.length}\n\n${body}\0` : `${head}${receipt}\n\0`);
  }

  send(command: string, headers: Headers, body = ''): void {
    this.write(`${command}\n${headerLines(headers)}`, body);
  }

  /** Resolves with the frame's RECEIPT. */
  request(command: string, headers: Headers, body = ''): Promise<Frame> {
    return this.answer((resolve) => this.write(`${command}\n${headerLines(headers)}`, body, resolve));
  }

  subscribe(destination: string, headers: Headers = {}): Promise<Frame> {
    return this.request('SUBSCRIBE', { id: `s${this.lastId}`, destination, ...headers });
  }

  /** Leaves once the broker has dealt with all that was sent. */
  async close(): Promise<void> {
    await this.request('DISCONNECT', {});
    this.drop();
  }

  drop(): void {
    this.isLeaving = true;
    this.wire.socket.destroy();
  }

  private answer(ask: (resolve: (answer: Frame) => void) => void): Promise<Frame> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure);
      this.rejections.add(reject);
      ask((answer) => {
        this.rejections.delete(reject);
        resolve(answer);
      });
    });
  }

  private take(frame: Frame): void {
    const initial = frame.head[0];
    if (initial === 'M') {
      this.onMessage(frame);
    } else if (initial === 'E') {
      this.wire.socket.destroy(new Refusal(frame));
    } else {
      // CONNECTED is awaited as receipt 0.
      const id = Number(frame.after('\nreceipt-id:') ?? 0);
      this.awaited.get(id)?.(frame);
      this.awaited.delete(id);
    }
  }
}
