import type { Client } from '../connections/session-port.ts';
import { type Address, isPresence } from '../names/address.ts';
import type { Attendee } from '../presence/members.ts';
import type { Presence } from '../presence/presence.ts';
import type { Watcher } from '../presence/watchers.ts';

/** One subscription's part in presence: the topics that it makes its user a member of, and those that it watches. */
export class SubscriptionPresence {
  memoryBytes = 0;
  private joined: readonly Address[] = [];
  private watcher: Watcher | undefined = undefined;

  constructor(
    private readonly addresses: readonly Address[],
    private readonly client: Pick<Client, 'id' | 'identity' | 'account'>,
    private readonly presence: Presence,
  ) {}

  /** Joins the topics that have presence now, and leaves those that no longer do. */
  applyPolicies(): void {
    const { addresses, presence } = this;
    this.moveTo(addresses.filter((address) => presence.isTracked(address)));
    this.memoryBytes = presence.memoryBytesOf(addresses);
  }

  watch(name: Address, newWatcher: () => Watcher): void {
    this.watcher ??= newWatcher();
    // A snapshot can be a thousand times the size of the SUBSCRIBE that asks for it.
    this.client.account.reserveBytes(this.presence.watch(name, this.watcher));
  }

  end(): void {
    const { addresses, presence, watcher } = this;
    if (watcher) for (const name of addresses.filter(isPresence)) presence.unwatch(name, watcher);
    this.moveTo([]);
  }

  private moveTo(topics: readonly Address[]): void {
    const { client, presence, joined } = this;
    const attendee: Attendee = { id: client.id, user: client.identity.user, holder: client.account.user };
    this.joined = topics;
    // Joining comes first, so that the user is never without a subscription to a topic that is in both.
    for (const topic of topics) presence.join(topic, attendee);
    for (const topic of joined) presence.leave(topic, attendee);
  }
}
