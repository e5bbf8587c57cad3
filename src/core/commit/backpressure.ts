import Denque from 'denque';
import type { Commit, JournalView } from './commit.ts';

// The load above which a send waits. It is higher for a client that sends one small frame at a time, so that those who
// flood the disk wait first. It is higher still for sends that have waited, or new ones would take all the room.
const MOST_LOAD = { usual: 1, lone: 1.5, afterWaiting: 2 };

/** Makes senders wait, in order, while they outrun the disk. */
export class Backpressure {
  private readonly waiting = new Denque<() => void>();

  constructor(
    private readonly journal: Pick<JournalView, 'load' | 'whenRoom' | 'inOrder'>,
    private readonly commit: Pick<Commit, 'load'>,
  ) {}

  /** `isLone` says that the send is small, and does not follow another from the same client. */
  mustWait(isLone = false): boolean {
    return this.load > (isLone ? MOST_LOAD.lone : MOST_LOAD.usual);
  }

  /** The load is looked at again after each task, so a task must make its change at once. */
  whenRoom(task: () => void): void {
    if (this.waiting.push(task) === 1) this.waitForRoom();
  }

  private get load(): number {
    return Math.max(this.journal.load, this.commit.load);
  }

  private waitForRoom(): void {
    const admit = (): void => queueMicrotask(() => this.admitWaiting());
    if (this.journal.load > 1) this.journal.whenRoom(admit);
    else this.journal.inOrder(admit);
  }

  private admitWaiting(): void {
    const { waiting } = this;
    do {
      // It stays in `waiting` while it runs, so that a task which it adds does not start a second wait.
      waiting.peekFront()?.();
      waiting.shift();
    } while (waiting.length > 0 && this.load <= MOST_LOAD.afterWaiting);
    if (waiting.length > 0) this.waitForRoom();
  }
}
