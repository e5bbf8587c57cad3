// `#websocket` in package.json is this file for browsers, and the `ws` package for Node, which has no WebSocket before 22.

/** What the two have in common, and `terminate`, which only `ws` has. */
export interface Socket {
  binaryType: string;
  onopen: () => void;
  onmessage: (event: { data: string | ArrayBuffer }) => void;
  onerror: (event: { message?: string }) => void;
  onclose: () => void;
  send(data: Uint8Array): void;
  close(): void;
  terminate?(): void;
}

export const { WebSocket } = globalThis as unknown as { WebSocket: new (url: string, protocols: string[]) => Socket };
