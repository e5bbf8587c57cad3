import { Decoder } from '../frames/decoder.ts';
import type { Frame, Version } from '../frames/frame.ts';
import { StompError } from '../runtime/errors.ts';
import { isConnect, notConnected, obey } from './commands/commands.ts';
import { refuseFrame } from './commands/refusals.ts';
import type { Ending } from './ending.ts';
import { Lookahead } from './lookahead.ts';
import type { Session } from './session.ts';

const FRAME_BYTES_BEFORE_LOGIN = 64 * 1024;
const MOST_UNREAD_BYTES = 256 * 1024;
const MOST_OWED_RECEIPTS = 16_384;
// A connection that has kept the broker busy for this long lets the others have a turn.
const TURN_MS = 4;
const FRAMES_BETWEEN_LOOKS = 8;
// The load above which a frame waits. One who sends a small frame at a time goes on while those who flood the disk
// wait, and one who has waited is not sent back because others were let in first.
const MOST_LOAD = { usual: 1, lone: 1.5, waited: 2, smallAndWaited: Infinity };
const SMALL_BODY_BYTES = 4096;

/** Obeys a connection's frames in order, and stops reading while they have to wait. */
export class Intake {
  heldBytes = 0;
  lookahead: Lookahead | undefined = undefined;
  private decoder: Decoder;
  /** A frame that has been read, and must wait for the disk. */
  private postponed: Frame | undefined = undefined;
  private busyMs = 0;
  private isWaiting = false;
  private isPaused = false;
  private ending: Ending | undefined = undefined;

  constructor(private readonly session: Session) {
    const { maxFrameBytes, maxHeaderBytes } = session.core.settings.limits;
    this.decoder = new Decoder({ maxFrameBytes: Math.min(maxFrameBytes, FRAME_BYTES_BEFORE_LOGIN), maxHeaderBytes });
  }

  /** Whether more would be read if it came, so that silence is the client's. */
  get isReading(): boolean {
    return !this.isPaused && !this.ending;
  }

  receive(bytes: Buffer): void {
    if (!this.session.isOpen) return;
    this.decoder.push(bytes);
    this.run();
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
        const hasWaited = this.postponed !== undefined;
        const frame = this.next();
        if (!frame) break;
        this.handle(frame, mostLoadFor(frame, count === 0, hasWaited));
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
    const frame = this.postponed ?? this.lookahead?.next();
    this.postponed = undefined;
    if (frame) return frame;
    this.lookahead = undefined;
    return this.decoder.next();
  }

  private handle(frame: Frame, mostLoad: number): void {
    const { session } = this;
    const { destinations, journal } = session.core;
    if ((frame.command === 'SEND' || frame.command === 'COMMIT') && destinations.load > mostLoad) {
      this.postponed = frame;
      destinations.whenRoom(this.wait());
      return;
    }
    try {
      const unfinished = obey(session, frame);
      if (unfinished) this.waitFor(unfinished, frame);
    } catch (error) {
      this.refuse(error, frame);
    }
    if (!this.isWaiting && session.owedReceipts >= MOST_OWED_RECEIPTS) journal.inTurn(this.wait());
  }

  private waitFor(unfinished: Promise<void>, frame: Frame): void {
    const goOn = this.wait();
    unfinished.then(goOn, (error: unknown) => {
      this.refuse(error, frame);
      goOn();
    });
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

  private refuse(error: unknown, frame: Frame | undefined): void {
    if (!(error instanceof StompError)) throw error;
    if (frame) refuseFrame(this.session, frame, error);
    else this.session.refuse(error, this.decoder.headers);
  }

  private account(): void {
    const { session } = this;
    const bytes = this.decoder.heldBytes + (this.postponed?.body.length ?? 0);
    session.core.memory.charge(bytes - this.heldBytes);
    this.heldBytes = bytes;
    const shouldPause = this.isWaiting && bytes > Math.min(MOST_UNREAD_BYTES, session.core.memory.cacheShareBytes);
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    session.pulse.heard();
    if (shouldPause) session.link.pause();
    else session.link.resume();
  }
}

function mostLoadFor({ body }: Frame, isFirstOfRun: boolean, hasWaited: boolean): number {
  if (body.length > SMALL_BODY_BYTES) return hasWaited ? MOST_LOAD.waited : MOST_LOAD.usual;
  return hasWaited ? MOST_LOAD.smallAndWaited : isFirstOfRun ? MOST_LOAD.lone : MOST_LOAD.usual;
}
