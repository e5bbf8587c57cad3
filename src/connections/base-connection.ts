import type { Identity } from '../access/identity.ts';
import type { Frame, Headers, Version } from '../frames/frame.ts';
import { receiptFrame, writeFrame, writeHeaders } from '../frames/headers.ts';
import { XA } from '../names/address.ts';
import type { ErrorCode, StompError } from '../runtime/errors.ts';
import type { ConnectionContext, WriteOrder } from './context.ts';
import { endingFor, errorFrame, mayGoInReceipt } from './errors.ts';
import type { FrameHandler } from './frame-loop.ts';
import { FrameLoop } from './frame-loop.ts';
import type { Ending, SessionLink } from './link.ts';
import type { Lookahead } from './lookahead.ts';
import type { QuotaAccount } from './quota-account.ts';
import { logRefusal } from './quota-account.ts';
import type { SessionPort } from './session-port.ts';

const MOST_OWED_RECEIPTS = 16_384;
const IN_TRANSACTION = new Set(['SEND', 'ACK', 'NACK']);
const UNREADABLE = new Set<ErrorCode>(['bad-frame', 'unknown-command', 'not-connected']);

/**
 * How a connection confirms frames, refuses them and ends. That is the same for a client whose socket is in this
 * process, and for one whose frames an edge forwards.
 */
export abstract class BaseConnection<Session extends SessionPort> implements FrameHandler {
  /** Until it has ended. It may be a while longer before its link is closed. */
  isOpen = true;
  bufferedBytes = 0;
  version: Version | undefined = undefined;
  /** Undefined until the client has logged in. */
  session: Session | undefined = undefined;
  takesRefusalsInReceipts = false;
  protected readonly frameLoop: FrameLoop;
  private owedReceipts = 0;

  constructor(
    readonly id: string,
    protected readonly context: ConnectionContext,
  ) {
    this.frameLoop = new FrameLoop(context, this);
  }

  abstract readonly link: SessionLink;
  abstract get identity(): Identity | undefined;
  abstract get account(): QuotaAccount | undefined;
  abstract handleFrame(frame: Frame): Promise<void> | undefined;
  abstract setPaused(isPaused: boolean): void;
  /** Gives back what it holds besides its session, which has ended. */
  protected abstract release(): void;

  get uptime(): number {
    return this.frameLoop.throttle.uptime;
  }

  get lookahead(): Lookahead | undefined {
    return this.frameLoop.lookahead;
  }

  get owesReceipts(): boolean {
    return this.owedReceipts > 0;
  }

  get owesTooManyReceipts(): boolean {
    return this.owedReceipts >= MOST_OWED_RECEIPTS;
  }

  /** What it has yet to be sent, in bytes. */
  get pendingBytes(): number {
    return this.link.pendingBytes + this.bufferedBytes;
  }

  private get writeOrder(): Pick<WriteOrder, 'afterFlush'> {
    return this.session?.remote ?? this.context.writeOrder;
  }

  // What the frame loop asks.

  isFree(frame: Frame): boolean {
    return this.session?.isSettling(frame) ?? false;
  }

  endOfFrames(): void {
    this.session?.endOfFrames?.();
  }

  mustWaitForRoom(frame: Frame, isFirst: boolean): boolean {
    return this.session?.mustWaitForRoom(frame, isFirst) ?? false;
  }

  whenRoom(task: () => void): void {
    this.session?.whenRoom(task);
  }

  slowed(ms: number): void {
    this.session?.remote?.slowed(ms);
  }

  /** Answers with a RECEIPT if the client connected with `refusals:receipt` and can be told so, or else with an ERROR. */
  refuseFrame(error: StompError, { command, headers }: Pick<Frame, 'command' | 'headers'>): void {
    const { session } = this;
    const transaction = headers.get('transaction');
    const endsTransaction = command === 'COMMIT' || (command === 'SEND' && headers.get('destination') === XA.prepare);
    if (!this.isOpen) return;
    if (session?.remote) {
      session.remote.refuseFrame(error, command, headers);
    } else if (!session || !mayGoInReceipt(error)) {
      this.refuse(error, headers);
    } else if (!this.takesRefusalsInReceipts) {
      this.refuseInput(error, headers);
    } else if (!endsTransaction && IN_TRANSACTION.has(command) && session.doomTransaction(transaction, error)) {
      this.refuseInReceipt(error, headers);
    } else if (headers.has('receipt')) {
      if (endsTransaction) session.refuseTransaction(transaction, error);
      this.refuseInReceipt(error, headers);
    } else {
      this.refuseInput(error, headers);
    }
  }

  /**
   * If the frame's transaction held deliveries, the refusal fails those, and the connection's others return unblamed.
   */
  refuseInput(error: StompError, headers: Headers | undefined): void {
    if (this.session?.remote) {
      this.session.remote.refuseInput(error, headers);
      this.end(endingFor(error));
      return;
    }
    const heldAny = this.session?.refuseTransaction(headers?.get('transaction'), error);
    this.refuse(error, headers, heldAny ? 'by-broker' : endingFor(error));
  }

  // What the session and the broker ask.

  readAhead(): Lookahead {
    return this.frameLoop.readAhead();
  }

  send(command: string, fields: Record<string, string | undefined>): void {
    this.link.send(writeFrame(command, fields, this.version ?? '1.0'));
  }

  // STOMP 1.2, "RECEIPT": it also says that every earlier frame was received. Here they are all on disk too.
  confirm(headers: Headers, moreLines = ''): void {
    const id = headers.get('receipt');
    if (id === undefined) return;
    this.owedReceipts++;
    this.writeOrder.afterFlush(() => {
      this.owedReceipts--;
      this.link.send(receiptFrame(id, this.version ?? '1.0', moreLines));
    });
  }

  // STOMP 1.2, "ERROR": the server must close the connection just after it.
  refuse(error: StompError, headers?: Headers, how = endingFor(error)): void {
    if (this.isOpen) this.end(how, this.logAndFormat(error, headers));
  }

  log(error: StompError): void {
    const { code, message } = error;
    if (!this.isOpen || code === 'shutting-down' || code === 'store-unavailable') return;
    // The message quotes the unreadable input, which might be a body or a passcode.
    const reason = UNREADABLE.has(code) ? 'A frame could not be read.' : message;
    logRefusal(this.context, error, reason, this.link.remoteAddress, {
      connection: this.id,
      user: this.identity?.user,
    });
  }

  shed(error: StompError): void {
    this.context.counters.drop('slow-consumer', this.link.dropMessages());
    this.refuse(error);
  }

  /** Closes without waiting for a flush: the store has failed, or no receipts are owed. */
  closeAtOnce(error: StompError): void {
    const lastFrame = this.logAndFormat(error);
    this.end('by-broker', lastFrame);
    this.link.close(lastFrame);
  }

  end(how: Ending, lastFrame?: string, toConfirm?: Headers): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.frameLoop.stop();
    this.session?.end(how);
    this.release();
    if (toConfirm) this.confirm(toConfirm);
    this.writeOrder.afterFlush(() => this.link.close(lastFrame));
  }

  private refuseInReceipt(error: StompError, headers: Headers): void {
    const fields = { refused: error.code, message: error.message };
    this.log(error);
    this.confirm(headers, writeHeaders(Object.entries(fields), this.version ?? '1.0'));
  }

  private logAndFormat(error: StompError, headers?: Headers): string {
    this.log(error);
    return errorFrame(error, headers, this.version ?? '1.0');
  }
}
