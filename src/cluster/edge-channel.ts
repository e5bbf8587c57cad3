import type { Access } from '../access/access.ts';
import type { Identity } from '../access/identity.ts';
import { QuotaError } from '../access/quotas.ts';
import type { Ending, Link } from '../connections/link.ts';
import type { Client, PlainSubscription, RemoteSession } from '../connections/session-port.ts';
import { detached, type Frame, type Headers, NO_BYTES } from '../frames/frame.ts';
import { writeHeaders } from '../frames/headers.ts';
import type { StompError } from '../runtime/errors.ts';
import { EdgeOutput, type OutputContext } from './edge-output.ts';
import { CONTROL, ENDINGS, LEAST_WINDOW_BYTES, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import { MOST_COPIED_BYTES, type StreamRecord } from './records.ts';
import { writeSubscription } from './relayed-subscription.ts';
import type { Opening, Refusal, SharedIdentity } from './shapes.ts';

/** A connection at an edge that has logged in. */
export interface EdgeClient extends Client {
  readonly link: Link;
  readonly takesRefusalsInReceipts: boolean;
  end(how: Ending): void;
}

/** One opening of a connection's session at the leader. It forwards frames as far as its credit goes. */
export class EdgeChannel implements RemoteSession {
  readonly output: EdgeOutput;
  /** The leader has ended the session, and said its last frame. */
  isClosed = false;
  private sentBytes = 0;
  private handledBytes = 0;
  private windowBytes = 2 * LEAST_WINDOW_BYTES.input;
  private onRoom: (() => void) | undefined = undefined;
  /** What waits for each `synced`, and then for the close. */
  private waiting: (() => void)[] | undefined = undefined;
  private hasEnded = false;
  /** The leader has found ACKs that settle nothing. Until this uptime, none is taken to be free. */
  private suspectUntil = 0;

  constructor(
    private readonly context: OutputContext,
    readonly number: number,
    private readonly client: EdgeClient,
    subscriptions: Iterable<PlainSubscription>,
  ) {
    const { id, version, identity, access, clientId, retryOverrides, takesRefusalsInReceipts, link } = client;
    const opening: Opening = {
      id,
      version,
      identity: shareable(identity, access),
      clientId,
      retryOverrides,
      takesRefusalsInReceipts,
      remoteAddress: link.remoteAddress,
      subscribesToReplies: link.subscribesToReplies,
      answeredPing: link.answeredPing,
    };
    this.output = new EdgeOutput(context, number, link);
    const record = context.stream.write(TO_LEADER.open, number).json(opening);
    for (const subscription of subscriptions) writeSubscription(record, subscription);
  }

  get hasRoom(): boolean {
    // The leader finds some of a frame's cost only as it handles it, so a user with rates may not run far ahead.
    const { isRateLimited } = this.client.account;
    const windowBytes = isRateLimited ? LEAST_WINDOW_BYTES.input : this.windowBytes;
    return this.sentBytes - this.handledBytes < windowBytes && this.context.stream.hasRoomFor(this);
  }

  get trustsAcks(): boolean {
    return this.suspectUntil <= this.context.shared.clock.uptime();
  }

  /** Whether nothing has been forwarded beyond these bytes. */
  isIdleAt(handledBytes: number): boolean {
    return handledBytes === this.sentBytes && !this.hasEnded;
  }

  whenRoom(task: () => void): void {
    this.onRoom = task;
  }

  /** There may be room again. */
  drained(): void {
    if (this.onRoom && this.hasRoom) this.stopWaitingForRoom();
  }

  stopWaitingForRoom(): void {
    const task = this.onRoom;
    this.onRoom = undefined;
    this.context.stream.forget(this);
    task?.();
  }

  forward({ command, headers, body }: Frame): void {
    // The leader takes one CR off the command's line, so this keeps one that is part of a wrong command.
    this.writeFrame(
      `${command}\r\n${writeHeaders(headers, '1.2')}\n`,
      body.length > MOST_COPIED_BYTES ? detached(body) : body,
    );
  }

  recheck(): void {
    this.writeControl(CONTROL.recheck, shareable(this.client.identity, this.client.access));
  }

  pingAnswered(): void {
    this.context.stream.write(TO_LEADER.pong, this.number).number(this.client.link.answeredPing);
  }

  end(how: Ending): void {
    this.hasEnded = true;
    if (!this.isClosed) this.context.stream.write(TO_LEADER.end, this.number).byte(ENDINGS.indexOf(how));
  }

  afterFlush(task: () => void): void {
    this.waiting ??= [];
    this.waiting.push(task);
    if (!this.hasEnded) this.writeControl(CONTROL.sync, null);
  }

  refuseFrame(error: StompError, command: string, headers: Headers): void {
    this.writeRefusal(CONTROL.refuseFrame, error, command, headers);
  }

  refuseInput(error: StompError, headers: Headers | undefined): void {
    this.writeRefusal(CONTROL.refuseInput, error, '', headers);
  }

  slowed(ms: number): void {
    this.context.stream.write(TO_LEADER.slowed, this.number).number(ms);
  }

  receive(record: StreamRecord): void {
    switch (record.kind) {
      case TO_EDGE.credit:
        this.handledBytes = record.number();
        this.windowBytes = record.number();
        this.drained();
        break;
      case TO_EDGE.debit:
        this.debit(record.flag(), record.number());
        break;
      case TO_EDGE.synced:
        this.waiting?.shift()?.();
        break;
      case TO_EDGE.close:
        this.close(record.text());
        break;
      default:
        this.output.receive(record);
    }
  }

  private debit(isFrame: boolean, bytes: number): void {
    const { account, isOpen } = this.client;
    if (!isOpen) return;
    if (isFrame) this.suspectUntil = this.context.shared.clock.uptime() + account.reserveFrame(bytes);
    else account.reserveBytes(bytes);
  }

  private close(lastFrame: string): void {
    const { client } = this;
    this.isClosed = true;
    // This comes first, since no receipt may follow the refusal of an earlier frame.
    if (lastFrame) client.link.close(lastFrame);
    client.end('by-broker');
    for (const task of this.waiting?.splice(0) ?? []) task();
  }

  private writeRefusal(control: string, error: StompError, command: string, headers: Headers | undefined): void {
    const { code, message } = error;
    if (this.hasEnded) return;
    // The leader logs it, but learns only its code.
    if (error instanceof QuotaError) this.context.shared.users.exceeded[error.field]++;
    this.writeControl(control, { code, message, command, headers: [...(headers ?? [])] } satisfies Refusal);
  }

  private writeControl(command: string, body: unknown): void {
    this.writeFrame(`${command}\n\n${JSON.stringify(body)}`, NO_BYTES);
  }

  private writeFrame(head: string, body: Buffer): void {
    const record = this.context.stream.append(TO_LEADER.frames, this.number);
    const sizeBefore = record.size;
    this.sentBytes += record.head(head).bytes(body).byte(0).size - sizeBefore;
  }
}

function shareable({ user, groups, isVisitor, claims, segments }: Identity, access: Access): SharedIdentity {
  return {
    user,
    groups,
    isVisitor,
    // Rules need only the segments.
    claims: access.authorizer && claims,
    segments: segments && Array.from(segments, ([claim, values]) => [claim, [...values]]),
  };
}
