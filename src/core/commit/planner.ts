import { detached } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { append } from '../../runtime/collections.ts';
import type { Uses } from '../context.ts';
import type { History } from '../history/history.ts';
import { asDeadLetter, type Draft, messageOf } from '../messages/draft.ts';
import { type Message, MOST_INLINE_BYTES } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Capacity } from '../queues/capacity.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { Temporaries } from '../queues/temporaries.ts';
import type { Usage } from '../queues/usage.ts';
import { type KeyedChanges, keyedChangesOf } from '../scheduling/keyed-changes.ts';
import type { ScheduleSummary } from '../scheduling/schedule-record.ts';
import type { Schedules } from '../scheduling/schedules.ts';
import { Admission } from './admission.ts';

// A body that several queues hold is stored once if that saves more than this for each, which is
// what a holder's key costs.
const LEAST_SAVED_BYTES = 256;

/** One part of a SEND, and the queues that are to hold it. */
export interface Route {
  address: Address;
  message: Message;
  number: number;
  queues: Queue[];
  /** Whether it goes into its topic's history. */
  isKept: boolean;
}

/** A draft, and where it would go now. */
export interface Plan {
  draft: Draft;
  routes: Route[];
  /** How many queues and stored histories are to hold it, over all its routes. */
  copies: number;
  /** The records of all those copies. */
  recordBytes: number;
}

/** The queues that are to hold a draft's messages, by the full name of each of its destinations. */
export type Recipients = ReadonlyMap<string, Queue[]>;

export interface PlannerParts {
  readonly queues: Pick<Queues, 'find' | 'open' | 'bindings'>;
  readonly temporaries: Pick<Temporaries, 'nameForReceivers'>;
  readonly capacity: Capacity;
  readonly usage: Pick<Usage, 'of'>;
  readonly schedules: Pick<Schedules, 'queuesCounting'>;
  readonly history: Pick<History, 'isKept' | 'checkRoomFor'>;
}

/** Makes a draft's messages and finds their queues. It checks all that could refuse them, and stores none. */
export class Planner {
  constructor(
    private readonly context: Uses<'journal' | 'counters' | 'limits' | 'now'>,
    private readonly parts: PlannerParts,
  ) {}

  newAdmission(acknowledged: readonly QueueEntry[]): Admission {
    return new Admission(this.context, this.parts.capacity, this.parts.usage, acknowledged);
  }

  /** For drafts that are to be sent later. Each must fit, since its key may be free by its commit. */
  admitAll(drafts: readonly Draft[], acknowledged: readonly QueueEntry[]): Plan[] {
    const admission = this.newAdmission(acknowledged);
    admission.checkCopies(keyedChangesOf(drafts, () => undefined, this.context.now)?.copiedBytes ?? 0);
    return drafts.map((draft) => (draft.scheduleKey?.isCancel ? planOfCancel(draft) : this.admit(draft, admission)));
  }

  /** Checks the copies that schedule keys make, and gives back the room of the schedules that they end. */
  admitKeyed(keyed: KeyedChanges, sender: Sender, admission: Admission): void {
    admission.checkCopies(keyed.copiedBytes);
    for (const ended of keyed.ended.values()) {
      const countedIn = this.parts.schedules.queuesCounting(ended);
      admission.creditSchedule(countedIn, ended.counted?.bytes ?? 0, ended.owner === sender.owner);
    }
  }

  admit(draft: Draft, admission: Admission, continued?: ScheduleSummary): Plan {
    const isScheduled = draft.timing !== undefined && draft.addresses.length > 0;
    if (isScheduled) admission.checkSchedules(draft.sender, draft.scheduleKey ? draft.addresses.length : 1);
    admission.checkDraft(draft);
    // A cron that has run holds no room in its queue, so a full queue does not keep it from being declared again.
    const plan = this.plan(draft, admission, !continued?.isRepeat);
    // Even a message that is not persistent is written if it lasts until a checkpoint.
    if (isScheduled || plan.copies > 0) admission.checkDisk(plan.recordBytes + draft.body.length);
    return plan;
  }

  /** `admission` checks the size of the copies, and if the draft `needsRoom`, also the limits of where they go. */
  plan(draft: Draft, admission: Admission | undefined, needsRoom: boolean, recipients?: Recipients): Plan {
    const { parts } = this;
    const room = needsRoom ? admission : undefined;
    // Once, or each part of a composite would copy a large body out of the socket's buffer.
    if (draft.body.length > MOST_INLINE_BYTES) draft.body = detached(draft.body);
    let routes: Route[] | undefined;
    let number = 0;
    let copies = 0;
    for (const address of draft.addresses) {
      const name = parts.temporaries.nameForReceivers(address);
      if (name === undefined) {
        this.context.counters.drop('late-reply');
        continue;
      }
      // An id is also a place in history, so no two topics can share one.
      if (number === 0 || address.kind === 'topic') number = this.context.journal.nextId();
      let message = messageOf(draft, name, number, this.context.now());
      if (draft.deadLetter && address.kind === 'queue') message = asDeadLetter(message, draft.deadLetter);
      const queues =
        address.kind === 'queue'
          ? [parts.queues.find(address.full) ?? this.createQueue(address, draft.sender, room)]
          : (recipients?.get(address.full) ?? parts.queues.bindings.queuesFor(address, message, draft.sender));
      for (const queue of queues) room?.checkQueue(queue, message);
      const isKept = parts.history.isKept(address);
      // A history that is new is stored, even for a message that is not.
      if (isKept && room && !parts.history.checkRoomFor(address, draft.sender.account.isVisitor))
        room.checkDisk(address.full.length);
      const route = { address, message, number, queues, isKept };
      routes = append(routes, route);
      const count = copiesIn(route);
      if (count > 1) admission?.checkFanOut(count - 1);
      copies += count;
    }
    if (routes && (copies > 1 || routes.length > 1)) shareBody(draft.body, routes, Math.max(copies, routes.length));
    let recordBytes = 0;
    for (const route of routes ?? []) {
      const count = copiesIn(route);
      if (count > 1) admission?.checkRecords(route.message.record.length * (count - 1));
      recordBytes += route.message.record.length * count;
    }
    return { draft, routes: routes ?? [], copies, recordBytes };
  }

  private createQueue(address: Address, sender: Sender, admission: Admission | undefined): Queue {
    if (admission) {
      this.parts.capacity.checkRoomFor(address.full, sender.account.isVisitor);
      this.parts.capacity.checkMemoryForQueue(sender.account.isVisitor, address.memoryBytes);
    }
    return this.parts.queues.open(address);
  }
}

/** It names its destinations, and takes no room in them. */
function planOfCancel(draft: Draft): Plan {
  const routes = draft.addresses.map((address) => {
    return { address, message: messageOf(draft, address.full, 0, 0), number: 0, queues: [], isKept: false };
  });
  return { draft, routes, copies: 0, recordBytes: 0 };
}

function copiesIn({ queues, isKept, message }: Route): number {
  return queues.length + (isKept && message.isPersistent ? 1 : 0);
}

/** Takes a small body out of its messages' records too, if storing it once is worth the keys. */
function shareBody(body: Buffer, routes: Route[], copies: number): void {
  if (body.length > MOST_INLINE_BYTES || body.length * (copies - 1) <= LEAST_SAVED_BYTES * copies) return;
  const shared = detached(body);
  for (const route of routes) route.message = route.message.withBodyApart(shared);
}
