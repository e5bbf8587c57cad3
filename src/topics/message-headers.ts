import type { Version } from '../frames/frame.ts';
import { detached } from '../frames/frame.ts';
import { headerLine } from '../frames/headers.ts';
import type { TopicMessage } from './topics.ts';

/** Writes the start of one subscription's MESSAGE frames: the lines that are not in the shared payload. */
export class MessageHeaders {
  private readonly start: string;
  private plain: Buffer | undefined = undefined;

  constructor(
    subscriptionId: string,
    readonly version: Version,
  ) {
    this.start = `MESSAGE\n${headerLine('subscription', subscriptionId, version)}`;
  }

  /** For a delivery that needs no ACK. All first deliveries have the same. */
  withoutAck(message: Pick<TopicMessage, 'failures'>, isRedelivery: boolean): string | Buffer {
    if (isRedelivery) return this.lines(message.failures, true);
    this.plain ??= detached(Buffer.from(this.lines(0, false)));
    return this.plain;
  }

  withAck(message: Pick<TopicMessage, 'failures'>, isRedelivery: boolean, ackId: string): string {
    const lines = this.lines(message.failures, isRedelivery);
    // STOMP 1.2, "MESSAGE": the ack header is new in 1.2. Before that, some clients would send it back as the message-id.
    return this.version === '1.2' ? `${lines}ack:${ackId}\n` : lines;
  }

  private lines(failures: number, isRedelivery: boolean): string {
    return `${this.start}JMSXDeliveryCount:${failures + 1}\n${isRedelivery ? 'redelivered:true\n' : ''}`;
  }
}
