// `#socket` in package.json is this file for browsers, and node-socket.ts for Node.

/** The part of a WebSocket that the client uses, and `terminate`, which only Node's sockets have. */
export interface Socket {
  binaryType: string;
  onopen: () => void;
  onmessage: (event: { data: string | ArrayBuffer }) => void;
  onerror: (event: { message?: string }) => void;
  onclose: () => void;
  send(data: Uint8Array | string): void;
  close(): void;
  terminate?(): void;
}

/** Certificates in PEM, to trust in place of the usual authorities. */
export type Authorities = string | Uint8Array | readonly (string | Uint8Array)[];

export const URL_PATTERN: RegExp = /^wss?:\/\//i;
export const URL_ADVICE: string = 'Give a URL such as ws://localhost:61614, or a list of them.';

const encoder = new TextEncoder();

export const toUtf8: (text: string) => Uint8Array = (text) => encoder.encode(text);

declare const WebSocket: new (url: URL, protocol: string) => Socket;

export const openSocket: (url: URL, ca?: Authorities) => Socket = (url) => new WebSocket(url, 'v12.stomp');
