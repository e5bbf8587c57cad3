import { check, checkOptions, NAME, type Rules, TEXT } from './checks.ts';
import type { Connection } from './connection.ts';
import { ClientError, reasonOf } from './errors.ts';
import { type Body, type Frame, frameOf, type Headers, type Outgoing } from './frames.ts';
import type { ScheduleOptions, Transaction } from './job.ts';
import type { Link } from './link.ts';
import type { Settings } from './options.ts';
import type { Outbox } from './outbox.ts';
import { COMMIT, makeSend, prepareFrame, scheduleHeaders, unscheduleHeaders } from './sends.ts';
import { Subscription } from './subscription.ts';

export type Decision = 'commit' | 'rollback';
export type DecisionOutcome = 'committed' | 'rolled-back' | 'unknown';

export interface DecideOptions {
  /** For a rollback, why the jobs that the transaction acknowledged have failed. */
  reason?: string;
}

export interface Prepared {
  /** An opaque name for this user on this store. */
  owner: string;
  transactions: { xid: string; timestamp: number }[];
}

const DECIDE_RULES: Rules<DecideOptions> = { reason: TEXT };

/** The broker hears nothing of it until it ends, so one that is dropped needs no ABORT. */
export class BufferedTransaction implements Transaction {
  private readonly frames: Outgoing[] = [];
  private hasEnded = false;

  constructor(
    private readonly settings: Settings,
    private readonly outbox: Outbox,
  ) {}

  readonly send = (destination: string, body?: Body, headers?: Headers): void => {
    this.checkOpen();
    makeSend(this.settings, destination, body, headers, (frame) => void this.frames.push(frame));
  };

  readonly schedule = (key: string, destination: string, body: Body, options: ScheduleOptions): void =>
    this.send(destination, body, scheduleHeaders(key, options));

  readonly unschedule = (key: string, destination: string): void =>
    this.send(destination, undefined, unscheduleHeaders(key));

  readonly commit = (): Promise<void> => this.endWith(COMMIT);

  readonly prepare = async (xid: string): Promise<void> => {
    await this.endWith(prepareFrame(xid)).catch((error: ClientError) => {
      // Unlike a commit, it can be repeated safely under another xid, since the caller commits only one of them.
      if (error.code === 'transaction-unconfirmed') this.hasEnded = false;
      throw error;
    });
  };

  private async endWith(last: Outgoing): Promise<void> {
    this.checkOpen();
    this.hasEnded = true;
    await this.outbox.transact([...this.frames, last]);
  }

  private checkOpen(): void {
    if (this.hasEnded) throw new ClientError('transaction-finished', 'The transaction is over. Begin another.');
  }
}

export function decisionFrame(xid: string, decision: Decision, options: DecideOptions): Outgoing {
  check('The xid', xid, NAME);
  check('The decision', decision, { wanted: 'commit or rollback', fits: (is) => is === 'commit' || is === 'rollback' });
  checkOptions('decide', options, DECIDE_RULES);
  return frameOf('SEND', { destination: `/xa/${decision}`, xid, reason: options.reason && reasonOf(options.reason) });
}

/** Reads the list of this user's prepared transactions. */
export class PreparedReader extends Subscription {
  private transactions: Prepared['transactions'] = [];
  private result: { resolve(prepared: Prepared): void; reject(error: ClientError): void } | undefined;

  constructor(connection: Connection) {
    super(connection, '/xa/prepared', {});
  }

  read(): Promise<Prepared> {
    const { sendTimeout } = this.connection.settings;
    const late = (): void => this.closed(new ClientError('timeout', `No list came within ${sendTimeout} ms.`));
    const timer = setTimeout(late, sendTimeout);
    return new Promise<Prepared>((resolve, reject) => {
      this.result = { resolve, reject };
      this.start().catch(reject);
    }).finally(() => {
      clearTimeout(timer);
      void this.stop();
    });
  }

  override online(link: Link, failures?: number): void {
    this.transactions = [];
    super.online(link, failures);
  }

  override closed(error: ClientError): void {
    super.closed(error);
    this.result?.reject(error);
  }

  protected ownHeaders(): Headers {
    return { ack: 'auto' };
  }

  protected receive(frame: Frame): void {
    const { transactions } = this;
    const { browser, owner = '', xid = '', timestamp } = frame.headers();
    if (browser === 'end') this.result?.resolve({ owner, transactions });
    else transactions.push({ xid, timestamp: Number(timestamp) });
  }
}
