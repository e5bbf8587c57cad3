import { openSocket, toUtf8, whenGathered } from '#socket';
import type { Socket } from './browser-socket.ts';
import { ClientError, isAuthorizerDown, isTransient } from './errors.ts';
import { connectFrame, type Frame, FrameReader, type Headers, joined, type Outgoing } from './frames.ts';
import type { Settings } from './options.ts';

/** Told what became of some frames. Exactly one of these is called. */
export interface Outcome {
  confirmed?(receipt: Frame): void;
  /** The broker refused these very frames. The link stays open, unless it said so in an ERROR. */
  refused?(error: ClientError): void;
  /** Whether it takes a refusal that may pass. If not, that ends the link, and the frames are `lost`. */
  readonly retriesItself?: boolean;
  /** The link ended first. The frames may or may not have taken effect. */
  lost?(error: ClientError): void;
}

export interface LinkEvents {
  opened(): void;
  ended(error: ClientError): void;
}

/** Small frames share a WebSocket message and large ones are cut, so no limit on such messages is ever met. */
const CHUNK_BYTES = 64 * 1024;
const HEART_BEAT = new Uint8Array([10]);
const BEGIN: Outgoing = { head: 'BEGIN\n', body: '' };
const MOST_SILENT_BEATS = 2;
/** The broker may give up on these before it has read the frame's `receipt` header. */
const UNREADABLE = new Set(['bad-frame', 'bad-header', 'frame-too-large', 'headers-too-large']);

/** One socket, from CONNECT to its end. It is never reopened, so what is written to it cannot reach a later one. */
export class Link {
  /** Who takes the messages of each subscription id. */
  readonly receivers = new Map<string, (frame: Frame) => void>();
  private readonly socket: Socket;
  private readonly heartbeat: number;
  /**
   * The outcomes of the latest receipts, of which the oldest is still awaited. A Map that changed this often would
   * keep its old entries alive, and double the cost of garbage collection.
   */
  private unconfirmed: (Outcome | undefined)[] = [];
  private lastReceipt = 0;
  /** What has been written in this turn is these bytes, and then this text. */
  private unsentBytes: Uint8Array[] = [];
  private unsentText = '';
  private ending: ClientError | undefined;
  private beats: ReturnType<typeof setInterval> | undefined;
  private silentBeats = 0;

  constructor(
    url: URL,
    login: Headers,
    { heartbeat, ca }: Pick<Settings, 'heartbeat' | 'ca'>,
    private readonly events: LinkEvents,
  ) {
    const protocol = { 'accept-version': '1.2', host: url.hostname, 'heart-beat': `${heartbeat},${heartbeat}` };
    // As text, so that the broker answers in text where it can.
    const connect = connectFrame({ ...login, ...protocol, refusals: 'receipt' });
    const reader = new FrameReader((frame) => this.receive(frame));
    const lose = (why: string): void => this.end(new ClientError('connection-lost', `${url.host}: ${why}`));
    const socket = openSocket(url, ca);
    this.socket = socket;
    this.heartbeat = heartbeat;
    socket.binaryType = 'arraybuffer';
    socket.onopen = () => socket.send(connect);
    socket.onerror = ({ message }) => lose(message || 'the connection failed');
    socket.onclose = () => lose('the connection closed');
    socket.onmessage = ({ data }) => {
      this.silentBeats = 0;
      reader.read(data);
    };
  }

  get isOpen(): boolean {
    return this.ending === undefined;
  }

  /** Writes a frame with `moreLines` among its headers. Given an `outcome`, it asks for a receipt. */
  write({ head, body }: Outgoing, outcome?: Outcome, moreLines = ''): void {
    if (this.ending) {
      outcome?.lost?.(this.ending);
      return;
    }
    if (this.unsentText === '') whenGathered(() => this.flush());
    if (outcome) this.unconfirmed.push(outcome);
    const start = outcome ? `${head}${moreLines}receipt:${++this.lastReceipt}\n\n` : `${head}${moreLines}\n`;
    if (typeof body === 'string') {
      this.unsentText += `${start}${body}\0`;
    } else {
      this.unsentBytes.push(toUtf8(this.unsentText + start), body);
      this.unsentText = '\0';
    }
  }

  /** Writes frames as one transaction. The last of them is the COMMIT, or whatever else ends it. */
  writeTransaction(frames: readonly Outgoing[], outcome: Outcome): void {
    const line = `transaction:${this.lastReceipt}\n`;
    this.write(BEGIN, undefined, line);
    for (const frame of frames) this.write(frame, frame === frames.at(-1) ? outcome : undefined, line);
  }

  /** Writes one frame, and resolves at its receipt or the link's end. If it is refused, it resolves to the refusal. */
  request(frame: Outgoing): Promise<ClientError | undefined> {
    return new Promise((resolve) => {
      const done = (): void => resolve(undefined);
      this.write(frame, { confirmed: done, refused: resolve, lost: done, retriesItself: true });
    });
  }

  end(error: ClientError, culprit?: Outcome): void {
    if (this.ending) return;
    this.ending = error;
    clearInterval(this.beats);
    // `close` in Node would hold the process for a reply that a dead broker never sends.
    if (this.socket.terminate) this.socket.terminate();
    else this.socket.close();
    for (const outcome of this.unconfirmed) {
      if (outcome === culprit) outcome?.refused?.(error);
      else outcome?.lost?.(error);
    }
    this.unconfirmed = [];
    this.events.ended(error);
  }

  private flush(): void {
    const bytes = joined([...this.unsentBytes, toUtf8(this.unsentText)]);
    this.unsentBytes = [];
    this.unsentText = '';
    if (this.ending) return;
    for (let at = 0; at < bytes.length; at += CHUNK_BYTES) this.socket.send(bytes.subarray(at, at + CHUNK_BYTES));
  }

  private receive(frame: Frame): void {
    if (this.ending) return;
    if (frame.is('MESSAGE')) {
      this.receivers.get(frame.header('subscription') as string)?.(frame);
    } else if (frame.is('RECEIPT')) {
      this.settle(frame);
    } else if (frame.is('CONNECTED')) {
      if (this.heartbeat > 0) this.beats = setInterval(() => this.beat(), this.heartbeat);
      this.events.opened();
    } else if (frame.is('ERROR')) {
      const message = frame.header('message') ?? 'The broker sent an ERROR.';
      const error = new ClientError(frame.header('code') ?? 'refused', message);
      this.end(error, isTransient(error) ? undefined : this.culpritOf(frame, error));
    }
  }

  private settle(frame: Frame): void {
    const { unconfirmed } = this;
    const index = this.indexOf(frame.header('receipt-id'));
    const outcome = unconfirmed[index];
    if (!outcome) return;
    const code = frame.header('refused');
    const refusal = code && new ClientError(code, frame.header('message') ?? 'The broker refused the frame.');
    if (refusal && isTransient(refusal) && !isAuthorizerDown(refusal) && !outcome.retriesItself) {
      this.end(refusal);
      return;
    }
    unconfirmed[index] = undefined;
    while (unconfirmed.length > 0 && !unconfirmed[0]) unconfirmed.shift();
    if (refusal) outcome.refused?.(refusal);
    else outcome.confirmed?.(frame);
  }

  private indexOf(receipt: string | undefined): number {
    return this.unconfirmed.length - 1 - (this.lastReceipt - Number(receipt));
  }

  private culpritOf(frame: Frame, { code }: ClientError): Outcome | undefined {
    const receipt = frame.header('receipt-id');
    if (receipt !== undefined) return this.unconfirmed[this.indexOf(receipt)];
    // Receipts for all earlier frames come before an ERROR, so the oldest write still waiting is the one.
    const isAboutFrame = frame.header('transaction') !== undefined || UNREADABLE.has(code);
    return isAboutFrame ? this.unconfirmed[0] : undefined;
  }

  /** Counts beats and not time, so that a pause of this process is not taken for the broker's silence. */
  private beat(): void {
    if (++this.silentBeats <= MOST_SILENT_BEATS) this.socket.send(HEART_BEAT);
    else this.end(new ClientError('heart-beat-timeout', 'The broker has gone silent.'));
  }
}
