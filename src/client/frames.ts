// STOMP 1.2 frames, kept as text wherever their bodies allow: joining strings costs far less than encoding each frame.
import { headerLine, unescaped } from '../frames/escapes.ts';
import { OBJECT } from './checks.ts';
import { ClientError } from './errors.ts';

/** Headers to send. One whose value is `undefined` is left out. */
export type Headers = Record<string, string | number | boolean | undefined>;

/** Text and bytes are sent as they are, and anything else as JSON. */
export type Body = string | Uint8Array | ArrayBuffer | object | number | boolean | null | undefined;

/** A frame to write. Its head is the command and the header lines, to which more lines can be added. */
export interface Outgoing {
  readonly head: string;
  readonly body: string | Uint8Array;
}

const [NUL, LF] = [0, 10];
/** The helper writes these itself, so that the headers of a received message can be passed on whole. */
const FRAMING = new Set(['destination', 'receipt', 'transaction', 'content-length', 'producer-sequence']);

export const encoder: InstanceType<typeof TextEncoder> = new TextEncoder();
export const decoder: InstanceType<typeof TextDecoder> = new TextDecoder('utf-8', { ignoreBOM: true });

export function lineOf(name: string, value: Headers[string]): string {
  return value === undefined ? '' : headerLine(name, textOf(name, value), '1.2');
}

export function frameOf(command: string, headers: Headers, body: Outgoing['body'] = ''): Outgoing {
  let head = `${command}\n`;
  for (const name of Object.keys(headers)) head += lineOf(name, headers[name]);
  return withBody(head, body);
}

// STOMP 1.2, "Value Encoding": CONNECT has no escapes.
export function connectFrame(headers: Headers): string {
  let head = 'CONNECT\n';
  for (const [name, value] of Object.entries(headers)) {
    if (value === undefined) continue;
    if (/[\r\n]/.test(textOf(name, value))) throw badHeader(name, 'can hold no line break');
    head += `${name}:${value}\n`;
  }
  return `${head}\n\0`;
}

export function sendFrame(destination: string, body: Body, headers: Headers | undefined): Outgoing {
  let head = `SEND\n${lineOf('destination', destination)}`;
  if (headers) for (const name of Object.keys(headers)) if (!FRAMING.has(name)) head += lineOf(name, headers[name]);
  if (body === undefined) return withBody(head, '');
  // Copied, since the caller may use the buffer again before the frame is written.
  if (body instanceof ArrayBuffer) return withBody(head, new Uint8Array(body).slice());
  if (ArrayBuffer.isView(body)) {
    return withBody(head, new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice());
  }
  const isTyped = headers !== undefined && 'content-type' in headers;
  if (typeof body === 'string')
    return withBody(isTyped ? head : `${head}content-type:text/plain;charset=utf-8\n`, body);
  const json: string | undefined = JSON.stringify(body);
  // A Blob, a Map or a promise that was not awaited would arrive as an empty object.
  if (json === undefined || (json === '{}' && !OBJECT.fits(body))) {
    const type = Object.prototype.toString.call(body).slice('[object '.length, -1);
    throw new ClientError('bad-option', `A body of type ${type} cannot be sent. Give text, bytes or JSON.`);
  }
  // JSON has no NUL.
  return { head: isTyped ? head : `${head}content-type:application/json\n`, body: json };
}

/** Text counts as a byte for each character. */
export function sizeOf({ head, body }: Outgoing): number {
  return head.length + body.length;
}

// STOMP 1.2, "Header content-length": it is needed only for a body that may hold a NUL.
function withBody(head: string, body: Outgoing['body']): Outgoing {
  if (typeof body === 'string' && !body.includes('\0')) return { head, body };
  const bytes = typeof body === 'string' ? encoder.encode(body) : body;
  return { head: `${head}content-length:${bytes.length}\n`, body: bytes };
}

function textOf(name: string, value: unknown): string {
  const type = typeof value;
  if (type !== 'string' && type !== 'number' && type !== 'boolean' && type !== 'bigint') {
    throw badHeader(name, 'must be a string, a number or a boolean');
  }
  const text = String(value);
  if (name === '' || name.includes('\0') || text.includes('\0'))
    throw badHeader(name, 'needs a name, and can hold no NUL');
  return text;
}

function badHeader(name: string, rule: string): ClientError {
  return new ClientError('bad-header', `The header ${JSON.stringify(name)} cannot be sent. A header ${rule}.`);
}

/** A frame from the broker. Most of its headers are never read, so each is looked for only when it is wanted. */
export class Frame {
  /** `head` runs from the command to the blank line. The broker ends its lines with LF alone. */
  constructor(
    private readonly head: string,
    readonly body: string | Uint8Array,
  ) {}

  is(command: 'MESSAGE' | 'RECEIPT' | 'CONNECTED' | 'ERROR'): boolean {
    return this.head.startsWith(command);
  }

  /** `name` must have no character that needs an escape. */
  header(name: string): string | undefined {
    const { head } = this;
    for (let at = head.indexOf(name); at >= 0; at = head.indexOf(name, at + 1)) {
      const colon = at + name.length;
      if (head[at - 1] !== '\n' || head[colon] !== ':') continue;
      return unescaped(head.slice(colon + 1, head.indexOf('\n', colon)), '1.2');
    }
    return undefined;
  }

  headers(): Record<string, string> {
    const lines = this.head.split('\n').slice(1, -2);
    // STOMP 1.2, "Repeated Header Entries": only the first is used.
    return Object.fromEntries(lines.reverse().map(fieldIn));
  }
}

function fieldIn(line: string): [name: string, value: string] {
  const colon = line.indexOf(':');
  return [unescaped(line.slice(0, colon), '1.2'), unescaped(line.slice(colon + 1), '1.2')];
}

/** Turns a socket's data into frames. Text is one WebSocket message, and so one frame. Bytes may be cut anywhere. */
export class FrameReader {
  private chunks: Uint8Array[] = [];
  private heldBytes = 0;
  /** The size of the unfinished frame, once its head has come. */
  private neededBytes = 0;

  constructor(private readonly onFrame: (frame: Frame) => void) {}

  read(data: string | ArrayBuffer): void {
    if (typeof data !== 'string') {
      this.readBytes(new Uint8Array(data));
      return;
    }
    const blankLine = data.indexOf('\n\n');
    // A heart-beat has none.
    if (blankLine > 0) this.onFrame(new Frame(data.slice(0, blankLine + 2), data.slice(blankLine + 2, -1)));
  }

  private readBytes(chunk: Uint8Array): void {
    this.chunks.push(chunk);
    this.heldBytes += chunk.length;
    if (this.heldBytes < this.neededBytes) return;
    const bytes = joined(this.chunks);
    let start = 0;
    for (this.neededBytes = 0; ; ) {
      // STOMP 1.2, "STOMP Frames" and "Heart-beating": line ends may come between frames.
      while (bytes[start] === LF) start++;
      const bodyStart = afterBlankLine(bytes, start);
      if (bodyStart < 0) break;
      const head = decoder.decode(bytes.subarray(start, bodyStart));
      const length = new Frame(head, '').header('content-length');
      const end = length === undefined ? bytes.indexOf(NUL, bodyStart) : bodyStart + Number(length);
      if (end >= bytes.length) this.neededBytes = end + 1 - start;
      if (!(end >= bodyStart && end < bytes.length)) break;
      start = end + 1;
      // A copy, so that a message's `bytes.buffer` is its body and nothing else.
      this.onFrame(new Frame(head, bytes.slice(bodyStart, end)));
    }
    this.heldBytes = bytes.length - start;
    this.chunks = this.heldBytes > 0 ? [bytes.subarray(start)] : [];
  }
}

function afterBlankLine(bytes: Uint8Array, start: number): number {
  for (let at = bytes.indexOf(LF, start); at >= 0; at = bytes.indexOf(LF, at + 1))
    if (bytes[at + 1] === LF) return at + 2;
  return -1;
}

export function joined(parts: Uint8Array[]): Uint8Array {
  if (parts.length === 1) return parts[0] as Uint8Array;
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let filled = 0;
  for (const part of parts) {
    bytes.set(part, filled);
    filled += part.length;
  }
  return bytes;
}
