import Denque from 'denque';
import type { Selection } from '../../selectors/selection.ts';
import type { PriorityLevel } from './queue.ts';
import type { Seat } from './queue-consumer.ts';
import type { QueueEntry } from './queue-entry.ts';
import type { Window } from './window.ts';

/** How far the consumers that share one selector have got through a queue, and whose turn it is. */
export class Cursor {
  seatCount = 0;
  /** The number of the last arrival that its selector might match. */
  lastCandidate = 0;
  /** Those that were ready when last asked. The others come back by themselves. */
  private inTurn = new Denque<Seat>();
  private windows: Window[] = [];

  constructor(
    readonly selection: Selection,
    private readonly levels: readonly PriorityLevel[],
    private readonly newWindow: (level: PriorityLevel) => Window,
  ) {}

  windowOn(level: PriorityLevel): Window {
    this.windows[level.priority] ??= this.newWindow(level);
    return this.windows[level.priority] as Window;
  }

  /** The message to deliver next, if that is known yet. */
  peek(): QueueEntry | undefined {
    for (const level of this.levels) {
      const window = this.windowOn(level);
      const entry = window.first();
      if (entry) return entry.state === 'waiting' ? entry : undefined;
      if (window.isSearching) return undefined;
    }
    return undefined;
  }

  /** Starts again from the oldest message. */
  rewind(): void {
    for (const window of this.windows) window?.close();
    this.windows = [];
  }

  enter(seat: Seat): void {
    if (!seat.isInTurn) this.inTurn.push(seat);
    seat.isInTurn = true;
  }

  exit(seat: Seat): void {
    seat.isInTurn = false;
    // Looking for each one that leaves would be quadratic, so they are cleared out together.
    if (this.inTurn.length > 2 * this.seatCount)
      this.inTurn = new Denque(this.inTurn.toArray().filter(({ isInTurn }) => isInTurn));
  }

  /** The first in turn that is ready. */
  nextSeat(): Seat | undefined {
    for (let seat = this.inTurn.peekFront(); seat; seat = this.inTurn.peekFront()) {
      if (seat.isInTurn && seat.consumer.isReady) return seat;
      this.inTurn.shift();
      if (seat.isInTurn) seat.consumer.whenReady(seat);
      seat.isInTurn = false;
    }
    return undefined;
  }

  endTurn(): void {
    if (this.inTurn.length > 1) this.inTurn.push(this.inTurn.shift() as Seat);
  }
}
