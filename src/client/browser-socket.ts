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

/** Writes that come closer together than this are worth gathering. */
const BUSY_MS = 2;
const waiting: (() => void)[] = [];
let lastWriteAt = -Infinity;
let channel: { port1: { onmessage: (() => void) | null }; port2: { postMessage(value: 0): void } } | undefined;

declare const MessageChannel: new () => NonNullable<typeof channel>;

/**
 * Calls `write` once there is no more to gather. A browser hands over each message in a task of its own, and a write
 * costs it far more than a frame does. So a busy client first lets the tasks that wait run. A quiet one writes in this
 * task, since a page that is closing has no other.
 */
export function whenGathered(write: () => void): void {
  const isBusy = performance.now() - lastWriteAt < BUSY_MS;
  lastWriteAt = performance.now();
  if (!isBusy) {
    queueMicrotask(write);
  } else if (waiting.push(write) === 1) {
    // Not a timer, which a hidden tab would delay by a second.
    channel ??= new MessageChannel();
    const { port1, port2 } = channel;
    port1.onmessage = () => {
      port1.onmessage = null;
      for (const task of waiting.splice(0)) task();
    };
    port2.postMessage(0);
  }
}

declare const WebSocket: new (url: URL, protocol: string) => Socket;

export const openSocket: (url: URL, ca?: Authorities) => Socket = (url) => new WebSocket(url, 'v12.stomp');
