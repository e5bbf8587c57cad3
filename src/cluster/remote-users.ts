import type { Users } from '../connections/users.ts';
import type { OnlineUsers } from '../presence/online-users.ts';

/**
 * The users who are connected at one edge, each with the number of subscriptions in their packed sessions. That is all
 * that the leader keeps of a page that only listens.
 */
export class RemoteUsers {
  private readonly subscriptions = new Map<string, number>();

  /** `isAtAnEdge` looks at every edge, this one included. */
  constructor(
    private readonly users: Users,
    private readonly onlineUsers: OnlineUsers,
    private readonly isAtAnEdge: (name: string) => boolean,
  ) {}

  get names(): Iterable<string> {
    return this.subscriptions.keys();
  }

  has(name: string): boolean {
    return this.subscriptions.has(name);
  }

  packedSubscriptionsOf(name: string): number {
    return this.subscriptions.get(name) ?? 0;
  }

  add(name: string): void {
    if (this.has(name)) return;
    const wasOnline = this.isOnline(name);
    this.subscriptions.set(name, 0);
    if (!wasOnline) this.onlineUsers.firstConnected(name);
  }

  delete(name: string): void {
    if (!this.has(name)) return;
    this.countPacked(name, -this.packedSubscriptionsOf(name));
    this.subscriptions.delete(name);
    if (!this.isOnline(name)) this.onlineUsers.lastDisconnected(name, this.users.find(name) ?? { heldBytes: 0 });
  }

  /** The quota `subscriptions` counts these too. An anonymous client has only its own, which its session counts. */
  countPacked(name: string | undefined, change: number): void {
    const count = name === undefined ? undefined : this.subscriptions.get(name);
    if (name === undefined || count === undefined) return;
    this.subscriptions.set(name, count + change);
    const user = this.users.find(name);
    if (user) user.subscriptions += change;
  }

  private isOnline(name: string): boolean {
    return Boolean(this.users.find(name)?.connections) || this.isAtAnEdge(name);
  }
}
