import Denque from 'denque';
import type { Client } from '../connections/session-port.ts';
import type { Core, HistoryReader } from '../core/core.ts';
import type { Address } from '../names/address.ts';
import { nextTurn } from '../runtime/clock.ts';
import { StompError } from '../runtime/errors.ts';
import type { Publication } from '../topics/topics.ts';

// What a catch-up costs in the quota bytesPerSecond.
const WORK_BYTES = { searchedName: 25, topic: 250, message: 250 };
const MOST_HELD_BYTES = 4 << 20;
const ITEM_BYTES = 100;
const TOPIC_BYTES = 200;

export interface CatchUpContext {
  readonly client: Pick<Client, 'id' | 'account' | 'refuse' | 'bufferedBytes'>;
  readonly core: Pick<Core, 'history' | 'memory' | 'limits' | 'clock'>;
  catchUpBytes: number;
}

/** The subscription that is catching up. */
export interface CatchUpOutlet {
  /** `isFromHistory` says that it has passed no selector yet. */
  replay(publication: Publication, isFromHistory: boolean): void;
  /** Resolves when all that was replayed has been sent. */
  emptied(): Promise<void>;
  goLive(): void;
}

/**
 * Takes one subscription through its topics' histories, at the client's pace, and then lets it go live. Live messages
 * are held behind meanwhile. When they are too many, those that have history are let go, and read from there instead.
 */
export class CatchUp {
  private readonly reader: HistoryReader;
  private batch: Publication[] = [];
  private held = new Denque<Publication>();
  /** Of the held messages that have history. */
  private heldKeptBytes = 0;
  /** By topic, the first live message that was let go. Once there is one, all that have history are let go. */
  private readonly letGo = new Map<string, number>();
  private hasEnded = false;

  /** The subscription must give it every live message from now on. */
  constructor(
    private readonly context: CatchUpContext,
    private readonly outlet: CatchUpOutlet,
  ) {
    this.reader = context.core.history.newReader((bytes) => {
      context.catchUpBytes += bytes;
      context.core.memory.charge(bytes);
    });
  }

  /** Finds where to start, and whether nothing after the message numbered `after` is missing. */
  async open(
    topics: readonly Address[],
    after: number | undefined,
    since: number,
  ): Promise<{ position: number; isComplete: boolean }> {
    const { reader } = this;
    const wasComplete = await reader.open(topics, after, since);
    this.context.client.account.reserveBytes(
      WORK_BYTES.searchedName * reader.namesSearched + WORK_BYTES.topic * reader.topicCount,
    );
    this.batch = await reader.read();
    const isComplete = wasComplete && !reader.hasGap;
    reader.hasGap = false;
    // A client that is cut off in the middle of the replay must not skip the rest when it comes back.
    return { position: this.batch[0] ? this.batch[0].number - 1 : reader.through, isComplete };
  }

  /** Sends it all, after `open`. */
  async run(): Promise<void> {
    const { reader, outlet, letGo } = this;
    const { client, core } = this.context;
    while (!this.hasEnded) {
      if (reader.hasGap) return client.refuse(overtaken());
      if (this.batch.length > 0) {
        this.replayBatch();
        await outlet.emptied();
        await nextTurn(core.clock);
      } else if (letGo.size > 0) {
        reader.extend(letGo);
        this.clearLetGo();
      } else {
        this.replayHeld(Infinity);
        this.end();
        return outlet.goLive();
      }
      this.batch = await reader.read();
    }
  }

  /** For a live message. */
  hold(publication: Publication): void {
    const { memory, limits } = this.context.core;
    if (publication.isKept && this.letGo.size > 0) {
      this.noteLetGo(publication);
      return;
    }
    this.held.push(publication);
    this.count(publication, 1);
    if (this.heldKeptBytes <= Math.min(MOST_HELD_BYTES, limits.maxPendingBytes / 4, memory.cacheShareBytes)) return;
    const all = this.held.toArray();
    this.held = new Denque(all.filter(({ isKept }) => !isKept));
    for (const one of all.filter(({ isKept }) => isKept)) {
      this.count(one, -1);
      this.noteLetGo(one);
    }
  }

  end(): void {
    this.hasEnded = true;
    this.reader.close();
    this.clearLetGo();
    for (let one = this.held.shift(); one; one = this.held.shift()) this.count(one, -1);
  }

  private replayBatch(): void {
    for (const publication of this.batch.splice(0)) {
      this.replayHeld(publication.number);
      // A connection that is too far behind is closed on the way.
      if (this.hasEnded) return;
      this.context.client.account.reserveBytes(WORK_BYTES.message);
      this.outlet.replay(publication, true);
    }
  }

  private replayHeld(before: number): void {
    for (let one = this.held.peekFront(); one && one.number < before; one = this.held.peekFront()) {
      this.held.shift();
      this.count(one, -1);
      this.outlet.replay(one, false);
    }
  }

  private noteLetGo({ address, number }: Publication): void {
    if (this.letGo.has(address.full)) return;
    this.letGo.set(address.full, number);
    this.chargeLetGo(1);
  }

  private clearLetGo(): void {
    this.chargeLetGo(-this.letGo.size);
    this.letGo.clear();
  }

  private chargeLetGo(topics: number): void {
    this.context.client.bufferedBytes += topics * TOPIC_BYTES;
    this.context.core.memory.charge(topics * TOPIC_BYTES);
  }

  private count({ message, isKept }: Publication, sign: 1 | -1): void {
    const { core, client } = this.context;
    if (isKept) this.heldKeptBytes += sign * message.size;
    else client.bufferedBytes += sign * message.size;
    core.memory.charge(sign * ITEM_BYTES);
    core.memory.share(message.payload, sign);
  }
}

function overtaken(): StompError {
  const message =
    "A topic's history dropped messages before this subscription had caught up with them. Read faster, or keep more history.";
  return new StompError('slow-consumer', message);
}
