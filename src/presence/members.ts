import type { GracePeriod, GracePeriods, Holder } from './grace-periods.ts';

/** Whose subscription it is. */
export interface Attendee {
  /** The connection's. */
  readonly id: string;
  /** Undefined for an anonymous client. */
  readonly user: string | undefined;
  readonly holder: Holder;
}

interface Member {
  subscriptions: number;
  /** It runs while the member has no subscription. */
  grace: GracePeriod | undefined;
}

/** Who is in one topic: each user once, and each anonymous connection. */
export class Members {
  /** The length of all the names together. */
  namesLength = 0;
  private readonly users = new Map<string, Member>();
  /** How many subscriptions each anonymous connection has. */
  private anonymous: Map<string, number> | undefined = undefined;
  private anonymousLeaving: Set<Member> | undefined = undefined;

  constructor(
    private readonly gracePeriods: GracePeriods,
    private readonly onChange: (user: string | undefined, hasJoined: boolean) => void,
  ) {}

  get count(): number {
    return this.users.size + (this.anonymous?.size ?? 0) + (this.anonymousLeaving?.size ?? 0);
  }

  /** In the order in which they came. */
  get names(): string[] {
    return [...this.users.keys()];
  }

  add({ id, user }: Attendee): void {
    if (user === undefined) this.addAnonymous(id);
    else this.addUser(user);
  }

  /** `keptBytes` is what stays in memory for as long as the grace period runs. */
  delete({ id, user, holder }: Attendee, graceMs: number, keptBytes: number): void {
    const member = user === undefined ? this.leaveAnonymously(id) : (this.users.get(user) as Member);
    if (!member || --member.subscriptions > 0) return;
    member.grace = this.gracePeriods.start(graceMs, keptBytes, holder, () => {
      if (user === undefined) this.anonymousLeaving?.delete(member);
      else this.users.delete(user);
      this.namesLength -= user?.length ?? 0;
      this.onChange(user, false);
    });
  }

  private addUser(user: string): void {
    const member = this.users.get(user);
    if (member) {
      member.subscriptions++;
      this.endGrace(member);
      return;
    }
    this.users.set(user, { subscriptions: 1, grace: undefined });
    this.namesLength += user.length;
    this.onChange(user, true);
  }

  private addAnonymous(id: string): void {
    this.anonymous ??= new Map();
    const before = this.anonymous.get(id) ?? 0;
    this.anonymous.set(id, before + 1);
    if (before > 0) return;
    // A page that reloads has a new connection and no name to know it by, so it takes the place of any that just left.
    const [leaving] = this.anonymousLeaving ?? [];
    if (leaving && this.anonymousLeaving?.delete(leaving)) this.endGrace(leaving);
    else this.onChange(undefined, true);
  }

  /** Gives the member that stands for the connection from now on, if this was its last subscription. */
  private leaveAnonymously(id: string): Member | undefined {
    const left = (this.anonymous?.get(id) as number) - 1;
    if (left > 0) return void this.anonymous?.set(id, left);
    const member = { subscriptions: 1, grace: undefined };
    this.anonymous?.delete(id);
    this.anonymousLeaving ??= new Set();
    this.anonymousLeaving.add(member);
    return member;
  }

  private endGrace(member: Member): void {
    if (member.grace) this.gracePeriods.cancel(member.grace);
    member.grace = undefined;
  }
}
