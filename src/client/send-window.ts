/** Enough to keep the broker's disk busy. */
const MOST_FRAMES = 2000;
const MOST_BYTES = 8 * 1024 * 1024;
/** How much longer than the quickest receipt one may take before the window narrows. */
const LONGEST_QUEUEING_MS = 250;

/**
 * How many sends may await their receipts on one link. An ACK, a renewal or a DISCONNECT waits behind all of them, so
 * the window narrows when the broker reads slowly, as it does to hold a client to its quota.
 */
export class SendWindow {
  /** How many are written and await a receipt. */
  frames = 0;
  private width = MOST_FRAMES;
  private bytes = 0;
  private quickestMs = Infinity;

  get hasRoom(): boolean {
    return this.frames < this.width && this.bytes < MOST_BYTES;
  }

  /** For a new link, to which nothing has been written. */
  reset(): void {
    this.frames = 0;
    this.bytes = 0;
    this.quickestMs = Infinity;
  }

  add(bytes: number): void {
    this.frames++;
    this.bytes += bytes;
  }

  remove(bytes: number): void {
    this.frames--;
    this.bytes -= bytes;
  }

  /** A receipt came, `ms` after its frame was written. */
  answered(ms: number): void {
    this.quickestMs = Math.min(this.quickestMs, ms);
    const isQueued = ms - this.quickestMs > LONGEST_QUEUEING_MS;
    this.width = isQueued ? Math.max(Math.min(this.width, this.frames) - 1, 1) : Math.min(this.width + 1, MOST_FRAMES);
  }

  /** It widens again with each receipt. */
  narrowToOne(): void {
    this.width = 1;
  }
}
