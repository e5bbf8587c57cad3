import { ADVISORIES, type Address } from '../names/address.ts';
import type { GracePeriod, GracePeriods, Holder } from './grace-periods.ts';

const USER_BYTES = 200;

/** Where advisories are published. */
export interface AdvisoryOutlet {
  isWanted(topic: Address): boolean;
  publish(topic: Address, fields: object): void;
}

/** Turns each user's first and last connection into the advisories `user.online` and `user.offline`. */
export class OnlineUsers {
  private readonly leaving = new Map<string, GracePeriod>();

  constructor(
    private readonly advisories: AdvisoryOutlet,
    private readonly gracePeriods: GracePeriods,
    private readonly graceMs: () => number,
  ) {}

  firstConnected(user: string): void {
    const period = this.leaving.get(user);
    if (period) {
      this.leaving.delete(user);
      this.gracePeriods.cancel(period);
    } else {
      this.advisories.publish(ADVISORIES.online, { user });
    }
  }

  lastDisconnected(user: string, holder: Holder): void {
    const { advisories, leaving } = this;
    // A subscriber to `user.online` alone needs the wait too, or a page's reload would be news.
    if (!advisories.isWanted(ADVISORIES.offline) && !advisories.isWanted(ADVISORIES.online)) return;
    const period = this.gracePeriods.start(this.graceMs(), USER_BYTES + 2 * user.length, holder, () => {
      leaving.delete(user);
      advisories.publish(ADVISORIES.offline, { user });
    });
    if (period) leaving.set(user, period);
  }
}
