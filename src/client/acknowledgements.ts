import { type ClientError, jobUnconfirmed } from './errors.ts';
import { type Frame, lineOf, type Outgoing } from './frames.ts';
import type { Link } from './link.ts';

/** An ACK asks for a receipt only if none has been asked for in this long. */
const RECEIPT_EVERY_MS = 10;
/** The last ACKs of a burst wait this long for another to come. */
const LONGEST_WAIT_MS = 50;

export function ackFrame(message: Frame): Outgoing {
  return { head: `ACK\n${lineOf('id', message.header('ack'))}`, body: '' };
}

/**
 * The ACKs, on one link, of jobs that sent nothing. A receipt confirms every earlier frame, so when jobs are quick,
 * few of their ACKs ask for one. That spares the broker a flush for each job.
 */
export class Acknowledgements {
  /** The messages whose ACKs no receipt has been asked for. */
  private unconfirmed: Frame[] = [];
  private askedAt = -Infinity;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private answered: Promise<void> | undefined;

  constructor(
    readonly link: Link,
    private readonly onError: (error: ClientError) => void,
  ) {}

  add(message: Frame): void {
    this.unconfirmed.push(message);
    if (performance.now() - this.askedAt >= RECEIPT_EVERY_MS) {
      void this.confirm();
      return;
    }
    this.link.write(ackFrame(message));
    this.timer ??= setTimeout(() => this.confirm(), LONGEST_WAIT_MS);
  }

  /** Resolves once every ACK so far is confirmed, or has been reported as unconfirmed. */
  confirm(): Promise<void> | undefined {
    const messages = this.unconfirmed;
    const last = messages.at(-1);
    if (!last) return this.answered;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.unconfirmed = [];
    this.askedAt = performance.now();
    this.answered = new Promise((resolve) => {
      const lost = (cause: ClientError): void => {
        for (const message of messages) this.onError(jobUnconfirmed(message.header('message-id'), cause));
        resolve();
      };
      // This ACK may have been written already. The broker does nothing with a second one.
      this.link.write(ackFrame(last), { confirmed: () => resolve(), refused: lost, lost });
    });
    return this.answered;
  }
}
