// `#socket` in package.json is this file for Node, and browser-socket.ts for browsers.
import { connect, isIP, type Socket as Stream } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { WebSocket } from 'ws';
import type { Authorities, Socket } from './browser-socket.ts';

export interface NodeSocket extends Socket {
  terminate(): void;
  pause(): void;
  resume(): void;
}

// STOMP has no standard port, so TCP needs one.
export const URL_PATTERN = /^(wss?:\/\/|(tcp|tls):\/\/[^/?#]+:\d+([/?#]|$))/i;
export const URL_ADVICE =
  'Give a ws://, wss://, tcp:// or tls:// URL, such as ws://localhost:61614 or tcp://localhost:61613, or a list of them.';

/** Node's TextEncoder is slower, since it has no pool of buffers. */
export function toUtf8(text: string): Uint8Array {
  return Buffer.from(text);
}

/** Node hands over all the frames of a read in one task, so what answers them is gathered by its end. */
export function whenGathered(write: () => void): void {
  queueMicrotask(write);
}

export function isWebSocket({ protocol }: URL): boolean {
  return protocol === 'ws:' || protocol === 'wss:';
}

export function openSocket(url: URL, authorities?: Authorities, protocols = ['v12.stomp']): NodeSocket {
  // Node takes any view of bytes, though its types name only Buffer.
  const ca = authorities as Buffer | undefined;
  if (isWebSocket(url)) return new WebSocket(url, protocols, { ca }) as unknown as NodeSocket;
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port);
  if (url.protocol === 'tcp:') return new StreamSocket(connect({ host, port }), 'connect');
  // RFC 6066, section 3: an address may not be given as the server's name.
  const servername = isIP(host) ? undefined : host;
  return new StreamSocket(connectTls({ host, port, servername, ca }), 'secureConnect');
}

/** A TCP or TLS stream with a WebSocket's interface. Each read is one message. */
class StreamSocket implements NodeSocket {
  binaryType = 'arraybuffer';
  onopen: Socket['onopen'] = () => {};
  onmessage: Socket['onmessage'] = () => {};
  onerror: Socket['onerror'] = () => {};
  onclose: Socket['onclose'] = () => {};

  constructor(
    private readonly stream: Stream,
    openEvent: 'connect' | 'secureConnect',
  ) {
    stream.setNoDelay();
    stream.on(openEvent, () => this.onopen());
    stream.on('data', (bytes) => this.onmessage({ data: arrayBufferOf(bytes) }));
    // When every address of a name refuses, Node's AggregateError has a code and no message.
    stream.on('error', ({ message, code }: NodeJS.ErrnoException) => this.onerror({ message: message || code }));
    stream.on('close', () => this.onclose());
  }

  send(data: Uint8Array | string): void {
    this.stream.write(data);
  }

  pause(): void {
    this.stream.pause();
  }

  resume(): void {
    this.stream.resume();
  }

  close(): void {
    this.stream.end();
  }

  terminate(): void {
    this.stream.destroy();
  }
}

function arrayBufferOf({ buffer, byteOffset, length }: Buffer): ArrayBuffer {
  return (length === buffer.byteLength ? buffer : buffer.slice(byteOffset, byteOffset + length)) as ArrayBuffer;
}
