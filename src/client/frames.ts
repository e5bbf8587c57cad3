// Frames are read and written by stomp.js's codec, but not through its Client, which trims header values, reads the
// `\n` of `C:\new` as a line break, never escapes header names, and cannot ask for a receipt on COMMIT.
import { FrameImpl, Parser } from '@stomp/stompjs';
import { ClientError } from './errors.ts';

/** Headers to send. One whose value is `undefined` is left out. */
export type Headers = Record<string, string | number | boolean | undefined>;

/** Text and bytes are sent as they are, and anything else as JSON. */
export type Body = string | Uint8Array | ArrayBuffer | object | number | boolean | null | undefined;

export interface Frame {
  command: string;
  headers: Record<string, string>;
  body: Uint8Array;
}

const ESCAPED: Record<string, string> = { '\\': '\\\\', '\r': '\\r', '\n': '\\n', ':': '\\c' };
const UNESCAPED = Object.fromEntries(Object.entries(ESCAPED).map(([plain, escaped]) => [escaped, plain]));
const encoder = new TextEncoder();

export function encodeFrame(command: string, headers: Headers, body?: Uint8Array): Uint8Array {
  // STOMP has no escape for NUL, and none at all in CONNECT.
  const isConnect = command === 'CONNECT';
  const unfit = isConnect ? /[\0\r\n]/ : /\0/;
  const written: Record<string, string> = {};
  for (const [name, value] of Object.entries(headers)) {
    if (value === undefined) continue;
    const text = String(value);
    if (name === '' || unfit.test(name) || unfit.test(text)) {
      const rule = `needs a name, and can hold no NUL${isConnect ? ' or line break' : ''}`;
      throw new ClientError('bad-header', `The header ${JSON.stringify(name)} cannot be sent. A header ${rule}.`);
    }
    written[escapeText(name)] = isConnect ? text : escapeText(text);
  }
  const frame = FrameImpl.marshall({ command, headers: written, binaryBody: body });
  return typeof frame === 'string' ? encoder.encode(frame) : new Uint8Array(frame);
}

/** `own` beats the caller's headers, so that those of a received message can be passed on whole. */
export function encodeSend(destination: string, body: Body, headers: Headers, own: Headers): Uint8Array {
  const [bytes, type] = encodeBody(body);
  const framing = { destination, receipt: undefined, transaction: undefined, 'content-length': undefined };
  return encodeFrame('SEND', { 'content-type': type, ...headers, ...framing, ...own }, bytes);
}

function encodeBody(body: Body): [bytes: Uint8Array, contentType?: string] {
  if (typeof body === 'string') return [encoder.encode(body), 'text/plain;charset=utf-8'];
  if (body === undefined) return [new Uint8Array()];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  return [encoder.encode(JSON.stringify(body)), 'application/json'];
}

/** Returns a function to feed with the socket's data. */
export function frameReader(onFrame: (frame: Frame) => void): (data: string | ArrayBuffer) => void {
  const parser = new Parser(
    ({ command = '', headers, binaryBody = new Uint8Array() }) => {
      // Reversed, because the first of repeated headers wins.
      const entries = headers.reverse().map(([name, value]) => [unescapeText(name), unescapeText(value)]);
      onFrame({ command, headers: Object.fromEntries(entries), body: binaryBody });
    },
    () => {},
  );
  return (data) => parser.parseChunk(data);
}

function escapeText(text: string): string {
  return text.replace(/[\\\r\n:]/g, (plain) => ESCAPED[plain] as string);
}

function unescapeText(text: string): string {
  return text.includes('\\') ? text.replace(/\\./g, (escaped) => UNESCAPED[escaped] ?? escaped) : text;
}

// Not `randomUUID`, which pages served over plain HTTP lack.
const ID_PREFIX = Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join('');
let idCount = 0;

/** An id that no other client will ever make. */
export function uniqueId(): string {
  return `${ID_PREFIX}-${(idCount++).toString(36)}`;
}
