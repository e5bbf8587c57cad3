import { Decoder } from '../frames/decoder.ts';
import type { Frame, Version } from '../frames/frame.ts';
import type { Alarm } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import { isSettling } from './commands/acknowledge.ts';
import { isConnect, notConnected, obey } from './commands/commands.ts';
import { endWithRefusal, refuseFrame } from './commands/refusals.ts';
import type { Ending } from './ending.ts';
import { Lookahead } from './lookahead.ts';
import type { Session } from './session.ts';
import { Rate } from './users.ts';

const FRAME_BYTES_BEFORE_LOGIN = 64 * 1024;
const MOST_UNREAD_BYTES = 256 * 1024;
const MOST_OWED_RECEIPTS = 16_384;
// A connection that has kept the broker busy for this long lets the others have a turn.
const TURN_MS = 4;
const FRAMES_BETWEEN_LOOKS = 8;
// The load above which a frame waits. One who sends a small frame at a time goes on while those who flood the disk wait.
const MOST_LOAD = { usual: 1, lone: 1.5 };
const SMALL_BODY_BYTES = 4096;
// The NUL, a line end, and a WebSocket's own header.
const FRAMING_BYTES = 32;
// Any frame may come in two reads, also the COMMIT or ACK of a user who has no memory left.
const FREE_PARTIAL_BYTES = 4096;
// Heart-beats and pongs come no faster than this from a client that means well.
const FREE_READS_A_SECOND = 20;

/** Obeys a connection's frames in order, and stops reading while they have to wait. */
export class Intake {
  heldBytes = 0;
  lookahead: Lookahead | undefined = undefined;
  private decoder: Decoder;
  /** A frame that has been read, and must wait for its user's rate or for the disk. */
  private postponed: Frame | undefined = undefined;
  private busyMs = 0;
  private isWaiting = false;
  private isPaused = false;
  private ending: Ending | undefined = undefined;
  /** Of a frame that has not all come. It counts towards the user's `memoryBytes`. */
  private partialBytes = 0;
  /** What has been read and is not part of any frame so far. */
  private unframedBytes = 0;
  private hasReadFrame = false;
  private freeReads: Rate | undefined = undefined;
  private slowed: { since: number; alarm: Alarm } | undefined = undefined;
  private slowedMs = 0;

  constructor(private readonly session: Session) {
    const { maxFrameBytes, maxHeaderBytes } = session.core.settings.limits;
    this.decoder = new Decoder({ maxFrameBytes: Math.min(maxFrameBytes, FRAME_BYTES_BEFORE_LOGIN), maxHeaderBytes });
  }

  /** Whether more would be read if it came, so that silence is the client's. */
  get isReading(): boolean {
    return !this.isPaused && !this.ending;
  }

  /** The clock's `uptime`, without the time for which the connection was slowed. Its deadlines go by this. */
  get uptime(): number {
    return (this.slowed?.since ?? this.session.core.clock.uptime()) - this.slowedMs;
  }

  receive(bytes: Buffer): void {
    if (!this.session.isOpen) return;
    this.decoder.push(bytes);
    this.run();
  }

  /** Each read of the socket comes between these two, so that bytes outside any frame count towards the rates too. */
  beginRead(bytes: number): void {
    this.unframedBytes += bytes;
    this.hasReadFrame = false;
  }

  endRead(): void {
    const account = this.session.login?.account;
    if (!account?.isRateLimited) this.unframedBytes = 0;
    if (!account?.isRateLimited || !this.session.isOpen || this.isWaiting) return;
    const wastedBytes = Math.max(0, this.unframedBytes - this.decoder.heldBytes);
    this.unframedBytes = Math.max(0, this.unframedBytes - wastedBytes);
    const isHeartBeat = !this.hasReadFrame && wastedBytes > 0 && wastedBytes <= FRAMING_BYTES && this.takeFreeRead();
    if (isHeartBeat || (this.hasReadFrame && wastedBytes === 0)) return;
    if (!this.hasReadFrame) account.reserveWork('readsWithoutFrame');
    this.slow(account.reserveBytes(wastedBytes));
  }

  /** No more will come. */
  finish(how: Ending): void {
    this.ending ??= how;
    this.run();
  }

  stop(): void {
    this.decoder = new Decoder(this.decoder.limits);
    this.postponed = undefined;
    this.lookahead = undefined;
    this.slowed?.alarm.cancel();
    this.slowed = undefined;
    this.holdPartial(0);
    this.account();
  }

  speak(version: Version): void {
    this.decoder.version = version;
  }

  applyLimits(): void {
    this.decoder.limits = this.session.core.settings.limits;
  }

  /** Decodes some of the frames to come, without obeying them yet. */
  readAhead(): Lookahead {
    this.lookahead ??= new Lookahead();
    this.lookahead.fill(this.decoder);
    return this.lookahead;
  }

  private run(): void {
    const { session } = this;
    const { clock } = session.core;
    // The time is carried from read to read, since Node may read a socket many times in one turn.
    const startedAt = clock.uptime() - this.busyMs;
    let isYielding = false;
    try {
      for (let count = 0; !this.isWaiting && session.isOpen; count++) {
        isYielding = count % FRAMES_BETWEEN_LOOKS === 0 && clock.uptime() - startedAt >= TURN_MS;
        if (isYielding) break;
        const { postponed } = this;
        const frame = postponed ?? this.next();
        this.postponed = undefined;
        if (!frame) break;
        if (postponed || this.isWithinQuota(frame)) this.obeyWhenRoom(frame, count === 0);
      }
      // An HTTP request has no NUL, so its end would be waited for until connectTimeout.
      const { headers, command } = this.decoder;
      if (!session.version && headers && !isConnect(command)) throw notConnected(command);
    } catch (error) {
      this.refuse(error, undefined);
    }
    this.busyMs = isYielding ? 0 : clock.uptime() - startedAt;
    if (isYielding) clock.nextTurn(this.wait());
    if (this.ending && !this.isWaiting) session.end(this.ending);
    this.account();
  }

  private next(): Frame | undefined {
    const ahead = this.lookahead?.next();
    if (ahead) return ahead;
    this.lookahead = undefined;
    const frame = this.decoder.next();
    if (this.partialBytes > 0) this.holdPartial(0);
    if (!frame) this.checkPartialFrame();
    return frame;
  }

  /** A frame that is too large for the quota is refused as soon as that is known, and the rest of it is not kept. */
  private checkPartialFrame(): void {
    const { decoder } = this;
    const account = this.session.login?.account;
    if (!account || decoder.leastFrameBytes === 0) return;
    try {
      account.checkFrame(decoder.leastFrameBytes);
      if (decoder.partialBytes > FREE_PARTIAL_BYTES) account.checkMemory(decoder.partialBytes);
      this.holdPartial(decoder.partialBytes);
    } catch (error) {
      const { command, headers } = decoder;
      if (!headers) throw error;
      decoder.discardFrame();
      this.refuse(error, { command, headers });
      this.slow(account.reserveFrame(0));
    }
  }

  private takeFreeRead(): boolean {
    const now = this.session.core.clock.uptime();
    this.freeReads ??= new Rate();
    return this.freeReads.waitMs(now) === 0 && this.freeReads.reserve(1, FREE_READS_A_SECOND, now) === 0;
  }

  private holdPartial(bytes: number): void {
    this.session.login?.account.hold(bytes - this.partialBytes);
    this.partialBytes = bytes;
  }

  /** Returns whether the frame may be obeyed now. If not, it is postponed. */
  private isWithinQuota(frame: Frame): boolean {
    const account = this.session.login?.account;
    if (!account?.isRateLimited) return true;
    this.hasReadFrame = true;
    this.unframedBytes -= frame.size + FRAMING_BYTES;
    if (isSettling(this.session, frame)) return true;
    const waitMs = account.reserveFrame(frame.size);
    if (waitMs > 0) this.postponed = frame;
    this.slow(waitMs);
    return waitMs === 0;
  }

  private obeyWhenRoom(frame: Frame, isFirstOfRun: boolean): void {
    const { destinations } = this.session.core;
    const isLone = isFirstOfRun && frame.body.length <= SMALL_BODY_BYTES;
    const mayStore = frame.command === 'SEND' || frame.command === 'COMMIT';
    if (!mayStore || destinations.load <= (isLone ? MOST_LOAD.lone : MOST_LOAD.usual)) {
      this.obey(frame);
      return;
    }
    this.postponed = frame;
    this.isWaiting = true;
    destinations.whenRoom(() => this.obeyPostponed());
  }

  private obeyPostponed(): void {
    const frame = this.postponed;
    this.postponed = undefined;
    this.isWaiting = false;
    if (frame) this.obey(frame);
    if (!this.isWaiting) this.wait()();
  }

  private obey(frame: Frame): void {
    const { session } = this;
    try {
      session.login?.account.checkFrame(frame.size);
      const unfinished = obey(session, frame);
      if (unfinished) this.waitFor(unfinished, frame);
    } catch (error) {
      this.refuse(error, frame);
    }
    if (!this.isWaiting && session.owedReceipts >= MOST_OWED_RECEIPTS) session.core.journal.inOrder(this.wait());
  }

  private waitFor(unfinished: Promise<void>, frame: Frame): void {
    const goOn = this.wait();
    unfinished.then(goOn, (error: unknown) => {
      this.refuse(error, frame);
      goOn();
    });
  }

  private slow(ms: number): void {
    if (ms === 0 || !this.session.isOpen) return;
    const { clock } = this.session.core;
    const goOn = this.wait();
    const since = clock.uptime();
    const alarm = clock.after(ms, () => {
      this.slowedMs += clock.uptime() - since;
      this.slowed = undefined;
      goOn();
    });
    this.slowed = { since, alarm };
    this.account();
  }

  /** Gives the function that ends the wait. */
  private wait(): () => void {
    this.isWaiting = true;
    return () =>
      queueMicrotask(() => {
        this.isWaiting = false;
        this.run();
      });
  }

  private refuse(error: unknown, frame: Pick<Frame, 'command' | 'headers'> | undefined): void {
    if (!(error instanceof StompError)) throw error;
    if (frame) refuseFrame(this.session, frame, error);
    else endWithRefusal(this.session, error, this.decoder.headers);
  }

  private account(): void {
    const { session } = this;
    const { memory } = session.core;
    const bytes = this.decoder.heldBytes + (this.postponed?.size ?? 0) + (this.lookahead?.bytes ?? 0);
    memory.charge(bytes - this.heldBytes);
    this.heldBytes = bytes;
    const isFull = this.isWaiting && bytes > Math.min(MOST_UNREAD_BYTES, memory.spareBytes / 16);
    const shouldPause = session.isOpen && (isFull || this.slowed !== undefined);
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    session.pulse.heard();
    if (shouldPause) session.link.pause();
    else session.link.resume();
  }
}
