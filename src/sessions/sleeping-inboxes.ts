// So many stay as they are, which spares those that are in use the work of waking.
const MOST_AWAKE = 1000;
// Some cannot sleep, so each newcomer has more than one looked at.
const TRIES_FOR_EACH = 2;

/** A subscription to one user's queue, and to nothing else. */
export interface InboxSubscription {
  readonly inboxName: string;
  /** Leaves its queue and has that deleted, if nothing is in it and no one else uses it. Returns whether it did. */
  sleep(): boolean;
  /** Attaches it to its queue again. */
  start(): void;
}

/**
 * The inboxes of the pages at edges. An empty queue with its consumer takes as much memory as all the rest of a session,
 * and most inboxes are empty. So beyond the latest, each is just a name here until its queue is made again.
 */
export class SleepingInboxes {
  /** The one that woke or was tried longest ago comes first. */
  private readonly awake = new Set<InboxSubscription>();
  /** A name has one at most, since a second subscriber makes the queue. */
  private readonly asleep = new Map<string, InboxSubscription>();

  /** For one that has just been attached to its queue. */
  add(subscription: InboxSubscription): void {
    // Neither sleeping nor waking may happen in the middle of a commit.
    if (this.awake.add(subscription).size > MOST_AWAKE) queueMicrotask(() => this.sendToSleep());
  }

  delete(subscription: InboxSubscription): void {
    this.awake.delete(subscription);
    if (this.asleep.get(subscription.inboxName) === subscription) this.asleep.delete(subscription.inboxName);
  }

  queueMade(name: string): void {
    const subscription = this.asleep.get(name);
    if (!subscription) return;
    this.asleep.delete(name);
    queueMicrotask(() => subscription.start());
  }

  private sendToSleep(): void {
    const { awake } = this;
    for (let tries = 0; tries < TRIES_FOR_EACH && awake.size > MOST_AWAKE; tries++) {
      const oldest = awake.values().next().value as InboxSubscription;
      awake.delete(oldest);
      if (oldest.sleep()) this.asleep.set(oldest.inboxName, oldest);
      else awake.add(oldest);
    }
  }
}
