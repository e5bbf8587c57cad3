import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, WebSocket } from 'ws';
import { encode, type Fields, type Received } from '../../support/wire.ts';
import { frameReader } from '../stream.ts';

/** A connection that keeps nothing of what has passed, so that it can carry load for as long as is wanted. */
export class Line {
  onMessage: (message: Received) => void = () => {};
  private readonly socket: Duplex;
  private readonly owed: (() => void)[] = [];

  constructor(url: string, clientId: string, onError: (error: Received) => void) {
    const { protocol, hostname, port } = new URL(url);
    this.socket =
      protocol === 'ws:'
        ? createWebSocketStream(new WebSocket(url))
        : connect({ host: hostname, port: Number(port), noDelay: true });
    // Connections are meant to break here. The ledger is the judge of what that did.
    this.socket.on('error', () => {}).on('end', () => this.drop());
    this.socket.on(
      'data',
      frameReader((frame) => {
        if (this.socket.destroyed) return;
        if (frame.command === 'MESSAGE') this.onMessage(frame);
        if (frame.command === 'RECEIPT') this.owed.shift()?.();
        if (frame.command === 'ERROR') onError(frame);
      }),
    );
    this.post('CONNECT', { 'accept-version': '1.2', 'client-id': clientId });
  }

  get unconfirmed(): number {
    return this.owed.length;
  }

  post(command: string, fields: Fields, body?: Buffer): void {
    if (!this.socket.writableCorked) {
      this.socket.cork();
      process.nextTick(() => this.socket.uncork());
    }
    this.socket.write(encode(command, fields, body));
  }

  confirm(command: string, fields: Fields, body: Buffer | undefined, confirmed: () => void): void {
    this.owed.push(confirmed);
    this.post(command, { ...fields, receipt: 'r' }, body);
  }

  drop(): void {
    this.socket.destroy();
  }
}
