import { detached } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { append } from '../../runtime/append.ts';
import { StompError } from '../../runtime/errors.ts';
import type { CoreContext } from '../context.ts';
import type { Destinations } from '../core.ts';
import type { Draft } from '../messages/draft.ts';
import { messageOf } from '../messages/draft.ts';
import type { Message } from '../messages/message.ts';
import { MOST_INLINE_BYTES } from '../messages/message.ts';
import type { Sender } from '../messages/sender.ts';
import type { Queue } from '../queues/queue.ts';
import type { QueueEntry } from '../queues/queue-entry.ts';
import { copyFor } from '../queues/topic-bindings.ts';
import type { Released } from '../scheduling/schedules.ts';
import { Admission } from './admission.ts';
import { Change } from './change.ts';
import type { KnownKeys } from './idempotency.ts';

// A body that several queues hold is stored once if that saves more than this for each, which its holders' keys cost.
const LEAST_SAVED_BYTES = 256;

/** One part of a SEND, and the queues that are to hold it. */
interface Route {
  address: Address;
  message: Message;
  number: number;
  queues: Queue[];
}

interface Plan {
  draft: Draft;
  routes: Route[];
  /** How many queues are to hold it, over all its routes. */
  copies: number;
  /** The records of all those copies. */
  recordBytes: number;
}

/** Turns drafts into messages in queues and on topics. */
export class Publisher {
  constructor(
    private readonly destinations: Destinations,
    private readonly context: CoreContext,
  ) {}

  /** Does all of it or, if it throws, none. `keys` must cover the drafts that have idempotency keys. */
  commit(drafts: readonly Draft[], acknowledged: readonly QueueEntry[], keys: KnownKeys | undefined): void {
    const { counters } = this.context;
    const admission = new Admission(this.context, acknowledged);
    const newKeys = keys && new Map<string, number>();
    let plans: Plan[] | undefined;
    let duplicates = 0;
    for (const sent of drafts) {
      const draft = keys && newKeys ? this.unrepeated(sent, keys, newKeys) : sent;
      duplicates += sent.addresses.length - draft.addresses.length;
      plans = append(plans, this.admit(draft, admission));
    }
    if (newKeys?.size) admission.checkDisk(0);
    const change = new Change(this.destinations.stage);
    for (const entry of acknowledged) change.remove(entry);
    counters.acknowledged += acknowledged.length;
    counters.drop('duplicate', duplicates);
    if (newKeys) for (const [suffix, windowMs] of newKeys) this.destinations.idempotencyKeys.use(suffix, windowMs);
    const isAlone = drafts.length === 1 && acknowledged.length === 0 && !keys;
    for (const plan of plans ?? []) {
      if (plan.draft.timing && plan.routes.length > 0) this.schedule(plan, change);
      else this.carryOut(plan, change, isAlone);
    }
    change.show();
  }

  /** Sends a scheduled message whose time has come. The room for its first delivery was counted when it was sent. */
  release(draft: Draft, isRepeat: boolean): Released {
    const admission = new Admission(this.context, []);
    let plan: Plan;
    try {
      plan = isRepeat ? this.admit({ ...draft, timing: undefined }, admission) : this.plan(draft);
      if (!isRepeat && plan.copies > 1) {
        admission.checkSize(draft, plan.copies, plan.recordBytes);
        admission.checkDisk(plan.recordBytes);
      }
    } catch (error) {
      if (error instanceof StompError) return error;
      throw error;
    }
    const change = new Change(this.destinations.stage);
    this.carryOut(plan, change, false);
    change.show();
    return plan.routes.length > 0 ? 'sent' : 'nowhere-to-go';
  }

  /** The draft without the destinations that have had its key. The rest go into `newKeys`, with their windows. */
  private unrepeated(draft: Draft, keys: KnownKeys, newKeys: Map<string, number>): Draft {
    const { idempotencyKey: key } = draft;
    if (key === undefined) return draft;
    const { policies, now } = this.context;
    const addresses = draft.addresses.filter((address) => {
      const { dedupWindow } = policies.for(address);
      if (dedupWindow === 0) return true;
      const suffix = keys.suffixOf(address, key);
      if (newKeys.has(suffix) || keys.isUsed(suffix, now())) return false;
      newKeys.set(suffix, dedupWindow);
      return true;
    });
    return { ...draft, addresses };
  }

  private admit(draft: Draft, admission: Admission): Plan {
    const isScheduled = draft.timing !== undefined && draft.addresses.length > 0;
    if (isScheduled) admission.checkSchedule(draft.sender);
    const plan = this.plan(draft, admission);
    admission.checkSize(draft, plan.copies, plan.recordBytes);
    // Even a message that is not persistent is written if it lasts until a checkpoint.
    if (isScheduled || plan.copies > 0) admission.checkDisk(plan.recordBytes + draft.body.length);
    return plan;
  }

  private plan(draft: Draft, admission?: Admission): Plan {
    const { destinations } = this;
    // Once, or each part of a composite would copy a large body out of the socket's buffer.
    if (draft.body.length > MOST_INLINE_BYTES) draft.body = detached(draft.body);
    let routes: Route[] | undefined;
    let number = 0;
    let copies = 0;
    for (const address of draft.addresses) {
      const name = destinations.nameForReceivers(address);
      if (name === undefined) {
        this.context.counters.drop('late-reply');
        continue;
      }
      // An id is also a place in history, so no two topics can share one.
      if (number === 0 || address.kind === 'topic') number = destinations.stage.nextNumber();
      const message = messageOf(draft, name, number, this.context.now());
      const queues =
        address.kind === 'queue'
          ? [destinations.queues.find(address.full) ?? this.createQueue(address, draft.sender, admission)]
          : destinations.queues.bindings.queuesFor(address, message, draft.sender);
      for (const queue of queues) admission?.checkQueue(queue, message);
      routes = append(routes, { address, message, number, queues });
      copies += queues.length;
    }
    if (routes && copies > 1) shareBody(draft.body, routes, copies);
    let recordBytes = 0;
    for (const { message, queues } of routes ?? []) recordBytes += message.record.length * queues.length;
    return { draft, routes: routes ?? [], copies, recordBytes };
  }

  private createQueue(address: Address, sender: Sender, admission: Admission | undefined): Queue {
    if (admission) {
      this.destinations.checkRoomFor(address.full, sender.account.isVisitor);
      this.destinations.checkMemoryForQueue(sender.account.isVisitor, address.memoryBytes);
    }
    return this.destinations.queues.open(address);
  }

  /** Which subscriptions will take a topic's message is known only when it is due, so only those with limits count it. */
  private schedule({ draft, routes }: Plan, change: Change): void {
    const countedIn = routes.flatMap(({ address, queues }) =>
      queues.filter(({ policy }) => address.kind === 'queue' || policy.maxMessages > 0 || policy.maxBytes > 0),
    );
    this.destinations.schedules.add(draft, countedIn, (routes[0] as Route).message.size, change);
  }

  /** `isAlone` says that the change has nothing else. */
  private carryOut({ draft, routes, copies }: Plan, change: Change, isAlone: boolean): void {
    const largeBody = routes[0]?.message.largeBody;
    if (largeBody && copies > 0) this.storeBody(largeBody, routes, copies);
    const mayHandOver = isAlone && routes.length === 1 && !largeBody;
    for (const { address, message, number, queues } of routes) {
      if (address.scope === 'temporary') this.destinations.temporaries.byName.get(address.full)?.onReply(queues[0]);
      if (mayHandOver && address.kind === 'queue' && this.destinations.stage.handOver(queues[0] as Queue, message))
        break;
      for (const queue of queues) change.add(queue, copyFor(queue, address, message));
      if (address.kind === 'topic') change.publish(address, message, number, draft.sender);
    }
    this.context.counters.published += routes.length;
  }

  private storeBody(body: Buffer, routes: Route[], copies: number): void {
    const isDurable = routes.some(({ message, queues }) => queues.some((queue) => queue.isDurable(message)));
    const bodyId = this.context.bodies.store(body, isDurable);
    for (const { message } of routes) message.storeBodyAs(bodyId, copies > 1);
  }
}

/** Takes a small body out of its messages' records too, if storing it once is worth the keys. */
function shareBody(body: Buffer, routes: Route[], copies: number): void {
  if (body.length > MOST_INLINE_BYTES || body.length * (copies - 1) <= LEAST_SAVED_BYTES * copies) return;
  const shared = detached(body);
  for (const route of routes) route.message = route.message.withBodyApart(shared);
}
