import type { Ending } from '../connections/link.ts';
import type { QuotaAccount } from '../connections/quota-account.ts';
import type { Core, Draft, HeldDelivery, KnownKeys, PrepareRequest, QueueEntry } from '../core/core.ts';
import { bytesOf, MOST_INLINE_BYTES } from '../core/core.ts';
import { detached, detachedText } from '../frames/frame.ts';
import type { Failure } from '../policy/outcome.ts';
import type { ErrorCode } from '../runtime/errors.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { Slabs } from '../runtime/slabs.ts';
import { AbortedDeliveries } from './aborted-deliveries.ts';
import type { Delivery, HoldingTransaction, InFlight } from './in-flight.ts';
import { ABANDONED, LOST, RETURNED } from './in-flight.ts';

const ABORTED: Failure = { kind: 'failed', cause: 'The transaction was aborted.' };

// A COMMIT that is refused with one of these may succeed later, so its deliveries spend no retry.
const MAY_PASS = new Set<ErrorCode>([
  'destination-full',
  'disk-full',
  'memory-full',
  'too-many-destinations',
  'authorization-unavailable',
]);

const BYTES_PER = { transaction: 500, delivery: 100 };
const FIRST_SLAB_BYTES = 1024;

export class Transaction implements HoldingTransaction {
  readonly drafts: Draft[] = [];
  /** What it has acknowledged, or NACKed with a failure. */
  readonly deliveries = new Map<Delivery, Failure | undefined>();
  /** What its sends take. */
  bytes = 0;
  /** What its name and its deliveries take. */
  otherBytes = 0;
  private slabs: Slabs | undefined = undefined;
  /** Why it cannot commit, once one of its frames has been refused or it has lost a delivery. */
  refusal: StompError | undefined = undefined;

  constructor(readonly id: string) {}

  /** Adds a draft, copied out of its frame so that it does not keep the socket's whole buffer in memory. */
  keep(draft: Draft): void {
    this.slabs ??= new Slabs(FIRST_SLAB_BYTES);
    draft.body = draft.body.length > MOST_INLINE_BYTES ? detached(draft.body) : this.slabs.copy(draft.body);
    draft.lines = detachedText(draft.lines);
    draft.idempotencyKey &&= detachedText(draft.idempotencyKey);
    this.drafts.push(draft);
  }

  dropDrafts(): void {
    this.drafts.length = 0;
    this.slabs = undefined;
  }

  /** Stops the message groups of its deliveries, until the function that this gives is called. */
  holdUpGroups(): () => void {
    const held = Array.from(this.deliveries.keys()).flatMap(({ entry }) => {
      const groups = entry?.queue.dispatcher?.messageGroups;
      return entry && groups ? { entry, groups } : [];
    });
    for (const { entry, groups } of held) groups.holdUp(entry, 1);
    return () => {
      for (const { entry, groups } of held) groups.holdUp(entry, -1);
    };
  }

  /** It named a delivery that the connection does not hold, or it held one that has timed out. */
  lose(delivery?: Delivery): void {
    if (delivery) this.deliveries.delete(delivery);
    this.refusal ??= new StompError(
      'delivery-not-held',
      `The transaction ${quote(this.id)} acknowledged a message that this connection does not hold, perhaps after its ackTimeout, so nothing of it applies. Retry it.`,
    );
  }
}

/** The open transactions of one connection. */
export class Transactions {
  heldBytes = 0;
  /** Undefined until it has aborted a delivery. */
  aborted: AbortedDeliveries | undefined = undefined;
  private sentBytes = 0;
  private open: Map<string, Transaction> | undefined = undefined;

  constructor(
    private readonly account: Pick<QuotaAccount, 'checkMemory' | 'hold'>,
    private readonly core: Pick<Core, 'limits' | 'memory' | 'commit' | 'publish' | 'prepared' | 'queues' | 'now'>,
    private readonly inFlight: Pick<InFlight, 'handTo' | 'release' | 'fail' | 'add' | 'numberIn'>,
  ) {}

  get size(): number {
    return this.open?.size ?? 0;
  }

  begin(id: string): void {
    const max = this.core.limits.maxTransactions;
    this.open ??= new Map();
    // STOMP 1.2, "BEGIN": a transaction's name must be unique on its connection.
    if (this.open.has(id)) {
      throw new StompError('duplicate-transaction', `The transaction ${quote(id)} is open already. Use another name.`);
    }
    if (this.open.size >= max) {
      const message = `This connection has all the open transactions that limits.maxTransactions allows, ${max}. Commit some or raise it.`;
      throw new StompError('too-many-transactions', message);
    }
    const transaction = new Transaction(detachedText(id));
    this.chargeOther(transaction, BYTES_PER.transaction + 2 * id.length);
    this.open.set(transaction.id, transaction);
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
    const max = this.core.limits.maxTransactionBytes;
    const bytes = bytesOf(draft);
    if (this.sentBytes + bytes > max) {
      const message = `This connection's open transactions hold more than limits.maxTransactionBytes, ${max}. Commit sooner or raise it.`;
      throw new StompError('transaction-too-large', message);
    }
    this.account.checkMemory(bytes);
    transaction.keep(draft);
    this.chargeSent(transaction, bytes);
  }

  hold(transaction: Transaction, delivery: Delivery, failure: Failure | undefined): void {
    // It may outlive its subscription, whose id it then keeps in memory.
    const { reason = '', body = '' } = failure?.report ?? {};
    const textBytes = delivery.subscription.flow.id.length + (failure?.cause.length ?? 0) + reason.length + body.length;
    this.chargeOther(transaction, BYTES_PER.delivery + delivery.memoryBytes + textBytes);
    transaction.deliveries.set(delivery, failure);
    this.inFlight.handTo(transaction, delivery);
    if (!failure) delivery.entry?.queue.acknowledgeForNow(delivery.entry);
  }

  // STOMP 1.2, "BEGIN": all that is sent or acknowledged in a transaction is processed atomically.
  /** Its sends, ACKs and NACKs are one commit. If it throws, nothing has changed, and the transaction is still open. */
  commit(transaction: Transaction, keys: KnownKeys | undefined): void {
    const { core, inFlight } = this;
    if (transaction.refusal) throw transaction.refusal;
    const acknowledged: QueueEntry[] = [];
    transaction.deliveries.forEach((failure, { entry }) => {
      if (entry && !failure) acknowledged.push(entry);
    });
    core.commit(() => {
      core.publish(transaction.drafts, acknowledged, keys);
      transaction.deliveries.forEach((failure, delivery) => {
        if (failure) inFlight.fail(delivery, failure);
        else inFlight.release(delivery);
      });
      this.close(transaction);
    });
  }

  /** As `commit`, except that the core keeps its sends and its deliveries until the xid is decided. */
  prepare(transaction: Transaction, request: Omit<PrepareRequest, 'drafts' | 'deliveries'>, keys: KnownKeys): void {
    const { core, inFlight } = this;
    if (transaction.refusal) throw transaction.refusal;
    const deliveries: HeldDelivery[] = [];
    transaction.deliveries.forEach((nack, { entry, subscription }) => {
      if (entry) deliveries.push({ entry, nack, overrides: subscription.flow.options.retryOverrides });
    });
    core.commit(() => {
      core.prepared.prepare({ ...request, drafts: transaction.drafts, deliveries }, keys);
      transaction.deliveries.forEach((nack, delivery) => {
        // A topic's message is never delivered again, so no decision can change what becomes of it.
        if (nack && !delivery.entry) inFlight.fail(delivery, nack);
        else inFlight.release(delivery);
      });
      this.close(transaction);
    });
  }

  abort(transaction: Transaction): void {
    if (transaction.deliveries.size > 0) {
      this.aborted ??= new AbortedDeliveries(this.core, this.inFlight);
      this.aborted.remember(transaction.deliveries.keys());
    }
    this.rollBack(transaction, ABORTED);
  }

  private rollBack(transaction: Transaction, failure: Failure): void {
    const failedInBatch = transaction.deliveries.size > 1;
    this.drop(transaction, (nack) => ({
      ...failure,
      cause: nack?.cause ?? failure.cause,
      report: nack?.report,
      failedInBatch,
    }));
  }

  /** Makes its COMMIT fail with this error. It stays open until then, and its sends are dropped at once. */
  doom(transaction: Transaction, error: StompError): void {
    transaction.refusal ??= error;
    transaction.dropDrafts();
    this.chargeSent(transaction, -transaction.bytes);
  }

  /** Ends a transaction that the broker would not commit. */
  refuse(transaction: Transaction, { code, message }: StompError): void {
    const failure: Failure = {
      kind: MAY_PASS.has(code) ? 'refused' : 'failed',
      cause: `The transaction was refused as ${code}: ${message}`,
      failedInBatch: transaction.deliveries.size > 1,
    };
    this.drop(transaction, () => failure);
  }

  // STOMP 1.2, "BEGIN": open transactions are aborted when the client disconnects, or its connection fails.
  dropAll(how: Ending): void {
    this.aborted?.clear();
    for (const transaction of this.open?.values() ?? []) {
      if (how === 'orderly') this.rollBack(transaction, ABANDONED);
      else this.drop(transaction, () => (how === 'lost' ? LOST : RETURNED));
    }
  }

  private drop(transaction: Transaction, failureFor: (nack: Failure | undefined) => Failure): void {
    this.core.commit(() => {
      for (const [delivery, nack] of transaction.deliveries) this.inFlight.fail(delivery, failureFor(nack));
      this.close(transaction);
    });
  }

  /** Call this inside the commit, whose messages may end this connection as soon as it is over. */
  private close(transaction: Transaction): void {
    this.open?.delete(transaction.id);
    this.chargeSent(transaction, -transaction.bytes);
    this.charge(-transaction.otherBytes);
  }

  private chargeSent(transaction: Transaction, bytes: number): void {
    transaction.bytes += bytes;
    this.sentBytes += bytes;
    this.charge(bytes);
  }

  private chargeOther(transaction: Transaction, bytes: number): void {
    this.account.checkMemory(bytes);
    transaction.otherBytes += bytes;
    this.charge(bytes);
  }

  private charge(bytes: number): void {
    this.heldBytes += bytes;
    this.account.hold(bytes);
    this.core.memory.charge(bytes);
  }
}
