import type { Address } from '../names/address.ts';
import { StompError } from '../runtime/errors.ts';
import { plus } from '../runtime/plus.ts';
import { Admission } from './admission.ts';
import { Change } from './change.ts';
import type { Destinations } from './destinations.ts';
import { type Draft, messageOf } from './draft.ts';
import type { KnownKeys } from './idempotency.ts';
import type { Message } from './message.ts';
import type { Queue } from './queue/queue.ts';
import type { Queued } from './queue/queued.ts';
import type { Released } from './schedules.ts';
import type { Services } from './services.ts';
import { copyFor } from './topics/feeds.ts';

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
}

/** Turns drafts into messages in queues and on topics. */
export class Router {
  constructor(
    private readonly destinations: Destinations,
    private readonly services: Services,
  ) {}

  /** Does all of it or, if it throws, none. `keys` must cover the drafts that have idempotency keys. */
  commit(drafts: readonly Draft[], acknowledged: readonly Queued[], keys: KnownKeys | undefined): void {
    const { counters } = this.services;
    const admission = new Admission(this.services, acknowledged);
    const newKeys = keys && new Map<string, number>();
    let plans: Plan[] | undefined;
    for (const draft of drafts) {
      if (draft.timing) admission.checkDisk();
      plans = plus(plans, this.plan(keys && newKeys ? this.unrepeated(draft, keys, newKeys) : draft, admission));
    }

    const change = new Change(this.destinations.stage);
    for (const entry of acknowledged) change.remove(entry);
    counters.acknowledged += acknowledged.length;
    if (newKeys) for (const [slot, windowMs] of newKeys) this.destinations.idempotencyKeys.use(slot, windowMs);
    const isAlone = drafts.length === 1 && acknowledged.length === 0 && !keys;
    for (const plan of plans ?? []) {
      if (plan.draft.timing && plan.routes.length > 0) this.destinations.schedules.add(plan.draft, change);
      else this.carryOut(plan, change, isAlone);
    }
    change.show();
  }

  /** Sends a scheduled message whose time has come. Its first delivery was admitted when it was sent. */
  release(draft: Draft, isRepeat: boolean): Released {
    let plan: Plan;
    try {
      plan = this.plan(draft, isRepeat ? new Admission(this.services, []) : undefined);
    } catch (error) {
      if (error instanceof StompError) return 'no-room';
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
    const { policies, counters, now } = this.services;
    const addresses = draft.addresses.filter((address) => {
      const { dedupWindow } = policies.for(address);
      if (dedupWindow === 0) return true;
      const slot = keys.slotOf(address, key);
      if (newKeys.has(slot) || keys.isUsed(slot, now())) return false;
      newKeys.set(slot, dedupWindow);
      return true;
    });
    counters.drop('duplicate', draft.addresses.length - addresses.length);
    return { ...draft, addresses };
  }

  private plan(draft: Draft, admission: Admission | undefined): Plan {
    const { destinations } = this;
    let routes: Route[] | undefined;
    let number = 0;
    for (const address of draft.addresses) {
      const name = destinations.nameForReceivers(address);
      if (name === undefined) {
        this.services.counters.drop('late-reply');
        continue;
      }
      // An id is also a place in history, so no two topics can share one.
      if (number === 0 || address.kind === 'topic') number = destinations.stage.nextNumber();
      const message = messageOf(draft, name, number, this.services.now());
      if (admission && address.kind === 'queue') destinations.checkRoomFor(address.full);
      const queues =
        address.kind === 'queue'
          ? [destinations.queues.open(address)]
          : destinations.queues.feeds.queuesFor(address, message, draft.sender);
      for (const queue of queues) admission?.admit(queue, message);
      routes = plus(routes, { address, message, number, queues });
    }
    return { draft, routes: routes ?? [] };
  }

  /** `isAlone` says that the change has nothing else. */
  private carryOut({ draft, routes }: Plan, change: Change, isAlone: boolean): void {
    const largeBody = routes[0]?.message.largeBody;
    if (largeBody) this.storeBody(largeBody, routes);
    const mayHandOver = isAlone && routes.length === 1 && !largeBody;
    for (const { address, message, number, queues } of routes) {
      if (address.scope === 'temporary') this.destinations.temporaries.byName.get(address.full)?.onReply(message.size);
      if (mayHandOver && address.kind === 'queue' && this.destinations.stage.handOver(queues[0] as Queue, message))
        break;
      for (const queue of queues) change.add(queue, copyFor(queue, address, message));
      if (address.kind === 'topic') change.publish(address, message, number, draft.sender);
    }
    this.services.counters.published += routes.length;
  }

  private storeBody(body: Buffer, routes: Route[]): void {
    const copies = routes.reduce((count, { queues }) => count + queues.length, 0);
    if (copies === 0) return;
    const isDurable = routes.some(({ message, queues }) => queues.some((queue) => queue.isDurable(message)));
    const bodyId = this.services.bodies.store(body, isDurable);
    for (const { message } of routes) message.storeBodyAs(bodyId, copies > 1);
  }
}
