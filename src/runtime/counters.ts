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

/** What has happened since the broker began serving. */
export class Counters {
  published = 0;
  delivered = 0;
  acknowledged = 0;
  redelivered = 0;
  deadLettered = 0;
  readonly dropped = new Map<DropCause, number>();

  drop(cause: DropCause, count = 1): void {
    if (count > 0) this.dropped.set(cause, (this.dropped.get(cause) ?? 0) + count);
  }
}
