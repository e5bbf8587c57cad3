import type { Version } from '../frames/frame.ts';
import { detached } from '../frames/frame.ts';
import { type Head, HeadWithValue } from '../frames/head.ts';
import { headerLine } from '../frames/headers.ts';
import type { TopicMessage } from './topics.ts';

const MOST_SHARED = { heads: 256, length: 128 };

// Most pages use the same few subscription ids. With one head between them, a broadcast is encoded once for them all.
const sharedHeads = new Map<string, Buffer>();

/** Writes the start of one subscription's MESSAGE frames: the lines that are not in the shared payload. */
export class MessageHeaders {
  private readonly start: string;
  /** What all first deliveries begin with. */
  private plain: Buffer | undefined = undefined;
  private upToAckNumber: Buffer | undefined = undefined;

  constructor(
    subscriptionId: string,
    readonly version: Version,
  ) {
    this.start = `MESSAGE\n${headerLine('subscription', subscriptionId, version)}`;
  }

  /** For a delivery that needs no ACK. */
  withoutAck(message: Pick<TopicMessage, 'failures'>, isRedelivery: boolean): Head {
    if (isRedelivery) return this.lines(message.failures, true);
    this.plain ??= sharedHead(this.lines(0, false));
    return this.plain;
  }

  /** The `ack` header is `ackPrefix`, which must be the same each time, and then `number`. */
  withAck(message: Pick<TopicMessage, 'failures'>, isRedelivery: boolean, ackPrefix: string, number: number): Head {
    // STOMP 1.2, "MESSAGE": the ack header is new in 1.2. Before that, some clients would send it back as the message-id.
    if (this.version !== '1.2') return this.withoutAck(message, isRedelivery);
    if (isRedelivery) return `${this.lines(message.failures, true)}ack:${ackPrefix}${number}\n`;
    this.upToAckNumber ??= detached(Buffer.from(`${this.lines(0, false)}ack:${ackPrefix}`));
    return new HeadWithValue(this.upToAckNumber, number, '\n');
  }

  private lines(failures: number, isRedelivery: boolean): string {
    return `${this.start}JMSXDeliveryCount:${failures + 1}\n${isRedelivery ? 'redelivered:true\n' : ''}`;
  }
}

function sharedHead(lines: string): Buffer {
  const known = sharedHeads.get(lines);
  if (known) return known;
  const head = detached(Buffer.from(lines));
  if (sharedHeads.size === MOST_SHARED.heads) sharedHeads.clear();
  // The key is made from the bytes, since `lines` would keep all the headers of its SUBSCRIBE alive.
  if (head.length <= MOST_SHARED.length) sharedHeads.set(head.toString(), head);
  return head;
}
