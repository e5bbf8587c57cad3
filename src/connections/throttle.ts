import type { Frame } from '../frames/frame.ts';
import type { Alarm, Clock } from '../runtime/clock.ts';
import type { QuotaAccount } from './quota-account.ts';
import { Rate } from './users.ts';

// The NUL, a line end, and a WebSocket's own header.
const FRAMING_BYTES = 32;
// Heart-beats and pongs come no faster than this from an ordinary client.
const FREE_READS_A_SECOND = 20;
// An ACK or NACK that is larger counts towards the quota's rates, like any other frame.
const MOST_FREE_BYTES = 8192;

/** Whether it is free of the quota's rates if it settles something. */
export function mayBeFree({ command, size }: Frame): boolean {
  return (command === 'ACK' || command === 'NACK') && size <= MOST_FREE_BYTES;
}

/** Slows one connection to its user's `framesPerSecond` and `bytesPerSecond`. */
export class Throttle {
  /** What has been read and is not part of any frame so far. */
  private unframedBytes = 0;
  private hasReadFrame = false;
  private freeReads: Rate | undefined = undefined;
  private slowed: { since: number; alarm: Alarm } | undefined = undefined;
  private slowedMs = 0;

  constructor(private readonly clock: Clock) {}

  get isSlowed(): boolean {
    return this.slowed !== undefined;
  }

  /** The clock's `uptime`, without the time for which the connection was slowed. Its deadlines go by this. */
  get uptime(): number {
    return (this.slowed?.since ?? this.clock.uptime()) - this.slowedMs;
  }

  beginRead(bytes: number): void {
    this.unframedBytes += bytes;
    this.hasReadFrame = false;
  }

  addToRead(bytes: number): void {
    this.unframedBytes += bytes;
  }

  /** For a read whose user has no rates. */
  forgetRead(): void {
    this.unframedBytes = 0;
  }

  /** Counts a frame that has been decoded, and gives how long it must wait. One that `isFree` need not. */
  waitBeforeFrame(account: QuotaAccount, { size }: Frame, isFree: boolean): number {
    this.hasReadFrame = true;
    this.unframedBytes -= size + FRAMING_BYTES;
    return isFree ? 0 : account.reserveFrame(size);
  }

  /** Counts what a read had besides frames, and gives how long the next must wait. `undecodedBytes` may yet be frames. */
  waitAfterRead(account: QuotaAccount, undecodedBytes: number): number {
    const wastedBytes = Math.max(0, this.unframedBytes - undecodedBytes);
    this.unframedBytes = Math.max(0, this.unframedBytes - wastedBytes);
    const isHeartBeat = !this.hasReadFrame && wastedBytes > 0 && wastedBytes <= FRAMING_BYTES && this.takeFreeRead();
    if (isHeartBeat || (this.hasReadFrame && wastedBytes === 0)) return 0;
    if (!this.hasReadFrame) account.reserveWork('readsWithoutFrame');
    return account.reserveBytes(wastedBytes);
  }

  slow(ms: number, resume: () => void): void {
    const { clock } = this;
    const since = clock.uptime();
    const alarm = clock.after(ms, () => {
      this.slowedMs += clock.uptime() - since;
      this.slowed = undefined;
      resume();
    });
    this.slowed = { since, alarm };
  }

  stop(): void {
    this.slowed?.alarm.cancel();
    this.slowed = undefined;
  }

  private takeFreeRead(): boolean {
    const now = this.clock.uptime();
    this.freeReads ??= new Rate();
    return this.freeReads.waitMs(now) === 0 && this.freeReads.reserve(1, FREE_READS_A_SECOND, now) === 0;
  }
}
