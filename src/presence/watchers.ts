import type { Publication } from '../topics/topics.ts';
import type { Members } from './members.ts';
import type { Report } from './presence-message.ts';

const MOST_LISTED = 1000;

/** A subscription to `/presence/X`. */
export interface Watcher {
  readonly client: { readonly identity: { readonly user: string | undefined } };
  deliver(publication: Publication): void;
}

/** The watchers of one topic, and what they have yet to be told. Each message is encoded once for all who get it. */
export class Watchers {
  private readonly named = new Set<Watcher>();
  private readonly anonymous = new Set<Watcher>();
  /** They wait for their snapshot. */
  private readonly newcomers = new Set<Watcher>();
  /** For each user who came or went since the last report, whether they joined. */
  private readonly changes = new Map<string, boolean>();
  private reported = { count: 0, hasLists: false };

  constructor(
    private readonly members: Pick<Members, 'count' | 'names'>,
    private readonly encode: (report: Report, isSnapshot: boolean) => Publication,
  ) {}

  get size(): number {
    return this.named.size + this.anonymous.size + this.newcomers.size;
  }

  /** Whether the last report had names. */
  get hasLists(): boolean {
    return this.reported.hasLists;
  }

  add(watcher: Watcher): void {
    this.newcomers.add(watcher);
  }

  delete(watcher: Watcher): void {
    if (!this.newcomers.delete(watcher)) this.groupOf(watcher).delete(watcher);
  }

  noteChange(user: string, hasJoined: boolean): void {
    // A user's joins and leaves alternate, so a second change undoes the first.
    if (this.reported.hasLists && !this.changes.delete(user)) this.changes.set(user, hasJoined);
  }

  /** Tells each watcher what is new to it. */
  report(showsNames: boolean): void {
    const { members, named, anonymous, newcomers, changes, reported: before } = this;
    const { count } = members;
    const hasLists = showsNames && count <= MOST_LISTED;
    const isNewCount = count !== before.count;
    // Without the changes in between, their lists are out of date.
    if (hasLists && !before.hasLists) {
      for (const watcher of named) newcomers.add(watcher);
      named.clear();
    }

    // All is read before anything is sent, since sending can close a slow connection and so change the members.
    const wantsNames = hasLists && [...newcomers].some((watcher) => this.groupOf(watcher) === named);
    const everyone = wantsNames ? { joined: members.names, left: [], count } : { count };
    const change = hasLists ? { joined: this.changed(true), left: this.changed(false), count } : { count };
    const isNewsToNamed = isNewCount || changes.size > 0 || hasLists !== before.hasLists;
    changes.clear();
    this.reported = { count, hasLists };

    if (isNewsToNamed) this.send(named, change);
    if (isNewCount) this.send(anonymous, { count });
    const snapshots = new Map<Set<Watcher>, Publication>();
    for (const watcher of newcomers) {
      const group = this.groupOf(watcher);
      const snapshot = snapshots.get(group) ?? this.encode(group === named ? everyone : { count }, true);
      snapshots.set(group, snapshot);
      newcomers.delete(watcher);
      group.add(watcher);
      watcher.deliver(snapshot);
    }
  }

  private send(watchers: Set<Watcher>, report: Report): void {
    if (watchers.size === 0) return;
    const publication = this.encode(report, false);
    for (const watcher of watchers) watcher.deliver(publication);
  }

  private changed(hasJoined: boolean): string[] {
    return [...this.changes.keys()].filter((user) => this.changes.get(user) === hasJoined);
  }

  private groupOf({ client }: Watcher): Set<Watcher> {
    return client.identity.user === undefined ? this.anonymous : this.named;
  }
}
