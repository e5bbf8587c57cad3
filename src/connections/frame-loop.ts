import { Decoder, type FrameLimits } from '../frames/decoder.ts';
import type { Frame, Headers, Version } from '../frames/frame.ts';
import { StompError } from '../runtime/errors.ts';
import { isConnect } from './connect.ts';
import type { ConnectionContext } from './context.ts';
import { notConnected } from './errors.ts';
import type { Ending } from './link.ts';
import { Lookahead } from './lookahead.ts';
import type { QuotaAccount } from './quota-account.ts';
import { Throttle } from './throttle.ts';

const FRAME_BYTES_BEFORE_LOGIN = 64 * 1024;
const MOST_UNREAD_BYTES = 256 * 1024;
// A partial frame this small is not refused, since the COMMIT or ACK of a user with no memory left
// may come in two reads.
const FREE_PARTIAL_BYTES = 4096;
// A connection that has kept the broker busy for this long lets the event loop serve the others.
const TIME_SLICE_MS = 4;
const FRAMES_BETWEEN_CLOCK_READS = 8;
// A user whose rates are limited may send a burst of costly frames, and gets shorter slices.
const LIMITED_TIME_SLICE_MS = 1;

/** What a frame loop gives its frames to. */
export interface FrameHandler {
  readonly isOpen: boolean;
  /** Undefined until the client has logged in. */
  readonly account: QuotaAccount | undefined;
  /** Whether the frame is free of the quota's rates. */
  isFree(frame: Frame): boolean;
  /** Whether the frame must wait for the disk. `isFirst` says that it is the first of the frames at hand. */
  mustWaitForRoom(frame: Frame, isFirst: boolean): boolean;
  whenRoom(task: () => void): void;
  /** If it gives a promise, the next frame waits for that. A refusal is a StompError. */
  handleFrame(frame: Frame): Promise<void> | undefined;
  /** The frames that were handled in a row are over, for now. */
  endOfFrames(): void;
  refuseFrame(error: StompError, frame: Pick<Frame, 'command' | 'headers'>): void;
  /** For input that cannot be read past. `headers` are those of the frame at fault, as far as they are known. */
  refuseInput(error: StompError, headers: Headers | undefined): void;
  /** Whether so many receipts wait for the disk that no more frames should be read. */
  readonly owesTooManyReceipts: boolean;
  setPaused(isPaused: boolean): void;
  /** No frame will be handled for this long, because of its user's rates. */
  slowed(ms: number): void;
  /** Every frame so far has been handled. */
  caughtUp?(): void;
  end(how: Ending): void;
}

/** Decodes a connection's frames and has them handled in order. It stops reading while they have to wait. */
export class FrameLoop {
  heldBytes = 0;
  isWaiting = false;
  lookahead: Lookahead | undefined = undefined;
  readonly throttle: Throttle;
  private decoder: Decoder;
  /** A frame that has been decoded, and must wait for its user's rate or for the disk. */
  private postponed: Frame | undefined = undefined;
  private busyMs = 0;
  private isPaused = false;
  private ending: Ending | undefined = undefined;
  /** Of a frame that has not all come. It counts towards the user's `memoryBytes`. */
  private partialBytes = 0;

  constructor(
    private readonly context: Pick<ConnectionContext, 'clock' | 'memory' | 'limits' | 'writeOrder'>,
    private readonly handler: FrameHandler,
  ) {
    const { maxFrameBytes, maxHeaderBytes } = context.limits;
    this.decoder = new Decoder({ maxFrameBytes: Math.min(maxFrameBytes, FRAME_BYTES_BEFORE_LOGIN), maxHeaderBytes });
    this.throttle = new Throttle(context.clock);
  }

  get isReading(): boolean {
    return !this.isPaused && !this.ending;
  }

  receive(bytes: Buffer): void {
    if (!this.handler.isOpen) return;
    this.decoder.push(bytes);
    this.run();
  }

  endRead(): void {
    const { account, isOpen } = this.handler;
    if (!account?.isRateLimited) this.throttle.forgetRead();
    else if (isOpen && !this.isWaiting) this.slow(this.throttle.waitAfterRead(account, this.decoder.heldBytes));
  }

  // STOMP 1.2, "RECEIPT": frames that were received should still be processed after the client disconnects.
  /** No more will come, so the connection ends once the frames so far have been handled. */
  finish(how: Ending): void {
    this.ending ??= how;
    this.run();
  }

  stop(): void {
    this.decoder = new Decoder(this.decoder.limits);
    this.postponed = undefined;
    this.lookahead = undefined;
    this.throttle.stop();
    this.holdPartial(0);
    this.chargeAndPause();
  }

  setVersion(version: Version): void {
    this.decoder.version = version;
  }

  /** For a client that has logged in, and again after a reload. */
  setLimits(limits: FrameLimits): void {
    this.decoder.limits = limits;
  }

  /** Decodes some of the frames to come, without handling them yet. */
  readAhead(): Lookahead {
    this.lookahead ??= new Lookahead();
    this.lookahead.fill(this.decoder);
    return this.lookahead;
  }

  private run(): void {
    const { handler } = this;
    const { clock } = this.context;
    // The time is carried from read to read, since Node may read a socket many times in one turn of the event loop.
    const startedAt = clock.uptime() - this.busyMs;
    let isYielding = false;
    try {
      for (let count = 0; !this.isWaiting && handler.isOpen; count++) {
        isYielding = handler.account?.hasRates
          ? clock.uptime() - startedAt >= LIMITED_TIME_SLICE_MS
          : count % FRAMES_BETWEEN_CLOCK_READS === 0 && clock.uptime() - startedAt >= TIME_SLICE_MS;
        if (isYielding) break;
        const { postponed } = this;
        const frame = postponed ?? this.next();
        this.postponed = undefined;
        if (!frame) break;
        if (postponed || this.isWithinRates(frame)) this.handleWhenRoom(frame, count === 0);
      }
      // An HTTP request has no NUL, so its end would be waited for until connectTimeout.
      const { version, headers, command } = this.decoder;
      if (!version && headers && !isConnect(command)) throw notConnected(command);
    } catch (error) {
      handler.refuseInput(asRefusal(error), this.decoder.headers);
    }
    handler.endOfFrames();
    this.busyMs = isYielding ? 0 : clock.uptime() - startedAt;
    if (isYielding) clock.nextTurn(this.wait());
    if (this.ending && !this.isWaiting) handler.end(this.ending);
    this.chargeAndPause();
    if (!this.isWaiting) handler.caughtUp?.();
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
    const { account } = this.handler;
    if (!account || decoder.leastFrameBytes === 0) return;
    try {
      account.checkFrame(decoder.leastFrameBytes);
      if (decoder.partialBytes > FREE_PARTIAL_BYTES) account.checkMemory(decoder.partialBytes);
      this.holdPartial(decoder.partialBytes);
    } catch (error) {
      const { command, headers } = decoder;
      if (!headers) throw error;
      decoder.discardFrame();
      this.handler.refuseFrame(asRefusal(error), { command, headers });
      this.slow(account.reserveFrame(0));
    }
  }

  private holdPartial(bytes: number): void {
    this.handler.account?.hold(bytes - this.partialBytes);
    this.partialBytes = bytes;
  }

  /** Returns whether the frame may be handled now. If not, it is postponed. */
  private isWithinRates(frame: Frame): boolean {
    const { account } = this.handler;
    if (!account?.isRateLimited) return true;
    const waitMs = this.throttle.waitBeforeFrame(account, frame, this.handler.isFree(frame));
    if (waitMs > 0) this.postponed = frame;
    this.slow(waitMs);
    return waitMs === 0;
  }

  private handleWhenRoom(frame: Frame, isFirst: boolean): void {
    if (!this.handler.mustWaitForRoom(frame, isFirst)) {
      this.handle(frame);
      return;
    }
    this.postponed = frame;
    this.isWaiting = true;
    this.handler.whenRoom(() => this.handlePostponed());
  }

  private handlePostponed(): void {
    const frame = this.postponed;
    this.postponed = undefined;
    this.isWaiting = false;
    if (frame) this.handle(frame);
    if (!this.isWaiting) this.wait()();
  }

  private handle(frame: Frame): void {
    const { handler } = this;
    try {
      handler.account?.checkFrame(frame.size);
      const unfinished = handler.handleFrame(frame);
      if (unfinished) this.waitFor(unfinished, frame);
    } catch (error) {
      handler.refuseFrame(asRefusal(error), frame);
    }
    if (!this.isWaiting && handler.owesTooManyReceipts) this.context.writeOrder.inOrder(this.wait());
  }

  private waitFor(unfinished: Promise<void>, frame: Frame): void {
    const resume = this.wait();
    unfinished.then(resume, (error: unknown) => {
      this.handler.refuseFrame(asRefusal(error), frame);
      resume();
    });
  }

  private slow(ms: number): void {
    if (ms === 0 || !this.handler.isOpen) return;
    this.throttle.slow(ms, this.wait());
    this.handler.slowed(ms);
    this.chargeAndPause();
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

  /** Charges the input that it holds, and stops the socket while that is much, or the connection is slowed. */
  private chargeAndPause(): void {
    const { memory } = this.context;
    const { decoder, postponed, lookahead } = this;
    // The smaller buffers that a partial frame has outgrown, and the reads that filled it, stay with the allocator.
    const outgrownBytes = decoder.partialBytes >> 1;
    const bytes = decoder.heldBytes + outgrownBytes + (postponed?.size ?? 0) + (lookahead?.bytes ?? 0);
    memory.charge(bytes - this.heldBytes);
    this.heldBytes = bytes;
    const isFull = this.isWaiting && bytes > Math.min(MOST_UNREAD_BYTES, memory.spareBytes / 16);
    const shouldPause = this.handler.isOpen && (isFull || this.throttle.isSlowed);
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    this.handler.setPaused(shouldPause);
  }
}

/** Any other error is a fault of ours, and ends the process. */
function asRefusal(error: unknown): StompError {
  if (error instanceof StompError) return error;
  throw error;
}
