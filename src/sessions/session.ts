import { escapedValue } from '../frames/escapes.ts';
import type { Headers, Version } from '../frames/frame.ts';
import { writeFrame, writeHeaders } from '../frames/headers.ts';
import type { ErrorCode, StompError } from '../runtime/errors.ts';
import { Addressing } from './addressing.ts';
import type { Core } from './core.ts';
import { Deliveries } from './deliveries.ts';
import { type Ending, endingFor } from './ending.ts';
import { errorFrame } from './error-frame.ts';
import { Intake } from './intake.ts';
import type { Link } from './link.ts';
import type { Login } from './login.ts';
import { Pulse } from './pulse.ts';
import type { Replies } from './replies.ts';
import { Subscriptions } from './subscriptions/subscriptions.ts';
import { Transactions } from './transactions.ts';

const UNREADABLE = new Set<ErrorCode>(['bad-frame', 'unknown-command', 'not-connected']);

/** One connection, from its first byte to its close. */
export class Session {
  /** Until it has ended. It may be a while longer before its link is closed. */
  isOpen = true;
  /** Undefined until a CONNECT has been read. */
  version: Version | undefined = undefined;
  /** Undefined until the CONNECT has been accepted. */
  login: Login | undefined = undefined;
  /** Undefined until it names a temporary destination. */
  replies: Replies | undefined = undefined;
  owedReceipts = 0;
  /** It connected with `refusals:receipt`. */
  takesRefusalsInReceipts = false;
  readonly intake: Intake;
  readonly pulse: Pulse;
  readonly addressing = new Addressing(this);
  readonly subscriptions = new Subscriptions(this);
  readonly deliveries = new Deliveries(this);
  readonly transactions = new Transactions(this);
  private isLinkClosed = false;

  constructor(
    readonly core: Core,
    readonly link: Link,
    readonly id: string,
  ) {
    this.intake = new Intake(this);
    this.pulse = new Pulse(this);
  }

  /** What it has yet to be sent, in bytes. */
  get pendingBytes(): number {
    return this.link.pendingBytes + this.subscriptions.backlogBytes;
  }

  get heldBytes(): number {
    const { pendingBytes, intake, subscriptions, deliveries, transactions } = this;
    const parts = [intake, subscriptions, deliveries, transactions, this.replies, this.login];
    return parts.reduce((sum, part) => sum + (part?.heldBytes ?? 0), pendingBytes);
  }

  /** Sends the RECEIPT that a frame asks for, if it does, once all changes so far are on disk. */
  confirm(headers: Headers, moreLines = ''): void {
    const id = headers.get('receipt');
    if (id === undefined) return;
    this.owedReceipts++;
    this.core.journal.afterFlush(() => {
      this.owedReceipts--;
      this.link.send(`RECEIPT\nreceipt-id:${escapedValue(id, this.version ?? '1.0')}\n${moreLines}\n`);
    });
  }

  /** Refuses a frame in its RECEIPT, if it asks for one, and stays open. */
  decline(error: StompError, headers: Headers): void {
    this.log(error);
    this.confirm(
      headers,
      writeHeaders(Object.entries({ refused: error.code, message: error.message }), this.version ?? '1.0'),
    );
  }

  send(command: string, fields: Record<string, string | undefined>): void {
    this.link.send(writeFrame(command, fields, this.version ?? '1.0'));
  }

  /** Ends it with an ERROR, after the receipts that it is owed. `headers` are those of the frame at fault. */
  refuse(error: StompError, headers?: Headers, how = endingFor(error)): void {
    if (this.isOpen) this.end(how, this.report(error, headers));
    // The store closes without waiting for a stalled socket.
    if (error.code === 'shutting-down') this.deliveries.abandonWrites();
  }

  /** Ends it for holding too much, and frees that at once. */
  shed(error: StompError): void {
    this.core.destinations.context.counters.drop('slow-consumer', this.link.dropMessages());
    this.refuse(error);
  }

  /** For when nothing more will be flushed, or nothing is owed. */
  closeAtOnce(error: StompError): void {
    const lastFrame = this.report(error);
    this.end('by-broker', lastFrame);
    this.link.close(lastFrame);
  }

  /** Its receipt waits until what the ending returns is on disk too. */
  disconnect(headers: Headers): void {
    this.end('orderly', undefined, headers);
  }

  end(how: Ending, lastFrame?: string, toConfirm?: Headers): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.intake.stop();
    this.transactions.dropAll(how);
    this.subscriptions.endAll(how);
    this.replies?.end();
    this.addressing.forgetRights();
    this.login?.end();
    this.core.strangers.delete(this);
    this.core.memory.connections--;
    if (toConfirm) this.confirm(toConfirm);
    this.core.journal.afterFlush(() => this.link.close(lastFrame));
    if (this.isLinkClosed) this.leave();
  }

  /** The frames that came before it still take effect. */
  linkClosed(how: Ending): void {
    this.isLinkClosed = true;
    if (this.isOpen) this.intake.finish(how);
    else this.leave();
  }

  private leave(): void {
    this.pulse.stop();
    this.core.sessions.delete(this);
  }

  private report(error: StompError, headers?: Headers): string {
    this.log(error);
    return errorFrame(error, headers, this.version ?? '1.0');
  }

  private log(error: StompError): void {
    const { code, message } = error;
    if (!this.isOpen || code === 'shutting-down' || code === 'store-unavailable') return;
    // What a frame that could not be read quotes might be a body or a passcode.
    const reason = UNREADABLE.has(code) ? 'A frame could not be read.' : message;
    this.core.noteRefusal(error, reason, this.link.remoteAddress, {
      connection: this.id,
      user: this.login?.identity.user,
    });
  }
}
