type Task = () => void;

/** Tasks that wait for the disk. They run in the order in which they were given, which is what keeps receipts in order. */
export class FlushQueue {
  private open: Task[] = [];
  /** Those that wait for the write in flight, or are being run because it is done. */
  private sealed: Task[] | undefined;

  get awaitsNextWrite(): boolean {
    return this.open.length > 0;
  }

  get isEmpty(): boolean {
    return this.open.length === 0 && !this.sealed?.length;
  }

  get awaitingThisWrite(): number {
    return this.sealed?.length ?? 0;
  }

  afterNextWrite(task: Task): void {
    this.open.push(task);
  }

  afterWriteInFlight(task: Task): void {
    if (this.open.length > 0) this.open.push(task);
    else if (this.sealed) this.sealed.push(task);
    else task();
  }

  afterOthers(task: Task): void {
    if (this.isEmpty) task();
    else this.afterWriteInFlight(task);
  }

  writeStarted(): void {
    this.sealed = this.open;
    this.open = [];
  }

  writeDone(): void {
    // Tasks may add to the list while it runs.
    for (const task of this.sealed ?? []) task();
    this.sealed = undefined;
  }
}
