import type { Selection } from '../../selectors/selection.ts';
import type { HandOver } from './hand-over.ts';
import type { Queue } from './queue.ts';
import type { QueueEntry } from './queue-entry.ts';
import type { Cursor } from './selector-group.ts';

/** A subscription, as a queue sees it. */
export interface Consumer {
  readonly selection: Selection;
  readonly isExclusive: boolean;
  /** It can be sent a message now. */
  readonly isReady: boolean;
  /** It can keep a message of one of its groups until it is ready. */
  readonly hasRoom: boolean;
  take(entry: QueueEntry): void;
  /** Returns false, and does nothing, if it would have to keep the message or be acknowledged. */
  takeHandOver(handOver: HandOver): boolean;
  /** Asks it to call `seat.resume` once it is ready. */
  whenReady(seat: Seat): void;
  queueDeleted(seat: Seat): void;
}

/** One consumer's place at one queue. */
export class Seat {
  isInTurn = false;

  constructor(
    readonly consumer: Consumer,
    readonly queue: Queue,
    readonly cursor: Cursor,
    readonly isByWildcard: boolean,
  ) {}

  resume(): void {
    const { dispatcher } = this.queue;
    if (!dispatcher?.seats.has(this)) return;
    this.cursor.enter(this);
    dispatcher.dispatch();
  }
}
