import { connect as connectTcp, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { masked, messageReader, PING, upgradeRequest, wrapped } from './websocket.ts';

export interface Endpoint {
  /** `ws://`, `wss://`, `tcp://` or `tls://`. */
  url: string;
  /** A certificate to trust, in PEM. */
  ca?: string;
  /** Where to connect from, if not from wherever the kernel chooses. */
  from?: { localAddress: string; localPort: number };
}

// Each read is made a string at once, so all sockets can share one buffer.
const readBuffer = Buffer.allocUnsafe(1 << 20);

/** A byte stream to a broker. All that is written in one tick goes in one system call. */
export class Wire {
  readonly socket: Socket;
  private readonly isWebSocket: boolean;
  private read: (bytes: string) => void;
  private isOpen: boolean;
  private unsent = '';

  constructor({ url, ca, from }: Endpoint, onData: (bytes: string) => void) {
    const address = new URL(url);
    const { protocol, hostname, port } = address;
    if (!/^(wss?|tcp|tls):$/.test(protocol)) throw new Error(`${url} is not a ws, wss, tcp or tls URL.`);
    const isSecure = protocol === 'wss:' || protocol === 'tls:';
    const callback = (length: number): boolean => {
      this.read(readBuffer.toString('latin1', 0, length));
      return true;
    };
    const options = {
      host: hostname.replace(/^\[|\]$/g, ''),
      port: Number(port || (isSecure ? 443 : 80)),
      ...from,
      onread: { buffer: readBuffer, callback },
    };
    this.socket = (isSecure ? connectTls({ ...options, ca }) : connectTcp(options)).setNoDelay();
    this.isWebSocket = protocol.startsWith('ws');
    this.isOpen = !this.isWebSocket;
    this.read = this.isWebSocket ? this.upgrade(address, onData) : onData;
  }

  write(frame: string): void {
    this.queue(this.isWebSocket ? wrapped(frame) : frame);
  }

  /** Only on a WebSocket. */
  ping(): void {
    this.queue(wrapped('', PING));
  }

  private queue(bytes: string): void {
    if (this.unsent === '' && this.isOpen) process.nextTick(() => this.flush());
    this.unsent += bytes;
  }

  private flush(): void {
    if (this.socket.writable) this.socket.write(this.isWebSocket ? masked(this.unsent) : this.unsent, 'latin1');
    this.unsent = '';
  }

  private upgrade(address: URL, onData: (bytes: string) => void): (bytes: string) => void {
    let response = '';
    this.socket.write(upgradeRequest(address));
    return (bytes) => {
      response += bytes;
      const end = response.indexOf('\r\n\r\n');
      if (end < 0) return;
      if (!response.startsWith('HTTP/1.1 101')) {
        this.socket.destroy(new Error(`The WebSocket was refused: ${JSON.stringify(response.split('\r')[0])}`));
        return;
      }
      this.read = messageReader(onData, (message) => this.queue(message));
      this.isOpen = true;
      this.flush();
      this.read(response.slice(end + 4));
    };
  }
}
