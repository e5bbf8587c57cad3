// The client's own link will not do here. It speaks only STOMP 1.2, and packs frames into binary WebSocket messages,
// which ActiveMQ ignores.
import { isUtf8 } from 'node:buffer';
import { HANDSHAKE_MS } from '../client/backoff.ts';
import { isWebSocket, type NodeSocket, openSocket } from '../client/node-socket.ts';
import { Decoder } from '../frames/decoder.ts';
import { type Frame, NO_BYTES, VERSIONS, type Version } from '../frames/frame.ts';
import { type HeaderFields, writeHeaders } from '../frames/headers.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Endpoint } from './endpoint.ts';

/** The brokers whose headers need translating. */
export type Product = 'hoofbeat' | 'activemq' | 'rabbitmq' | 'other';

/** Why a link ended, or a frame was refused. */
export interface Problem {
  message: string;
  /** The broker said so in an ERROR frame. */
  isRefusal: boolean;
  /** Only Hoofbeat gives one. */
  code?: string | undefined;
}

export interface LinkEvents {
  opened(link: BrokerLink): void;
  received?(message: Frame): void;
  ended(problem: Problem): void;
}

/** It is not called if the link ends first. */
type OnAnswer = (refusal: Problem | undefined) => void;

const HEART_BEAT_MS = 10_000;
// ActiveMQ allows no lateness at all, so beats go out twice as often as promised.
const TICK_MS = HEART_BEAT_MS / 2;
const MOST_SILENT_BEATS = 3;
/** Above the 100 MiB that ActiveMQ allows by default. */
const FRAME_LIMITS = { maxFrameBytes: 256 * 1024 * 1024, maxHeaderBytes: 16 * 1024 * 1024 };
const LONGEST_PROBLEM = 500;
const SUBPROTOCOLS = ['v12.stomp', 'v11.stomp', 'v10.stomp'];
const NUL = Buffer.of(0);

/** One connection to any STOMP broker, from CONNECT to its end. */
export class BrokerLink {
  version: Version = '1.0';
  product: Product = 'other';
  private readonly socket: NodeSocket;
  private readonly isWebSocket: boolean;
  private readonly decoder = new Decoder(FRAME_LIMITS);
  private readonly awaited = new Map<string, OnAnswer>();
  private lastReceipt = 0;
  private unsent: Buffer[] = [];
  private alarm: Alarm;
  private silentMs = 0;
  private isPaused = false;
  private hasEnded = false;

  constructor(
    endpoint: Endpoint,
    clientId: string | undefined,
    private readonly clock: Clock,
    private readonly events: LinkEvents,
  ) {
    this.isWebSocket = isWebSocket(endpoint.url);
    this.socket = openSocket(endpoint.url, endpoint.ca, SUBPROTOCOLS);
    this.socket.binaryType = 'arraybuffer';
    this.socket.onopen = () => this.socket.send(connectFrame(endpoint, clientId));
    this.socket.onmessage = ({ data }) => this.read(typeof data === 'string' ? Buffer.from(data) : Buffer.from(data));
    this.socket.onerror = ({ message }) => this.lose(message || 'The connection failed.');
    this.socket.onclose = () => this.lose('The connection closed.');
    this.alarm = clock.after(HANDSHAKE_MS, () => this.lose('No answer came to CONNECT.'));
  }

  /** How many frames await their receipts. */
  get unanswered(): number {
    return this.awaited.size;
  }

  get isInMidFrame(): boolean {
    return this.decoder.leastFrameBytes > 0;
  }

  /** With `onAnswer`, it asks for a receipt. */
  send(command: string, headers: HeaderFields, onAnswer?: OnAnswer, body = NO_BYTES): void {
    if (this.hasEnded) return;
    let head = `${command}\n`;
    if (onAnswer) {
      this.awaited.set(String(++this.lastReceipt), onAnswer);
      head += `receipt:${this.lastReceipt}\n`;
    }
    const parts = [Buffer.from(`${head}${writeHeaders(headers, this.version)}\n`), body, NUL];
    if (this.isWebSocket) {
      // ActiveMQ reads one frame from each message, and only from text messages.
      const frame = Buffer.concat(parts);
      this.socket.send(isUtf8(body) ? frame.toString() : frame);
      return;
    }
    if (this.unsent.length === 0) queueMicrotask(() => this.flush());
    this.unsent.push(...parts);
  }

  /** While it does not read, the broker's silence does not count. */
  setPaused(isPaused: boolean): void {
    if (isPaused === this.isPaused) return;
    this.isPaused = isPaused;
    if (isPaused) this.socket.pause();
    else this.socket.resume();
  }

  end(problem: Problem): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.alarm.cancel();
    this.socket.terminate();
    this.events.ended(problem);
  }

  lose(message: string): void {
    this.end({ message, isRefusal: false });
  }

  private flush(): void {
    if (!this.hasEnded) this.socket.send(Buffer.concat(this.unsent));
    this.unsent = [];
  }

  private read(bytes: Buffer): void {
    this.silentMs = 0;
    this.decoder.push(bytes);
    try {
      for (let frame = this.decoder.next(); frame && !this.hasEnded; frame = this.decoder.next()) this.handle(frame);
    } catch (error) {
      if (!(error instanceof StompError)) throw error;
      this.lose(`What it sent is not STOMP that can be read (${error.code}). Check the port and the scheme.`);
    }
  }

  private handle(frame: Frame): void {
    const { command } = frame;
    if (command === 'MESSAGE') this.events.received?.(frame);
    else if (command === 'RECEIPT') this.answer(frame, undefined);
    else if (command === 'CONNECTED') this.open(frame);
    else if (command === 'ERROR') this.refuse(frame);
    else throw new StompError('unknown-command', 'A broker sends no such command.');
  }

  private open({ headers }: Frame): void {
    this.version = VERSIONS.find((version) => version === headers.get('version')) ?? '1.0';
    this.decoder.version = this.version;
    // Artemis calls itself ActiveMQ-Artemis, and so is "other".
    const name = /^(hoofbeat|activemq|rabbitmq)(\/|$)/i.exec(headers.get('server') ?? '')?.[1];
    this.product = (name?.toLowerCase() ?? 'other') as Product;
    const [sendsMs = 0, expectsMs = 0] = (headers.get('heart-beat') ?? '').split(',').map(Number);
    this.alarm.cancel();
    this.keepBeating(expectsMs > 0, sendsMs > 0 ? Math.max(sendsMs, HEART_BEAT_MS) * MOST_SILENT_BEATS : Infinity);
    this.events.opened(this);
  }

  /** Counts ticks and not time, so that a pause of this process is not taken for the broker's silence. */
  private keepBeating(isExpected: boolean, longestSilenceMs: number): void {
    this.alarm = this.clock.after(TICK_MS, () => {
      this.keepBeating(isExpected, longestSilenceMs);
      this.silentMs = this.isPaused ? 0 : this.silentMs + TICK_MS;
      if (this.silentMs > longestSilenceMs) this.lose('The broker has gone silent.');
      else if (isExpected) this.socket.send('\n');
    });
  }

  /** ActiveMQ stays open after refusing a frame, and goes on to answer the later ones. */
  private refuse(frame: Frame): void {
    const { headers, body } = frame;
    // RabbitMQ's `message` is only a title, and ActiveMQ's body is a stack trace.
    const [title = '', detail = ''] = [headers.get('message'), body.toString().split('\n', 1)[0]];
    const text = detail.includes(title) ? detail : `${title} ${detail}`.trim();
    const message = text.slice(0, LONGEST_PROBLEM) || 'The broker sent an ERROR.';
    const refusal = { message, isRefusal: true, code: headers.get('code') };
    if (!this.answer(frame, refusal)) this.end(refusal);
  }

  private answer({ headers }: Frame, refusal: Problem | undefined): boolean {
    const receipt = headers.get('receipt-id') ?? '';
    const onAnswer = this.awaited.get(receipt);
    this.awaited.delete(receipt);
    onAnswer?.(refusal);
    return onAnswer !== undefined;
  }
}

// STOMP 1.2, "Value Encoding": CONNECT has no escapes, just as in 1.0.
function connectFrame({ login, passcode, vhost }: Endpoint, clientId: string | undefined): string {
  const protocol = { 'accept-version': VERSIONS.join(), 'heart-beat': `${HEART_BEAT_MS},${HEART_BEAT_MS}` };
  const headers = { ...protocol, host: vhost, login, passcode, 'client-id': clientId };
  return `CONNECT\n${writeHeaders(Object.entries(headers), '1.0')}\n\0`;
}
