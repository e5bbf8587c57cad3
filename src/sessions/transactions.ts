import { bytesOf, type Draft } from '../destinations/draft.ts';
import type { KnownKeys } from '../destinations/idempotency.ts';
import type { Queued } from '../destinations/queue/queued.ts';
import { detached } from '../frames/frame.ts';
import type { Setback } from '../policy/verdict.ts';
import type { ErrorCode } from '../runtime/errors.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { ABANDONED, type Ending, LOST, RETURNED } from './ending.ts';
import type { Session } from './session.ts';
import type { Delivery } from './subscriptions/delivery.ts';

const ABORTED: Setback = { kind: 'failed', cause: 'The transaction was aborted.' };

const MAY_PASS = new Set<ErrorCode>(['destination-full', 'disk-full', 'memory-full', 'too-many-destinations']);

export class Transaction {
  readonly drafts: Draft[] = [];
  /** What it has acknowledged, or NACKed with a setback. */
  readonly deliveries = new Map<Delivery, Setback | undefined>();
  bytes = 0;
  /** Why it cannot commit, once one of its frames has been refused or it has lost a delivery. */
  refusal: StompError | undefined = undefined;

  constructor(readonly id: string) {}

  /** It named a delivery that the connection does not hold, or no longer does. */
  lostDelivery(): void {
    this.refusal ??= new StompError(
      'delivery-not-held',
      `The transaction ${quote(this.id)} acknowledged a message that this connection does not hold, perhaps after its ackTimeout, so nothing of it applies. Retry it.`,
    );
  }
}

/** The open transactions of one connection. */
export class Transactions {
  heldBytes = 0;
  private open: Map<string, Transaction> | undefined = undefined;

  constructor(private readonly session: Session) {}

  get size(): number {
    return this.open?.size ?? 0;
  }

  begin(id: string): void {
    const max = this.session.core.settings.limits.maxTransactions;
    this.open ??= new Map();
    if (this.open.has(id)) {
      throw new StompError('duplicate-transaction', `The transaction ${quote(id)} is open already. Use another name.`);
    }
    if (this.open.size >= max) {
      const message = `This connection has all the open transactions that limits.maxTransactions allows, ${max}. Commit some or raise it.`;
      throw new StompError('too-many-transactions', message);
    }
    this.open.set(id, new Transaction(id));
    this.charge(id.length);
  }

  find(id: string | undefined): Transaction | undefined {
    return id === undefined ? undefined : this.open?.get(id);
  }

  named(id: string): Transaction {
    const transaction = this.find(id);
    if (transaction) return transaction;
    throw new StompError('unknown-transaction', `No transaction ${quote(id)} is open. Send BEGIN first.`);
  }

  send(transaction: Transaction, draft: Draft): void {
    if (transaction.refusal) return;
    const max = this.session.core.settings.limits.maxTransactionBytes;
    const bytes = bytesOf(draft);
    if (this.heldBytes + bytes > max) {
      const message = `This connection's open transactions hold more than limits.maxTransactionBytes, ${max}. Commit sooner or raise it.`;
      throw new StompError('transaction-too-large', message);
    }
    draft.body = detached(draft.body);
    transaction.drafts.push(draft);
    transaction.bytes += bytes;
    this.charge(bytes);
  }

  hold(transaction: Transaction, delivery: Delivery, setback: Setback | undefined): void {
    transaction.deliveries.set(delivery, setback);
    delivery.subscription.unsettled.handTo(transaction, delivery);
    if (!setback) delivery.entry?.queue.acknowledgeForNow(delivery.entry);
  }

  /** If it throws, nothing has changed, and the transaction is still open. */
  commit(transaction: Transaction, keys: KnownKeys | undefined): void {
    const { core, deliveries } = this.session;
    if (transaction.refusal) throw transaction.refusal;
    const acknowledged: Queued[] = [];
    transaction.deliveries.forEach((setback, { entry }) => {
      if (entry && !setback) acknowledged.push(entry);
    });
    core.destinations.router.commit(transaction.drafts, acknowledged, keys);
    transaction.deliveries.forEach((setback, delivery) => {
      if (setback) deliveries.fail(delivery, setback);
      else deliveries.release(delivery);
    });
    this.close(transaction);
  }

  abort(transaction: Transaction, setback = ABORTED): void {
    const inCompany = transaction.deliveries.size > 1;
    this.drop(transaction, (nack) => ({ ...setback, cause: nack?.cause ?? setback.cause, inCompany }));
  }

  /** It stays open until its COMMIT, which is told why. Its sends are let go at once. */
  doom(transaction: Transaction, error: StompError): void {
    transaction.refusal ??= error;
    transaction.drafts.length = 0;
    this.charge(-transaction.bytes);
    transaction.bytes = 0;
  }

  /** Ends a transaction that the broker would not commit. */
  refuse(transaction: Transaction, { code, message }: StompError): void {
    const setback: Setback = {
      kind: MAY_PASS.has(code) ? 'refused' : 'failed',
      cause: `The transaction was refused as ${code}: ${message}`,
      inCompany: transaction.deliveries.size > 1,
    };
    this.drop(transaction, () => setback);
  }

  dropAll(how: Ending): void {
    for (const transaction of this.open?.values() ?? []) {
      if (how === 'orderly') this.abort(transaction, ABANDONED);
      else this.drop(transaction, () => (how === 'lost' ? LOST : RETURNED));
    }
  }

  private drop(transaction: Transaction, setbackFor: (nack: Setback | undefined) => Setback): void {
    for (const [delivery, nack] of transaction.deliveries) this.session.deliveries.fail(delivery, setbackFor(nack));
    this.close(transaction);
  }

  private close(transaction: Transaction): void {
    this.open?.delete(transaction.id);
    this.charge(-transaction.bytes - transaction.id.length);
  }

  private charge(bytes: number): void {
    this.heldBytes += bytes;
    this.session.core.memory.charge(bytes);
  }
}
