import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { onTestFinished, vi } from 'vitest';
import { type ClientOptions, WebSocket } from 'ws';
import { decode, encode, type Fields, type Received } from './wire.ts';

export type { Fields, Received };

/** Resolves once `isDone` holds, or rejects when it is clear that it will not. */
export type Patience = (isDone: () => boolean) => Promise<unknown>;

const realPatience: Patience = (isDone) => vi.waitUntil(isDone, { timeout: 30_000, interval: 1 });

export const bodies = (messages: Received[]) => messages.map(({ body }) => body);

/** An ERROR frame, as a rejection. */
export class Refusal extends Error {
  readonly code: string | undefined;
  readonly headers: Record<string, string>;

  constructor({ headers }: Received) {
    super(headers.message);
    this.code = headers.code;
    this.headers = headers;
  }
}

/** A raw STOMP client. Its verbs ask for a receipt and resolve with it, or reject with a Refusal. */
export class Client {
  /** Every frame that has come, in order. */
  readonly frames: Received[] = [];
  /** The messages that the test has not yet taken. */
  readonly inbox: Received[] = [];
  private lineFeeds = 0;
  isClosed = false;
  version = '1.2';
  private readonly answers = new Map<string, Received>();
  private chunks: Buffer[] = [];
  private missingBytes = 0;
  private serial = 0;

  constructor(
    readonly write: (bytes: string | Buffer) => void,
    private readonly patience = realPatience,
  ) {}

  /** Line feeds between frames, but for the one that follows each frame on TCP. */
  get beats(): number {
    return this.lineFeeds - (this instanceof StreamClient ? this.frames.length : 0);
  }

  /** Writes a frame, and waits for nothing. */
  post(command: string, fields: Fields = {}, body: string | Buffer = ''): void {
    this.write(encode(command, fields, body, this.version));
  }

  confirm(command: string, fields: Fields = {}, body: string | Buffer = ''): Promise<Received> {
    const receipt = `r${++this.serial}`;
    this.post(command, { ...fields, receipt }, body);
    return this.receipt(receipt);
  }

  receipt(id: string): Promise<Received> {
    return this.waitFor(`receipt ${id}`, () => this.answers.get(id));
  }

  /** Resolves with this client. CONNECTED is then `frames[0]`. */
  async logIn(fields: Fields = {}): Promise<this> {
    this.post('CONNECT', { 'accept-version': '1.2', ...fields });
    await this.waitFor('CONNECTED', () => this.answers.get('CONNECTED'));
    return this;
  }

  send(destination: string, body: string | Buffer = '', fields: Fields = {}) {
    return this.confirm('SEND', { destination, ...fields }, body);
  }

  /** Sends each body, and waits for one receipt that covers them all. */
  sendAll(destination: string, texts: (string | Buffer)[], fields: Fields = {}) {
    for (const text of texts) this.post('SEND', { destination, ...fields }, text);
    return this.sync();
  }

  /** The subscription's id is its destination, unless `fields` gives one. */
  subscribe(destination: string, fields: Fields = {}) {
    return this.confirm('SUBSCRIBE', { destination, id: destination, ...fields });
  }

  unsubscribe(id: string, fields: Fields = {}) {
    return this.confirm('UNSUBSCRIBE', { id, ...fields });
  }

  ack(message: Received, fields: Fields = {}) {
    return this.confirm('ACK', { ...this.naming(message), ...fields });
  }

  nack(message: Received, fields: Fields = {}) {
    return this.confirm('NACK', { ...this.naming(message), ...fields });
  }

  /** Resolves with the header that puts a frame in the new transaction. */
  async begin(transaction = `t${++this.serial}`) {
    await this.confirm('BEGIN', { transaction });
    return { transaction };
  }

  commit(tx: Fields) {
    return this.confirm('COMMIT', tx);
  }

  abort(tx: Fields) {
    return this.confirm('ABORT', tx);
  }

  /** Resolves once all that was written before has taken effect. */
  sync() {
    return this.unsubscribe('no-such-subscription');
  }

  async disconnect(): Promise<void> {
    await this.confirm('DISCONNECT');
    await this.closed();
  }

  receive(): Promise<Received> {
    return this.waitFor('a message', () => this.inbox.shift());
  }

  receiveMany(count: number): Promise<Received[]> {
    return this.waitFor(`${count} messages`, () => this.inbox.length >= count && this.inbox.splice(0, count));
  }

  /** Resolves with the ERROR, once the broker has closed the connection after it. */
  async refusal(): Promise<Refusal> {
    await this.closed();
    const last = this.frames.at(-1);
    if (last?.command !== 'ERROR') throw new Error('The connection closed, and its last frame was no ERROR.');
    return new Refusal(last);
  }

  async closed(): Promise<void> {
    await this.patience(() => this.isClosed).catch((cause) => {
      throw new Error('The connection stayed open.', { cause });
    });
  }

  protected take(chunk: Buffer): void {
    this.chunks.push(chunk);
    this.missingBytes -= chunk.length;
    if (this.missingBytes > 0) return;
    let input = Buffer.concat(this.chunks);
    for (;;) {
      for (; input[0] === 10; input = input.subarray(1)) this.lineFeeds++;
      const { frame, size } = decode(input, this.version);
      this.missingBytes = size - input.length;
      if (!frame) break;
      this.file(frame);
      input = input.subarray(size);
    }
    this.chunks = [input];
  }

  private file(frame: Received): void {
    const { command, headers } = frame;
    this.frames.push(frame);
    if (command === 'MESSAGE') this.inbox.push(frame);
    else this.answers.set(command === 'RECEIPT' ? headers['receipt-id'] : command, frame);
    if (command === 'CONNECTED') this.version = headers.version;
  }

  private naming({ headers }: Received): Fields {
    if (this.version === '1.2') return { id: headers.ack ?? headers['message-id'] };
    return { 'message-id': headers['message-id'], subscription: headers.subscription };
  }

  private async waitFor<Found>(what: string, find: () => Found | undefined | false): Promise<Found> {
    let found: Found | undefined | false;
    const isOver = () => {
      found ||= find();
      return Boolean(found) || this.isClosed || this.answers.has('ERROR');
    };
    await this.patience(isOver).catch((cause) => {
      throw new Error(`Waited in vain for ${what}, with ${this.inbox.length} in the inbox.`, { cause });
    });
    if (found) return found;
    const error = this.answers.get('ERROR');
    throw error ? new Refusal(error) : new Error(`The connection closed before ${what} came.`);
  }
}

export class StreamClient<Socket extends Duplex = Duplex> extends Client {
  constructor(
    readonly socket: Socket,
    patience?: Patience,
  ) {
    super((bytes) => socket.write(bytes), patience);
    const close = () => {
      this.isClosed = true;
      socket.destroy();
    };
    socket.on('data', (chunk) => this.take(chunk));
    socket.on('end', close).on('close', close).on('error', close);
  }
}

export class WebSocketClient extends Client {
  /** Each WebSocket message that has come. */
  readonly parcels: { data: Buffer; isBinary: boolean }[] = [];
  closeCode: number | undefined;
  /** Whether `write` makes binary messages. */
  sendsBinary = false;

  constructor(
    readonly socket: WebSocket,
    patience?: Patience,
  ) {
    super((bytes) => socket.send(bytes, { binary: this.sendsBinary }), patience);
    socket.on('message', (data: Buffer, isBinary) => {
      this.parcels.push({ data, isBinary });
      this.take(data);
    });
    socket.on('error', () => {});
    socket.on('close', (code) => {
      this.isClosed = true;
      this.closeCode = code;
    });
  }
}

/** Opens a socket, which is closed when the test ends. It has yet to `logIn`. */
export async function tcpClient(url: string) {
  const { hostname, port } = new URL(url);
  const client = new StreamClient(connect({ host: hostname, port: Number(port), noDelay: true }));
  onTestFinished(() => void client.socket.destroy());
  await once(client.socket, 'connect');
  return client;
}

/** Opens a WebSocket, which is closed when the test ends. It has yet to `logIn`. */
export async function webSocketClient(url: string, protocols = ['v12.stomp'], options: ClientOptions = {}) {
  const client = new WebSocketClient(new WebSocket(url, protocols, options));
  onTestFinished(() => client.socket.terminate());
  await once(client.socket, 'open');
  return client;
}
