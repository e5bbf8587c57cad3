/** Why a policy drops a message. */
export type DiscardCause = 'expired' | 'non-persistent' | 'strategy' | 'discard-rule' | 'rejected-dead-letter';

export type DropCause =
  | DiscardCause
  | 'duplicate'
  | 'late-reply'
  | 'topic-nack'
  | 'slow-consumer'
  | 'quota'
  | 'forbidden'
  | 'restart'
  | 'deleted'
  | 'damaged';

const MOST_ORIGINS = 100;

/** What has happened since the broker began serving. */
export class Counters {
  published = 0;
  delivered = 0;
  acknowledged = 0;
  redelivered = 0;
  deadLettered = 0;
  /** Once it has its most origins, the others count under `other`. */
  readonly deadLetteredFrom = new Map([['other', 0]]);
  readonly dropped = new Map<DropCause, number>();

  deadLetter(origin: string): void {
    const { deadLetteredFrom: counts } = this;
    const name = counts.has(origin) || counts.size <= MOST_ORIGINS ? origin : 'other';
    this.deadLettered++;
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }

  drop(cause: DropCause, count = 1): void {
    if (count > 0) this.dropped.set(cause, (this.dropped.get(cause) ?? 0) + count);
  }
}
