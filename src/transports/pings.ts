import { writePing } from './websocket-frames.ts';

/** Numbers a WebSocket's pings. A pong echoes its ping (RFC 6455, 5.5.3), and so shows that all before that arrived. */
export class Pings {
  /** The highest number that the client has echoed, or 0. */
  answered = 0;
  private sent = 0;

  next(): number {
    return ++this.sent;
  }

  /** Gives the index after the frame. */
  write(into: Buffer, at: number, number: number): number {
    return writePing(into, at, String(number));
  }

  /** Returns whether the pong answers a ping that was sent, and that no earlier pong covered. */
  answer(payload: Buffer): boolean {
    const text = payload.toString('latin1');
    const number = /^\d+$/.test(text) ? Number(text) : 0;
    if (number <= this.answered || number > this.sent) return false;
    this.answered = number;
    return true;
  }
}
