import type { Queue } from '../../core/queues/queue.ts';
import { detachedText } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import { FREE_BYTES_A_CONNECTION } from '../../runtime/memory.ts';
import type { Selection } from '../../selectors/selection.ts';
import type { Ending } from '../ending.ts';
import type { Login } from '../login.ts';
import type { QuotaAccount } from '../quota-account.ts';
import { forbidden } from '../rights.ts';
import type { Session } from '../session.ts';
import { Subscription } from './subscription.ts';
import type { Terms } from './terms.ts';

const BYTES_PER = { subscription: 700, idCharacter: 6 };
// About what a queue charges for a consumer, by which a user is ranked when memory is short.
const SEAT_BYTES = 1000;

/** The subscriptions of one connection. */
export class Subscriptions {
  readonly byId = new Map<string, Subscription>();
  /** Topics' messages that wait for a free place. */
  backlogBytes = 0;
  /** Their places at queues. */
  seats = 0;
  private bytes = 0;
  private holders: Map<Queue, Set<Subscription>> | undefined = undefined;
  private blocked: Set<Subscription> | undefined = undefined;

  constructor(private readonly session: Session) {}

  get heldBytes(): number {
    return Math.max(0, this.bytes + SEAT_BYTES * this.seats - FREE_BYTES_A_CONNECTION);
  }

  /** Throws unless this subscription may be added. `count` is what it counts as in the quota. */
  checkRoomFor(id: string, addresses: Address[], { selection }: Terms, count: number): void {
    if (this.byId.has(id) && !this.session.replies?.wouldHandOver(addresses, id)) {
      throw new StompError('duplicate-subscription', `The subscription id ${quote(id)} is in use. Choose another.`);
    }
    this.account.checkSubscriptions(count);
    this.account.checkMemory(bytesOf(id, addresses, selection));
    const max = this.session.core.settings.limits.maxSubscriptions;
    if (this.byId.size < max) return;
    const message = `This connection has all the subscriptions that limits.maxSubscriptions allows, ${max}. Use a wildcard or raise it.`;
    throw new StompError('too-many-subscriptions', message);
  }

  add(id: string, addresses: Address[], terms: Terms): Subscription {
    const subscription = new Subscription(this.session, detachedText(id), addresses, terms);
    this.byId.set(subscription.id, subscription);
    this.charge(subscription, 1);
    return subscription;
  }

  end(id: string, how: Ending = 'orderly'): void {
    const subscription = this.byId.get(id);
    if (!subscription) return;
    this.byId.delete(id);
    this.charge(subscription, -1);
    this.blocked?.delete(subscription);
    const { durable } = subscription.sources;
    const holders = durable && this.holders?.get(durable);
    if (durable && holders?.delete(subscription) && holders.size === 0) this.holders?.delete(durable);
    subscription.end(how);
  }

  /** Makes `subscription` take from a durable subscription's queue. */
  attach(subscription: Subscription, durable: Queue): void {
    subscription.sources.durable = durable;
    this.holders ??= new Map();
    this.holders.set(durable, (this.holders.get(durable) ?? new Set<Subscription>()).add(subscription));
  }

  endHoldersOf(durable: Queue): void {
    for (const { id } of this.holders?.get(durable) ?? []) this.end(id);
  }

  endAll(how: Ending): void {
    for (const id of this.byId.keys()) this.end(id, how);
  }

  /** Why one of them is no longer allowed, if that is so. */
  refusal(): StompError | undefined {
    for (const { sources } of this.byId.values()) {
      const barred = sources.findBarred();
      if (barred) return forbidden('go on reading', barred.full, (this.session.login as Login).identity);
    }
    return undefined;
  }

  /** Wakes a subscription when the link drains, if that is what it may be waiting for. */
  whenDrained(subscription: Subscription): void {
    this.blocked ??= new Set();
    this.blocked.add(subscription);
  }

  drained(): void {
    const { blocked } = this;
    this.blocked = undefined;
    // The one that filled the link was the first to wait for it, and goes last.
    const [first, ...others] = blocked ?? [];
    for (const subscription of others) subscription.wake();
    first?.wake();
  }

  private get account(): QuotaAccount {
    return (this.session.login as Login).account;
  }

  private charge({ id, addresses, selection }: Subscription, sign: 1 | -1): void {
    const bytes = sign * bytesOf(id, addresses, selection);
    const { account } = this;
    this.bytes += bytes;
    account.user.subscriptions += sign * addresses.length;
    account.hold(bytes);
    this.session.core.memory.subscriptions.charge(bytes);
  }
}

function bytesOf(id: string, addresses: Address[], selection: Selection): number {
  const own = BYTES_PER.subscription + BYTES_PER.idCharacter * id.length + selection.memoryBytes;
  return addresses.reduce((sum, { memoryBytes }) => sum + memoryBytes, own);
}
