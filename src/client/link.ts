import { openSocket } from '#socket';
import type { Socket } from './browser-socket.ts';
import { ClientError, isPassing, isUndecided } from './errors.ts';
import { encodeFrame, type Frame, frameReader, type Headers, uniqueId } from './frames.ts';
import type { Settings } from './options.ts';

/** Told what became of some frames. Exactly one of these is called. */
export interface Outcome {
  confirmed?(headers: Frame['headers']): void;
  /** The broker refused these very frames. The link stays open, unless it said so in an ERROR. */
  refused?(error: ClientError): void;
  /** Whether it takes a refusal that may pass. If not, that ends the link, and the frames are `lost`. */
  retriesItself?: boolean;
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
const MOST_SILENT_BEATS = 2;
/** The broker may give up on these before it has read the frame's `receipt` header. */
const UNREADABLE = new Set(['bad-frame', 'bad-header', 'frame-too-large', 'headers-too-large']);

/** One socket, from CONNECT to its end. It is never reopened, so what is written to it cannot reach a later one. */
export class Link {
  /** Who takes the messages of each subscription id. */
  readonly receivers = new Map<string, (frame: Frame) => void>();
  private readonly socket: Socket;
  private readonly heartbeat: number;
  private readonly unconfirmed = new Map<string, Outcome>();
  private unsent: Uint8Array[] = [];
  private ending: ClientError | undefined;
  private beats: ReturnType<typeof setInterval> | undefined;
  private silentBeats = 0;

  constructor(
    url: URL,
    login: Headers,
    { heartbeat, ca }: Pick<Settings, 'heartbeat' | 'ca'>,
    private readonly events: LinkEvents,
  ) {
    const terms = { 'accept-version': '1.2', host: url.hostname, 'heart-beat': `${heartbeat},${heartbeat}` };
    const connect = encodeFrame('CONNECT', { ...login, ...terms, refusals: 'receipt' });
    const read = frameReader((frame) => this.receive(frame));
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
      read(data);
    };
  }

  get isOpen(): boolean {
    return this.ending === undefined;
  }

  /** Writes frames, of which the last must ask for `receipt`. */
  write(frames: Uint8Array[], receipt: string, outcome: Outcome): void {
    if (this.ending) {
      outcome.lost?.(this.ending);
      return;
    }
    this.unconfirmed.set(receipt, outcome);
    if (this.unsent.length === 0) queueMicrotask(() => this.flush());
    for (const frame of frames) this.unsent.push(frame);
  }

  /** Writes one frame, and resolves once nothing more will be heard of it: to its refusal, if it had one. */
  tell(command: string, headers: Headers, body?: Uint8Array): Promise<ClientError | undefined> {
    const receipt = uniqueId();
    return new Promise((resolve) => {
      const done = (): void => resolve(undefined);
      const frame = encodeFrame(command, { ...headers, receipt }, body);
      this.write([frame], receipt, { confirmed: done, refused: resolve, lost: done, retriesItself: true });
    });
  }

  end(error: ClientError, culprit?: Outcome): void {
    if (this.ending) return;
    this.ending = error;
    clearInterval(this.beats);
    // `close` in Node would hold the process for a reply that a dead broker never sends.
    if (this.socket.terminate) this.socket.terminate();
    else this.socket.close();
    for (const outcome of this.unconfirmed.values()) {
      if (outcome === culprit) outcome.refused?.(error);
      else outcome.lost?.(error);
    }
    this.unconfirmed.clear();
    this.events.ended(error);
  }

  private flush(): void {
    const frames = this.unsent;
    this.unsent = [];
    if (this.ending) return;
    const bytes = new Uint8Array(frames.reduce((sum, frame) => sum + frame.length, 0));
    let filled = 0;
    for (const frame of frames) {
      bytes.set(frame, filled);
      filled += frame.length;
    }
    for (let at = 0; at < filled; at += CHUNK_BYTES) this.socket.send(bytes.subarray(at, at + CHUNK_BYTES));
  }

  private receive(frame: Frame): void {
    if (this.ending) return;
    const { command, headers } = frame;
    if (command === 'MESSAGE') {
      this.receivers.get(headers.subscription as string)?.(frame);
    } else if (command === 'RECEIPT') {
      this.settle(headers);
    } else if (command === 'CONNECTED') {
      if (this.heartbeat > 0) this.beats = setInterval(() => this.beat(), this.heartbeat);
      this.events.opened();
    } else if (command === 'ERROR') {
      const error = new ClientError(headers.code ?? 'refused', headers.message ?? 'The broker sent an ERROR.');
      this.end(error, isPassing(error) ? undefined : this.culpritOf(headers));
    }
  }

  private settle(headers: Frame['headers']): void {
    const { 'receipt-id': receipt = '', refused, message = 'The broker refused the frame.' } = headers;
    const outcome = this.unconfirmed.get(receipt);
    const refusal = refused === undefined ? undefined : new ClientError(refused, message);
    if (refusal && isPassing(refusal) && !isUndecided(refusal) && !outcome?.retriesItself) {
      this.end(refusal);
      return;
    }
    this.unconfirmed.delete(receipt);
    if (refusal) outcome?.refused?.(refusal);
    else outcome?.confirmed?.(headers);
  }

  private culpritOf({ 'receipt-id': receipt, transaction, code = '' }: Frame['headers']): Outcome | undefined {
    if (receipt !== undefined) return this.unconfirmed.get(receipt);
    // Receipts for all earlier frames come before an ERROR, so the oldest write still waiting is the one.
    return transaction !== undefined || UNREADABLE.has(code) ? this.unconfirmed.values().next().value : undefined;
  }

  /** Counts beats and not time, so that a pause of this process is not taken for the broker's silence. */
  private beat(): void {
    if (++this.silentBeats <= MOST_SILENT_BEATS) this.socket.send(HEART_BEAT);
    else this.end(new ClientError('heart-beat-timeout', 'The broker has gone silent.'));
  }
}
