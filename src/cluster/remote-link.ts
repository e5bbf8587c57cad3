import type { SessionLink, TrackedFrame } from '../connections/link.ts';
import { type Head, headBytes } from '../frames/head.ts';
import type { Payload } from '../frames/payload.ts';
import { inOrder, SerialMap } from '../runtime/serial-map.ts';
import { TO_EDGE, TRACKING } from './record-kinds.ts';
import type { Opening } from './shapes.ts';
import type { Stream } from './stream.ts';

export interface RemoteLinkListener {
  drained(): void;
  /** Nothing more will be said on its channel. */
  linkFinished(): void;
}

/**
 * The leader's way to a client at an edge. Every frame enters the stream at once, so it keeps its order with the
 * publications there. What can wait does so by `isDraining`, which is the connection's own credit.
 */
export class RemoteLink implements SessionLink {
  readonly remoteAddress: string;
  readonly subscribesToReplies: boolean;
  answeredPing: number;
  /** What the edge has not given credit for. */
  pendingBytes = 0;
  private isClosed = false;
  private holds = 0;
  /** Those that have not ended. Both ends number them from 1, in the order of sending. */
  private tracked: SerialMap<number, TrackedFrame> | undefined = undefined;
  private lastNumber = 0;
  private recalled: Set<TrackedFrame> | undefined = undefined;

  constructor(
    private readonly edge: { readonly stream: Stream; readonly windowBytes: number },
    private readonly channel: number,
    opening: Opening,
    private readonly listener: RemoteLinkListener,
  ) {
    this.remoteAddress = opening.remoteAddress;
    this.subscribesToReplies = opening.subscribesToReplies;
    this.answeredPing = opening.answeredPing;
  }

  get isDraining(): boolean {
    return !this.isClosed && this.pendingBytes < this.edge.windowBytes && this.edge.stream.hasRoomFor(this.listener);
  }

  get isRecalling(): boolean {
    return Boolean(this.recalled?.size);
  }

  send(head: Head, payload?: Payload, tracked?: TrackedFrame): void {
    if (this.isClosed) return;
    const record = this.edge.stream.write(payload ? TO_EDGE.message : TO_EDGE.frame, this.channel);
    const sizeBefore = record.size;
    if (payload) {
      const tracking = tracked ? (tracked.needsPong ? 'pong' : 'write') : 'none';
      record.byte(TRACKING.indexOf(tracking)).flag(payload.isText);
      record.count(headBytes(head) + payload.start.length);
    }
    record.head(head);
    if (payload) record.bytes(payload.start).bytes(payload.rest);
    this.pendingBytes += record.size - sizeBefore;
    if (!tracked) return;
    tracked.state = 'writing';
    this.tracked ??= new SerialMap();
    this.tracked.add(++this.lastNumber, tracked);
  }

  hold(): () => void {
    this.countHolds(1);
    return () => this.countHolds(-1);
  }

  recall(frames: readonly TrackedFrame[], isOrderly: boolean): void {
    const wanted = new Set(frames);
    this.recalled ??= new Set();
    this.countHolds(wanted.size);
    const record = this.edge.stream.write(TO_EDGE.recall, this.channel).flag(isOrderly);
    for (const [number, frame] of inOrder(this.tracked)) {
      if (!wanted.has(frame)) continue;
      this.recalled.add(frame);
      record.number(number);
    }
  }

  /** The edge counts them. */
  dropMessages(): number {
    if (!this.isClosed) this.edge.stream.write(TO_EDGE.dropMessages, this.channel);
    return 0;
  }

  close(lastFrame = ''): void {
    if (this.isClosed) return;
    this.edge.stream.write(TO_EDGE.close, this.channel).text(lastFrame);
    this.closeQuietly();
  }

  /** For when the client's connection goes on without this link. */
  closeQuietly(): void {
    this.isClosed = true;
    this.edge.stream.forget(this.listener);
    if (this.holds === 0) this.listener.linkFinished();
  }

  // What the edge reports.

  receiveCredit(bytes: number): void {
    this.pendingBytes = Math.max(0, this.pendingBytes - bytes);
    if (this.isDraining) this.listener.drained();
  }

  receiveOutcome(number: number, state: TrackedFrame['state'], pingNumber: number): void {
    const frame = this.tracked?.get(number);
    if (!frame) return;
    this.tracked?.delete(number);
    frame.state = state;
    frame.pingNumber = pingNumber;
    frame.writeEnded();
    if (this.recalled?.delete(frame)) this.countHolds(-1);
  }

  /** For when the edge will say no more. Any of the tracked frames may have reached the client. */
  abandon(): void {
    for (const [number] of inOrder(this.tracked)) this.receiveOutcome(number, 'cut-off', 0);
  }

  private countHolds(change: number): void {
    const wasHeld = this.holds > 0;
    this.holds += change;
    if (wasHeld === this.holds > 0) return;
    this.edge.stream.write(TO_EDGE.hold, this.channel).flag(!wasHeld);
    if (wasHeld && this.isClosed) this.listener.linkFinished();
  }
}
