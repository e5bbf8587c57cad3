import { NO_QUOTA } from '../../access/quotas.ts';
import { parseAddress } from '../../names/address.ts';
import type { Failure } from '../../policy/outcome.ts';
import type { RetryOverrides } from '../../policy/retry-overrides.ts';
import { append } from '../../runtime/collections.ts';
import type { Plan, Recipients } from '../commit/planner.ts';
import { type Draft, readDraft } from '../messages/draft.ts';
import { Sender, UNLIMITED } from '../messages/sender.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import { QueueCounts } from '../queues/queue-counts.ts';
import { decodeTransaction, type Reservation, type SavedTransaction } from './prepared-records.ts';

// What the objects take that are kept beside a record.
const BYTES_PER = { transaction: 1200, queue: 150, delivery: 1100 };
const MOST_SHOWN_DESTINATIONS = 20;

/** A message from a queue that a transaction has acknowledged, or NACKed with a failure. */
export interface HeldDelivery {
  readonly entry: QueueEntry;
  readonly nack: Failure | undefined;
  readonly overrides: RetryOverrides | undefined;
}

/** A transaction that waits for its decision. Its sends stay as they are stored until they are needed. */
export class PreparedTransaction {
  readonly xid: string;
  readonly user: string | undefined;
  readonly preparedAt: number;
  readonly dedupWindow: number;
  readonly diskBytes: number;
  readonly sendCount: number;
  /** How many of its sends count towards its user's quota of schedules. */
  readonly scheduleCount: number;
  readonly memoryBytes: number;
  private readonly reserved: Reservation[];

  /**
   * `senderId` starts its messages' ids, and must be of this start, as positions are. `queues` are those that `saved`
   * names, in that order, with a gap for one that a salvage has lost.
   */
  constructor(
    readonly id: number,
    readonly record: Buffer,
    saved: SavedTransaction,
    private readonly senderId: string,
    private readonly queues: readonly (Queue | undefined)[],
    readonly deliveries: readonly HeldDelivery[],
  ) {
    this.xid = saved.xid;
    this.user = saved.user;
    this.preparedAt = saved.preparedAt;
    this.dedupWindow = saved.dedupWindow;
    this.diskBytes = saved.diskBytes;
    this.reserved = saved.queues;
    this.sendCount = saved.sends.length;
    this.scheduleCount = saved.mostSchedules === undefined ? 0 : schedulesIn(saved);
    this.memoryBytes = deliveries.reduce(
      (sum, { entry, nack }) =>
        sum + BYTES_PER.delivery + 2 * entry.message.record.length + (nack ? JSON.stringify(nack).length : 0),
      BYTES_PER.transaction + 2 * saved.xid.length + record.length + BYTES_PER.queue * queues.length,
    );
  }

  /** The first few that it sends to or took from. */
  destinations(): string[] {
    const sentTo = decodeTransaction(this.record).saved.sends.flatMap(({ to }) => to.map(([name]) => name));
    const names = new Set([...this.deliveries.map(({ entry }) => entry.queue.name), ...sentTo]);
    return [...names].slice(0, MOST_SHOWN_DESTINATIONS);
  }

  /** Its drafts in order, each with the queues that were to take it when it was prepared. */
  sends(now: () => number): Map<Draft, Recipients> {
    const { saved, bodies } = decodeTransaction(this.record);
    const quota = saved.mostSchedules === undefined ? NO_QUOTA : { ...NO_QUOTA, schedules: saved.mostSchedules };
    const sender = new Sender(this.senderId, this.user, { ...UNLIMITED, quota, isAdmin: false });
    const sends = new Map<Draft, Recipients>();
    for (const [at, { draft, to }] of saved.sends.entries()) {
      const addresses = to.map(([name]) => parseAddress(name));
      // It begins as an empty draft, since objects of another shape would slow all that reads one.
      const empty = readDraft(addresses, new Map(), bodies[at] as Buffer, sender, now);
      const recipients = to.map(([name, indexes]) => [name, indexes.flatMap((one) => this.queues[one] ?? [])] as const);
      sends.set(Object.assign(empty, draft), new Map(recipients));
    }
    return sends;
  }

  /** Takes (1) or gives back (-1) its part of its queues: the room that it has reserved, and what it acknowledged. */
  hold(sign: 1 | -1): void {
    const entries = new Map<Queue, QueueEntry[]>();
    for (const { entry } of this.deliveries) entries.set(entry.queue, append(entries.get(entry.queue), entry));
    for (const [index, [, messages, bytes]] of this.reserved.entries()) {
      const queue = this.queues[index];
      if (queue) holdIn(queue, { messages, bytes }, entries.get(queue) ?? [], sign);
    }
  }
}

/** Adds one transaction's room and entries to a queue's `prepared`, or with a `sign` of -1 takes them away. */
function holdIn(
  queue: Queue,
  room: Pick<QueueCounts, 'messages' | 'bytes'>,
  entries: readonly QueueEntry[],
  sign: 1 | -1,
): void {
  const prepared = queue.prepared ?? { transactions: 0, reserved: new QueueCounts(), entries: new Set() };
  prepared.transactions += sign;
  prepared.reserved.messages += sign * room.messages;
  prepared.reserved.bytes += sign * room.bytes;
  for (const entry of entries) {
    if (sign > 0) prepared.entries.add(entry);
    else prepared.entries.delete(entry);
    queue.dispatcher?.messageGroups.holdUp(entry, sign);
  }
  queue.prepared = prepared.transactions > 0 ? prepared : undefined;
  // Prepared entries do not count towards maxInFlight.
  if (queue.isLimited || (sign > 0 && entries.length > 0)) queue.dispatcher?.wake();
  queue.context.countsChanged(queue);
}

/** A keyed send makes a schedule for each of its destinations. */
function schedulesIn({ sends }: SavedTransaction): number {
  return sends.reduce((sum, { draft, to }) => (draft.timing ? sum + (draft.scheduleKey ? to.length : 1) : sum), 0);
}

/** What is stored of a transaction's sends and deliveries, and the queues that this names. */
export function toSaved(
  sends: readonly Plan[],
  deliveries: readonly HeldDelivery[],
): Pick<SavedTransaction, 'queues' | 'sends' | 'deliveries'> & { named: Queue[] } {
  const changes = new Map<Queue, { index: number; counts: QueueCounts }>();
  const changeOf = (queue: Queue) => {
    const change = changes.get(queue) ?? { index: changes.size, counts: new QueueCounts() };
    changes.set(queue, change);
    return change;
  };
  for (const { routes } of sends) {
    for (const { message, queues } of routes) for (const queue of queues) changeOf(queue).counts.count(message, 1);
  }
  for (const { entry, nack } of deliveries) {
    const { counts } = changeOf(entry.queue);
    if (!nack) counts.count(entry.message, -1);
  }
  return {
    named: [...changes.keys()],
    // What it acknowledged stays in its queue meanwhile, so it needs room only for what it adds beyond that.
    queues: Array.from(changes, ([{ name }, { counts }]) => [
      name,
      Math.max(0, counts.messages),
      Math.max(0, counts.bytes),
    ]),
    sends: sends.map(({ draft: { addresses: _addresses, sender: _sender, body, ...draft }, routes }) => ({
      draft,
      to: routes.map(({ address, queues }) => [address.full, queues.map((queue) => changeOf(queue).index)]),
      bodyBytes: body.length,
    })),
    deliveries: deliveries.map(({ entry, nack, overrides }) => ({
      queue: changeOf(entry.queue).index,
      position: entry.position,
      nack,
      overrides,
    })),
  };
}
