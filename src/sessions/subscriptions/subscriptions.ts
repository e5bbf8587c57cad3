import type { Queue } from '../../destinations/queue/queue.ts';
import type { Address } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Ending } from '../ending.ts';
import type { Login } from '../login.ts';
import { forbidden } from '../rights.ts';
import type { Session } from '../session.ts';
import { Subscription } from './subscription.ts';
import type { Terms } from './terms.ts';

// An ordinary connection's subscriptions stay below this, and leave limits.memoryBytes to messages.
const UNCHARGED_BYTES = 16 * 1024;
const BYTES_PER = { subscription: 400, address: 300, selectorCharacter: 8 };

/** The subscriptions of one connection. */
export class Subscriptions {
  readonly byId = new Map<string, Subscription>();
  /** Topics' messages that wait for a free place. */
  backlogBytes = 0;
  private bytes = 0;
  private blocked: Set<Subscription> | undefined = undefined;

  constructor(private readonly session: Session) {}

  get heldBytes(): number {
    return Math.max(0, this.bytes - UNCHARGED_BYTES);
  }

  /** Throws unless a subscription with this id may be added. */
  checkRoomFor(id: string): void {
    if (this.byId.has(id)) {
      throw new StompError('duplicate-subscription', `The subscription id ${quote(id)} is in use. Choose another.`);
    }
    const max = this.session.core.settings.limits.maxSubscriptions;
    if (this.byId.size < max) return;
    const message = `This connection has all the subscriptions that limits.maxSubscriptions allows, ${max}. Use a wildcard or raise it.`;
    throw new StompError('too-many-subscriptions', message);
  }

  add(id: string, addresses: Address[], terms: Terms): Subscription {
    const subscription = new Subscription(this.session, id, addresses, terms);
    this.byId.set(id, subscription);
    this.charge(subscription, 1);
    return subscription;
  }

  end(id: string, how: Ending = 'orderly'): void {
    const subscription = this.byId.get(id);
    if (!subscription) return;
    this.byId.delete(id);
    this.charge(subscription, -1);
    this.blocked?.delete(subscription);
    subscription.end(how);
  }

  endHoldersOf(durable: Queue): void {
    for (const { id, sources } of this.byId.values()) if (sources.durable === durable) this.end(id);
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

  private charge({ id, addresses, selection }: Subscription, sign: 1 | -1): void {
    const before = this.heldBytes;
    const names = addresses.reduce((bytes, { full }) => bytes + BYTES_PER.address + full.length, id.length);
    this.bytes += sign * (BYTES_PER.subscription + names + BYTES_PER.selectorCharacter * selection.text.length);
    this.session.core.memory.charge(this.heldBytes - before);
  }
}
