import type { Message } from '../../core/messages/message.ts';
import { headerLine } from '../../frames/escapes.ts';
import type { Version } from '../../frames/frame.ts';
import { detached } from '../../frames/frame.ts';
import type { Delivery } from './delivery.ts';

/** Writes the start of one subscription's MESSAGE frames: the lines that are not in the shared payload. */
export class Heads {
  private readonly start: string;
  private plain: Buffer | undefined = undefined;

  constructor(
    subscriptionId: string,
    private readonly version: Version,
  ) {
    this.start = `MESSAGE\n${headerLine('subscription', subscriptionId, version)}`;
  }

  /** For a delivery that needs no ACK. All first deliveries have the same. */
  withoutAck(message: Message, isRedelivery: boolean): string | Buffer {
    if (isRedelivery) return this.lines(message.failures, true);
    this.plain ??= detached(Buffer.from(this.lines(0, false)));
    return this.plain;
  }

  withAck(message: Message, isRedelivery: boolean, delivery: Delivery): string {
    const lines = this.lines(message.failures, isRedelivery);
    // Before 1.2 some clients would send it back as the message-id.
    return this.version === '1.2' ? `${lines}ack:${delivery.ackId}\n` : lines;
  }

  private lines(failures: number, isRedelivery: boolean): string {
    return `${this.start}JMSXDeliveryCount:${failures + 1}\n${isRedelivery ? 'redelivered:true\n' : ''}`;
  }
}
