import type { ConnectionContext } from '../connections/context.ts';
import type { Link, TrackedFrame } from '../connections/link.ts';
import type { Flushable, Output } from '../connections/output.ts';
import { NO_BYTES } from '../frames/frame.ts';
import { inOrder, SerialMap } from '../runtime/serial-map.ts';
import type { Slabs } from '../runtime/slabs.ts';
import { LEAST_WINDOW_BYTES, OUTCOMES, TO_EDGE, TO_LEADER, TRACKING } from './record-kinds.ts';
import { BadRecord, type StreamRecord } from './records.ts';
import { readPayload } from './relayed-message.ts';
import type { Stream } from './stream.ts';

export interface OutputContext {
  readonly shared: ConnectionContext;
  readonly stream: Stream;
  readonly output: Pick<Output, 'schedule'>;
  readonly slabs: Slabs;
  /** Tells the leader how much each session may send, if the memory has changed that by much. */
  updateWindow(): void;
}

/** An `ack:auto` message from a queue, whose fate the leader waits to learn. */
class ForwardedFrame implements TrackedFrame {
  state: TrackedFrame['state'] = 'queued';
  pingNumber = 0;

  constructor(
    private readonly output: EdgeOutput,
    readonly number: number,
    readonly needsPong: boolean,
  ) {}

  writeEnded(): void {
    this.output.report(this, this.state);
  }
}

/** Passes one session's frames from the leader to the client's socket, and gives credit while that takes them. */
export class EdgeOutput implements Flushable {
  /** Once one message has been dropped, a later one would hide the gap from a client that resumes. */
  takesMessages = true;
  private uncreditedBytes = 0;
  private isScheduled = false;
  private tracked: SerialMap<number, ForwardedFrame> | undefined = undefined;
  private lastNumber = 0;
  private endHold: (() => void) | undefined = undefined;

  constructor(
    private readonly context: OutputContext,
    private readonly channel: number,
    private readonly link: Link,
  ) {}

  get isHeld(): boolean {
    return this.endHold !== undefined;
  }

  receive(record: StreamRecord): void {
    switch (record.kind) {
      case TO_EDGE.frame:
        this.uncreditedBytes += record.unreadBytes;
        this.link.send(record.bytes().toString());
        this.creditSoon();
        break;
      case TO_EDGE.message:
        this.uncreditedBytes += record.unreadBytes;
        this.sendMessage(record);
        this.creditSoon();
        break;
      case TO_EDGE.recall:
        this.recall(record);
        break;
      case TO_EDGE.hold:
        this.setHeld(record.flag());
        break;
      case TO_EDGE.dropMessages:
        this.takesMessages = false;
        this.context.shared.counters.drop('slow-consumer', this.link.dropMessages());
        break;
      default:
        throw new BadRecord(`A record has the unknown kind ${record.kind}.`);
    }
  }

  /** Credit is given once in a turn of the event loop, after the socket has been written. */
  creditSoon(): void {
    if (this.isScheduled || this.uncreditedBytes < LEAST_WINDOW_BYTES.output / 2) return;
    this.isScheduled = true;
    this.context.output.schedule(this);
  }

  flush(): void {
    this.isScheduled = false;
    this.context.updateWindow();
    if (!this.link.isDraining) return;
    this.context.stream.write(TO_LEADER.credit, this.channel).number(this.uncreditedBytes);
    this.uncreditedBytes = 0;
  }

  /** Tells the leader what became of a frame, once. */
  report({ number, pingNumber }: ForwardedFrame, outcome: TrackedFrame['state']): void {
    if (!this.tracked?.get(number)) return;
    this.tracked.delete(number);
    const record = this.context.stream.write(TO_LEADER.outcome, this.channel);
    record.number(number).byte(OUTCOMES.indexOf(outcome)).number(pingNumber);
  }

  /** For a client that has gone or been refused. The leader takes back the tracked frames that are not yet being written. */
  stop(awaitsWrite: boolean): void {
    this.takesMessages = false;
    for (const [, frame] of inOrder(this.tracked)) this.withdraw(frame, awaitsWrite);
  }

  private sendMessage(record: StreamRecord): void {
    const tracking = record.oneOf(TRACKING);
    const { payload } = readPayload(record, this.context.slabs);
    const frame = tracking === 'none' ? undefined : new ForwardedFrame(this, ++this.lastNumber, tracking === 'pong');
    if (frame) {
      this.tracked ??= new SerialMap();
      this.tracked.add(frame.number, frame);
    }
    if (this.takesMessages) this.link.send(NO_BYTES, payload, frame);
  }

  private recall(record: StreamRecord): void {
    const isOrderly = record.flag();
    while (record.unreadBytes > 0) {
      const number = record.number();
      const frame = this.tracked?.get(number);
      if (frame) this.withdraw(frame, isOrderly || !frame.needsPong);
    }
  }

  private withdraw(frame: ForwardedFrame, awaitsWrite: boolean): void {
    if (frame.state === 'queued') {
      frame.state = 'withdrawn';
      this.report(frame, 'queued');
    } else if (!awaitsWrite) {
      this.report(frame, 'cut-off');
    }
  }

  private setHeld(isHeld: boolean): void {
    const { endHold } = this;
    this.endHold = isHeld ? this.link.hold() : undefined;
    endHold?.();
  }
}
