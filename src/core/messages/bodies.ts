import { NO_BYTES } from '../../frames/frame.ts';
import { decodeNumber, END, encodeNumber, KeyPrefix, NUMBER_BYTES } from '../../journal/keys.ts';
import type { Entry } from '../../journal/store.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Commit, JournalView } from '../commit/commit.ts';
import { derivedKind, type RecordKind } from '../records/record-kind.ts';
import { type Timers, timerEntry } from '../scheduling/timers.ts';
import type { Message } from './message.ts';

const SWEEP_EVERY_MS = 1000;
const HOLDERS_PAGE = { count: 256, bytes: 64 << 10 };
// One read covers only bodies whose ids are this close, so that it never steps over many deleted keys.
const MOST_IDS_IN_A_READ = 4096;

/**
 * Large bodies, each stored once. One that several queues share has a key for each holder, since a count could not be
 * lowered without a read. A timer deletes it soon after the last holder has gone.
 */
export class Bodies {
  /** By id, those that are about to be swept: their latest timers, and their sizes for reclaiming the disk. */
  private readonly sweeps = new Map<number, { dueAt: number; bodyBytes: number }>();

  constructor(
    private readonly journal: JournalView,
    private readonly commit: Commit,
    private readonly timers: Timers,
    private readonly clock: Clock,
  ) {
    timers.on('body', async (keys) => {
      const held = await this.findHeld(keys.map(([, suffix]) => suffix));
      return ([, suffix]) => {
        const bodyId = decodeNumber(suffix);
        const { bodyBytes = 0 } = this.sweeps.get(bodyId) ?? {};
        this.sweeps.delete(bodyId);
        if (!held.has(suffix)) commit.delete(KeyPrefix.bodies, suffix, bodyBytes);
        // A crash would forget its holders, and then nothing would set another timer.
        else if (held.get(suffix) === 'in-memory') this.sweepSoon({ bodyId, bodyBytes });
      };
    });
  }

  /** Gives the id that the body is stored under. */
  store(body: Buffer, isDurable: boolean): number {
    const id = this.journal.nextId();
    this.commit.add(KeyPrefix.bodies, encodeNumber(id), body, isDurable ? 'log' : 'memory');
    return id;
  }

  makeDurable({ bodyId }: Message): void {
    if (bodyId > 0) this.commit.makeDurable(KeyPrefix.bodies, encodeNumber(bodyId));
  }

  hold(message: Message, holderId: number, isDurable: boolean): void {
    if (!message.sharesBody) return;
    this.commit.add(KeyPrefix.holders, holderSuffix(message, holderId), NO_BYTES, isDurable ? 'log' : 'memory');
  }

  /** `isMoved` says that the message lives on in another queue. */
  release(message: Message, holderId: number, isMoved: boolean): void {
    const { bodyId } = message;
    if (bodyId === 0) return;
    if (message.sharesBody) {
      this.commit.delete(KeyPrefix.holders, holderSuffix(message, holderId));
      this.sweepSoon(message);
    } else if (!isMoved) {
      this.commit.delete(KeyPrefix.bodies, encodeNumber(bodyId), message.bodyBytes);
    }
  }

  /** Deletes a shared body in a second or two, if it has no holder then. */
  sweepSoon({ bodyId, bodyBytes }: Pick<Message, 'bodyId' | 'bodyBytes'>): void {
    const dueAt = (Math.floor(this.clock.now() / SWEEP_EVERY_MS) + 2) * SWEEP_EVERY_MS;
    if (this.sweeps.get(bodyId)?.dueAt === dueAt) return;
    this.timers.put(dueAt, 'body', KeyPrefix.bodies + encodeNumber(bodyId));
    this.sweeps.set(bodyId, { dueAt, bodyBytes });
  }

  /** Gives each message with its body, or undefined where that is damaged or has been deleted. */
  async load(messages: readonly Message[]): Promise<(Message | undefined)[]> {
    const lacking = messages.filter((message) => message.lacksBody);
    const find = await this.journal.reader.lookUp(
      lacking.map(({ bodyId }) => [KeyPrefix.bodies, encodeNumber(bodyId)]),
    );
    return messages.map((message) => {
      if (!message.lacksBody) return message;
      const body = find(KeyPrefix.bodies, encodeNumber(message.bodyId));
      return body && message.withBody(body);
    });
  }

  /** Bodies that are swept together were mostly stored together, so one page of holders answers for many. */
  private async findHeld(suffixes: string[]): Promise<Map<string, 'stored' | 'in-memory'>> {
    const held = new Map<string, 'stored' | 'in-memory'>();
    let undecided = suffixes.toSorted();
    for (let from = ''; undecided.length > 0; ) {
      const first = undecided[0] as string;
      const farthest = encodeNumber(decodeNumber(first) + MOST_IDS_IN_A_READ);
      const to = undecided.findLast((suffix) => suffix <= farthest) + END;
      const take = await this.journal.reader.page(KeyPrefix.holders, from > first ? from : first, to, HOLDERS_PAGE);
      const { entries, next = to } = take();
      for (const [holder] of entries) {
        const suffix = holder.slice(0, NUMBER_BYTES);
        if (held.get(suffix) !== 'stored')
          held.set(suffix, this.journal.isVolatile(KeyPrefix.holders, holder) ? 'in-memory' : 'stored');
      }
      undecided = undecided.filter((suffix) => !held.has(suffix) && suffix + END > next);
      from = next;
    }
    return held;
  }
}

function holderSuffix({ bodyId }: Message, holderId: number): string {
  return encodeNumber(bodyId) + encodeNumber(holderId);
}

export function holderEntry(message: Message, holderId: number): Entry {
  return [KeyPrefix.holders + holderSuffix(message, holderId), NO_BYTES];
}

/** A salvage keeps every body, and sets a timer to delete those that no message refers to. */
export const BODY_RECORDS: RecordKind = {
  prefix: KeyPrefix.bodies,
  plural: 'large bodies',
  startCheck: (inventory) => ({
    read(key, value) {
      inventory.isBodyUsed.set(inventory.claimId(key), false);
      return [[key, value]];
    },
    *finish() {
      const unused = [...inventory.isBodyUsed].filter(([, isUsed]) => !isUsed);
      yield unused.map(([id]) => timerEntry(0, 'body', KeyPrefix.bodies + encodeNumber(id)));
    },
  }),
};

export const HOLDER_RECORDS = derivedKind(KeyPrefix.holders);
