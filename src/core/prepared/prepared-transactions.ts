import { hash } from 'node:crypto';
import { detached } from '../../frames/frame.ts';
import { decodeNumber, encodeNumber, KeyPrefix } from '../../journal/keys.ts';
import { Address, parseAddress, XA } from '../../names/address.ts';
import type { Failure } from '../../policy/outcome.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import { hasKeys, type IdempotencyKeys, type Keyed, type KnownKeys, keySuffix } from '../commit/idempotency.ts';
import type { Planner, Recipients } from '../commit/planner.ts';
import type { Publisher } from '../commit/publisher.ts';
import type { Uses } from '../context.ts';
import type { Draft } from '../messages/draft.ts';
import type { Sender } from '../messages/sender.ts';
import type { Capacity, Claimant } from '../queues/capacity.ts';
import { isDurableName } from '../queues/definition.ts';
import { readEntries } from '../queues/paging.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import { suffixAt } from '../queues/queue-order.ts';
import type { Queues } from '../queues/queues.ts';
import type { Usage } from '../queues/usage.ts';
import type { Redelivery } from '../redelivery/redelivery.ts';
import { decodeTransaction, encodeTransaction, type SavedTransaction, STORE_NAME_SUFFIX } from './prepared-records.ts';
import { type HeldDelivery, PreparedTransaction, toSaved } from './prepared-transaction.ts';

// All prepared transactions together may take this share of limits.memoryBytes, out of that of the queues.
const MEMORY_SHARE = 0.25;
const PAGE = { count: 1024, bytes: 4 << 20 };
const DECISIONS = ['committed', 'rolled-back'] as const;

export type Decision = (typeof DECISIONS)[number];
export type Outcome = Decision | 'unknown';

export interface PrepareRequest {
  readonly xid: string;
  readonly user: string | undefined;
  readonly sender: Sender;
  readonly claimant: Claimant;
  readonly drafts: readonly Draft[];
  readonly deliveries: readonly HeldDelivery[];
}

interface Parts {
  readonly queues: Pick<Queues, 'find' | 'open'>;
  readonly capacity: Capacity;
  readonly usage: Pick<Usage, 'reserveSchedules'>;
  readonly idempotencyKeys: Pick<IdempotencyKeys, 'read' | 'use'>;
  readonly planner: Pick<Planner, 'admitAll'>;
  readonly publisher: Pick<Publisher, 'publish'>;
  readonly redelivery: Pick<Redelivery, 'handleFailure'>;
}

/** What one user has prepared, by xid and with the oldest first. */
class OwnTransactions extends Map<string, PreparedTransaction> {
  memoryBytes = 0;
}

/**
 * Two-phase commit. A prepare checks all that a COMMIT would, and stores the transaction as one record. The decision
 * is one commit, which deletes that record and does what a COMMIT or an ABORT does.
 */
export class PreparedTransactions {
  /** The oldest first. */
  readonly byId = new Map<number, PreparedTransaction>();
  private readonly byUser = new Map<string | undefined, OwnTransactions>();
  private memoryBytes = 0;
  private storeName: string | undefined = undefined;

  /** `brokerId` is the sender of what an earlier start prepared. */
  constructor(
    private readonly context: Uses<'journal' | 'commit' | 'memory' | 'policies' | 'now'>,
    private readonly parts: Parts,
    private readonly brokerId: string,
  ) {}

  /** Call this before anything can deliver, expire or delete what they hold. */
  async load(): Promise<void> {
    const { reader } = this.context.journal;
    const find = await reader.lookUp([[KeyPrefix.state, STORE_NAME_SUFFIX]]);
    this.storeName = find(KeyPrefix.state, STORE_NAME_SUFFIX)?.toString();
    for await (const take of reader.pages(KeyPrefix.prepared, PAGE)) {
      const read = take().entries.map(([suffix, value]) => this.read(decodeNumber(suffix), detached(value)));
      for (const restore of await Promise.all(read)) restore();
    }
  }

  /** The oldest first. They may come and go meanwhile. */
  of(user: string | undefined): Iterable<PreparedTransaction> {
    return this.byUser.get(user)?.values() ?? [];
  }

  /**
   * A name for a user on this store, which is the same after a restart or a takeover. A client that shares its database
   * with others can tell by it which xids this broker would know. It may be given out once the journal has flushed.
   */
  ownerName(user: string | undefined): string {
    const { commit } = this.context;
    if (this.storeName === undefined) {
      this.storeName = this.brokerId;
      commit.run(() => commit.put(KeyPrefix.state, STORE_NAME_SUFFIX, Buffer.from(this.brokerId)));
    }
    return hash('sha256', JSON.stringify([this.storeName, user])).slice(0, 16);
  }

  /** If it throws, nothing has changed. `keys` must cover the xid's `decisionKeys`. */
  prepare({ xid, user, sender, claimant, drafts, deliveries }: PrepareRequest, keys: KnownKeys): void {
    const { journal, commit, now } = this.context;
    if (this.find(user, xid) || this.remembered(user, xid, keys) !== 'unknown') {
      throw new StompError('duplicate-xid', `The xid ${quote(xid)} has been prepared before. Use a new one each time.`);
    }
    // A queue that is being deleted takes its messages with it, whatever is decided.
    const held = deliveries.filter(({ entry }) => entry.state !== 'gone' && !entry.queue.definition.isDeleted);
    const addresses = [...drafts.flatMap((draft) => draft.addresses), ...held.map(({ entry }) => entry.source)];
    checkNoneTemporary(addresses);
    const sends = this.parts.planner.admitAll(drafts, acknowledgedIn(held));
    const { named, ...contents } = toSaved(sends, held);
    const { schedules } = claimant.quota;
    const saved: SavedTransaction = {
      xid,
      user,
      preparedAt: now(),
      dedupWindow: this.longestDedupWindow(addresses),
      diskBytes: sends.reduce((sum, { draft, recordBytes }) => sum + recordBytes + draft.body.length, 0),
      mostSchedules: schedules === Infinity ? undefined : schedules,
      ...contents,
    };
    const bodies = drafts.map(({ body }) => body);
    const record = encodeTransaction(saved, bodies);
    const transaction = new PreparedTransaction(journal.nextId(), record, saved, sender.id, named, held);
    this.checkRoomFor(transaction, claimant);
    commit.run(() => {
      commit.add(KeyPrefix.prepared, encodeNumber(transaction.id), record, 'log');
      this.add(transaction);
    });
  }

  /**
   * Decides a transaction, or finds how it was decided. It is never refused. The outcome is final once the journal has
   * flushed. `cause` is why the deliveries of a rollback failed.
   */
  decide(user: string | undefined, xid: string, decision: Decision, cause: string): Outcome | Promise<Outcome> {
    const transaction = this.find(user, xid);
    const sends = decision === 'committed' ? transaction?.sends(this.context.now) : undefined;
    const drafts = [...(sends?.keys() ?? [])];
    const finish = (keys: KnownKeys | undefined): Outcome => {
      if (!transaction) return this.remembered(user, xid, keys as KnownKeys);
      this.context.commit.run(() => {
        this.end(transaction, decision);
        if (sends) this.commit(transaction, sends, keys);
        else this.rollBack(transaction, cause);
      });
      return decision;
    };
    if (transaction && !drafts.some(hasKeys)) return finish(undefined);
    // Another connection may prepare or decide it during the read.
    return this.parts.idempotencyKeys
      .read(transaction ? drafts : [decisionKeys(user, xid)])
      .then((keys) => (this.find(user, xid) === transaction ? finish(keys) : this.decide(user, xid, decision, cause)));
  }

  private commit(
    { deliveries }: PreparedTransaction,
    sends: ReadonlyMap<Draft, Recipients>,
    keys: KnownKeys | undefined,
  ): void {
    this.parts.publisher.publish([...sends.keys()], acknowledgedIn(deliveries), keys, sends);
    for (const { entry, nack, overrides } of deliveries) {
      if (nack) this.parts.redelivery.handleFailure(entry, nack, overrides);
    }
  }

  private rollBack({ deliveries }: PreparedTransaction, cause: string): void {
    for (const { entry, nack, overrides } of deliveries) {
      const failure: Failure = {
        kind: 'failed',
        cause: nack?.cause ?? cause,
        report: nack?.report,
        failedInBatch: deliveries.length > 1,
      };
      this.parts.redelivery.handleFailure(entry, failure, overrides);
    }
  }

  private find(user: string | undefined, xid: string): PreparedTransaction | undefined {
    return this.byUser.get(user)?.get(xid);
  }

  private remembered(user: string | undefined, xid: string, keys: KnownKeys): Outcome {
    const now = this.context.now();
    return DECISIONS.find((one) => keys.isUsed(keys.suffixOf(decisionAddress(user, one), xid), now)) ?? 'unknown';
  }

  /** A transaction with no destinations goes by the policy for all queues. */
  private longestDedupWindow(addresses: Address[]): number {
    const touched = addresses.length > 0 ? addresses : [Address.of('queue', XA.prepare)];
    return touched.reduce((longest, one) => Math.max(longest, this.context.policies.for(one).dedupWindow), 0);
  }

  private checkRoomFor({ user, record, diskBytes, memoryBytes }: PreparedTransaction, claimant: Claimant): void {
    const { capacity } = this.parts;
    const { limitBytes } = this.context.memory;
    if (this.memoryBytes + memoryBytes > limitBytes * MEMORY_SHARE) {
      const message = `Prepared transactions would take over a quarter of limits.memoryBytes, ${limitBytes}. Decide some, or raise it.`;
      throw new StompError('memory-full', message);
    }
    capacity.checkMemoryForQueue(false, memoryBytes);
    // The open transaction still counts towards the quota, and stands for the new one.
    claimant.checkMemory(this.byUser.get(user)?.memoryBytes ?? 0);
    // One that only acknowledges is a way of settling, which a full disk never refuses.
    if (diskBytes > 0) capacity.checkDisk(record.length + diskBytes);
  }

  private add(transaction: PreparedTransaction): void {
    const { id, user, xid, deliveries } = transaction;
    for (const { entry } of deliveries) {
      entry.queue.acknowledgeForNow(entry);
      // It may stay for long, and should not keep the slab that it shares with other messages. A window charges for that itself.
      if (entry.windows === 0) entry.message = entry.message.alone();
    }
    this.byId.set(id, transaction);
    this.byUser.set(user, (this.byUser.get(user) ?? new OwnTransactions()).set(xid, transaction));
    this.charge(transaction, 1);
  }

  private end(transaction: PreparedTransaction, decision: Decision): void {
    const { id, user, xid, record, dedupWindow } = transaction;
    const { commit } = this.context;
    const own = this.byUser.get(user) as OwnTransactions;
    this.charge(transaction, -1);
    this.byId.delete(id);
    if (own.delete(xid) && own.size === 0) this.byUser.delete(user);
    commit.delete(KeyPrefix.prepared, encodeNumber(id), record.length);
    if (dedupWindow > 0) this.parts.idempotencyKeys.use(keySuffix(decisionAddress(user, decision), xid), dedupWindow);
    // After a crash it would be prepared again, so even a message that is not persistent must wait for the decision.
    commit.waitForFlush();
  }

  private charge(transaction: PreparedTransaction, sign: 1 | -1): void {
    const { user, memoryBytes, diskBytes, scheduleCount } = transaction;
    transaction.hold(sign);
    (this.byUser.get(user) as OwnTransactions).memoryBytes += sign * memoryBytes;
    this.memoryBytes += sign * memoryBytes;
    this.context.memory.queues.charge(sign * memoryBytes);
    this.parts.capacity.reservedDiskBytes += sign * diskBytes;
    if (scheduleCount > 0) this.parts.usage.reserveSchedules(user, sign * scheduleCount);
  }

  /** Reads what a stored transaction acknowledged, and gives the function that makes it prepared again. */
  private async read(id: number, record: Buffer): Promise<() => void> {
    const { saved } = decodeTransaction(record);
    const queues = saved.queues.map(([name]) => this.queueNamed(name));
    const releases = queues.map((queue) => queue?.hold());
    const reads = await Promise.all(
      saved.deliveries.map(({ queue: index, position }) => {
        const queue = queues[index];
        return queue && readEntries(queue, [suffixAt(position)]);
      }),
    );
    return () => {
      // A message that was not persistent has ended with the last start.
      const deliveries = saved.deliveries.flatMap(({ nack, overrides }, index) =>
        (reads[index]?.() ?? []).map((entry) => ({ entry, nack, overrides })),
      );
      for (const { entry } of deliveries) entry.queue.takeAsSent(entry);
      this.add(new PreparedTransaction(id, record, saved, this.brokerId, queues, deliveries));
      for (const release of releases) release?.();
    };
  }

  /** An empty queue is not stored, so it is made again. A durable subscription is missing only after a salvage. */
  private queueNamed(name: string): Queue | undefined {
    return isDurableName(name) ? this.parts.queues.find(name) : this.parts.queues.open(parseAddress(name));
  }
}

/** A decision is remembered as an idempotency key: the xid, sent to a name that no client can send to. */
export function decisionKeys(user: string | undefined, xid: string): Keyed {
  return {
    addresses: DECISIONS.map((decision) => decisionAddress(user, decision)),
    idempotencyKey: xid,
    scheduleKey: undefined,
  };
}

function decisionAddress(user: string | undefined, decision: Decision): Address {
  return new Address('queue', 'public', `/xa/${decision}/`, user ?? '');
}

function acknowledgedIn(deliveries: readonly HeldDelivery[]): QueueEntry[] {
  return deliveries.flatMap(({ entry, nack }) => (nack ? [] : entry));
}

function checkNoneTemporary(addresses: readonly Address[]): void {
  if (!addresses.some(({ scope }) => scope === 'temporary')) return;
  const message =
    'A prepared transaction outlives its connection, so it cannot send to or acknowledge from a temporary destination. Use a lasting one, or COMMIT.';
  throw new StompError('bad-destination', message);
}
