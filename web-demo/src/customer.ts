import { type Client, connect, type Listener, type Message } from 'hoofbeat/client';
import { ALERTS, OFFERS, TAB } from './broker.ts';
import { forgetLease, LEASE_MS, lapsedLeases, recordLease } from './leases.ts';
import { type Notice, noticeOf } from './notice.ts';

export type Presence = 'connecting' | 'online' | 'offline';

export interface CustomerEvents {
  notice(notice: Notice): void;
  presence(presence: Presence): void;
  /** Personal messages may have been lost. */
  gap(): void;
  failure(error: Error): void;
}

const LEASE_CHECK_MS = 60_000;

/** Ann's side of the demo. Offers wait for her in a durable subscription, and her own messages in the topic's history. */
export class Customer {
  private client: Client | undefined;
  private alerts: Listener | undefined;
  private backOnlineAt = 0;
  private leaseEndsAt = 0;
  private steps = Promise.resolve();

  constructor(
    private readonly url: string,
    private readonly events: CustomerEvents,
  ) {
    this.setOnline(true);
    setInterval(() => this.queue(() => this.renewLease()), LEASE_CHECK_MS);
    addEventListener('pagehide', () => {
      // Offline, or if this never reaches the broker, it is left to the next visit.
      recordLease(TAB, 0);
      this.client?.deleteDurable(TAB).catch(() => {});
    });
  }

  setOnline(isOnline: boolean): void {
    this.queue(() => (isOnline ? this.goOnline() : this.goOffline()));
  }

  /** One step at a time, however fast the switch is flicked. */
  private queue(step: () => Promise<void>): void {
    this.steps = this.steps.then(step).catch(this.events.failure);
  }

  private async goOnline(): Promise<void> {
    const { events } = this;
    const show = (message: Message): void => events.notice(noticeOf(message, this.backOnlineAt));
    events.presence('connecting');
    if (this.alerts) this.backOnlineAt = Date.now();
    const client = await connect(this.url, {
      login: 'ann',
      clientId: 'hoofbeat-demo',
      connectTimeout: LEASE_MS,
      onError: (error) => console.warn(error.message),
      onStatus: (status) => {
        if (this.client && status !== 'closed') events.presence(status === 'connected' ? 'online' : 'connecting');
      },
    });
    this.client = client;
    this.leaseEndsAt = Date.now() + LEASE_MS;
    recordLease(TAB, this.leaseEndsAt);
    await client.work(OFFERS, show, { durable: TAB, selector: `JMSTimestamp < ${this.leaseEndsAt}`, prefetch: 50 });
    this.alerts = await client.listen(ALERTS, show, { after: this.alerts?.position, onGap: events.gap });
    for (const name of lapsedLeases()) await client.deleteDurable(name).then(() => forgetLease(name));
    events.presence('online');
  }

  private async goOffline(): Promise<void> {
    await this.client?.close();
    this.client = undefined;
    this.events.presence('offline');
  }

  private async renewLease(): Promise<void> {
    if (this.client?.status !== 'connected' || this.leaseEndsAt - Date.now() > LEASE_MS / 2) return;
    await this.goOffline();
    await this.goOnline();
  }
}
