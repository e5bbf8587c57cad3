import {
  countDigits,
  type Encodable,
  type Head,
  headBytes,
  writeAscii,
  writeBytes,
  writeDigits,
  writeHead,
} from '../../frames/head.ts';
import type { Content } from './message.ts';

type Stamped = Pick<Content, 'expires' | 'priority' | 'isPersistent'>;

/** The header lines of a new message, and the blank one: first the broker's, and then those that pass through. */
export class MessageHead implements Encodable {
  readonly length: number;
  private readonly stamp: Buffer;

  /** `start` is the lines as far as the `number` that ends the `message-id`. */
  constructor(
    private readonly start: Head,
    private readonly number: number,
    private readonly content: Content & { readonly lines: string },
    now: number,
  ) {
    const { body, lines } = content;
    this.stamp = stampOf(content, now);
    const brokers = headBytes(start) + countDigits(number) + this.stamp.length + countDigits(body.length);
    this.length = brokers + headBytes(lines) + 2;
  }

  writeInto(into: Buffer, from: number): number {
    const { body, lines } = this.content;
    let at = writeHead(this.start, into, from);
    at = writeDigits(this.number, into, at);
    at = writeBytes(this.stamp, into, at);
    at = writeDigits(body.length, into, at);
    at = writeAscii('\n', into, at);
    at = writeHead(lines, into, at);
    return writeAscii('\n', into, at);
  }
}

// The messages of one millisecond mostly have the same.
let latest: (Stamped & { now: number; bytes: Buffer }) | undefined;

/** The lines from the end of the `message-id` to the value of `content-length`. */
function stampOf({ expires, priority, isPersistent }: Stamped, now: number): Buffer {
  const isSame =
    latest?.now === now &&
    latest.expires === expires &&
    latest.priority === priority &&
    latest.isPersistent === isPersistent;
  if (latest && isSame) return latest.bytes;
  const persistent = isPersistent ? '\npersistent:true' : '';
  const bytes = Buffer.from(
    `\ntimestamp:${now}\nexpires:${expires}\npriority:${priority}${persistent}\ncontent-length:`,
  );
  latest = { now, expires, priority, isPersistent, bytes };
  return bytes;
}
