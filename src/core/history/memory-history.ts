import Denque from 'denque';
import type { ReadLimit } from '../../journal/store.ts';
import type { Address } from '../../names/address.ts';
import { lowerBound } from '../../runtime/collections.ts';
import type { Memory } from '../../runtime/memory.ts';
import { Message } from '../messages/message.ts';

const BYTES_PER = { list: 300, message: 150 };

/** As text its record takes just its own size, where a buffer would keep a whole slab alive. */
interface Unstored {
  readonly record: string;
  readonly largeBody: Buffer | undefined;
  readonly number: number;
  readonly size: number;
}

interface UnstoredList {
  readonly address: Address;
  readonly kept: Denque<Unstored>;
  /** Headers and bodies, as `maxBytes` counts them. */
  bytes: number;
}

/** The `persistent:false` messages in topics' histories. They are dropped when memory is short. */
export class MemoryHistory {
  /** What it has charged. */
  memoryBytes = 0;
  /** The one written to longest ago first. */
  private readonly lists = new Map<string, UnstoredList>();

  /** `onLost` is called with the newest message that a topic has lost for lack of memory. */
  constructor(
    private readonly memory: Memory,
    private readonly onLost: (topic: Address, number: number) => void,
  ) {}

  of(topic: string): { readonly kept: { readonly length: number }; readonly bytes: number } | undefined {
    return this.lists.size > 0 ? this.lists.get(topic) : undefined;
  }

  add(topic: Address, { record, largeBody, size }: Message, number: number): void {
    const list = this.lists.get(topic.full) ?? this.newList(topic);
    this.lists.delete(topic.full);
    this.lists.set(topic.full, list);
    const unstored = { record: record.toString('latin1'), largeBody, number, size };
    list.kept.push(unstored);
    list.bytes += size;
    this.charge(memoryBytesOf(unstored));
    if (this.memoryBytes > this.mostBytes) this.makeRoom();
  }

  /** Gives its number. */
  dropOldest(topic: Address): number {
    const list = this.lists.get(topic.full) as UnstoredList;
    const oldest = list.kept.shift() as Unstored;
    list.bytes -= oldest.size;
    this.charge(-memoryBytesOf(oldest));
    if (list.kept.length === 0) {
      this.lists.delete(topic.full);
      this.charge(-BYTES_PER.list - list.address.memoryBytes);
    }
    return oldest.number;
  }

  /** The messages numbered `from` to `through`. If they pass the limit, the result's `through` is lower. */
  read(
    topic: Address,
    from: number,
    through: number,
    limit: ReadLimit,
  ): { kept: { number: number; message: Message }[]; through: number } {
    const all = this.lists.get(topic.full)?.kept;
    const kept = [];
    for (let at = all ? indexOf(all, from) : 0, bytes = 0; ; at++) {
      const next = all?.peekAt(at);
      if (!next || next.number > through) return { kept, through };
      if (kept.length >= limit.count || bytes > limit.bytes) return { kept, through: next.number - 1 };
      const message = Message.read(Buffer.from(next.record, 'latin1')).withBody(next.largeBody);
      kept.push({ number: next.number, message });
      bytes += next.record.length;
    }
  }

  private get mostBytes(): number {
    const { history, mostHistoryBytes, mostUnstoredHistoryBytes } = this.memory;
    return Math.min(mostUnstoredHistoryBytes, mostHistoryBytes - (history.bytes - this.memoryBytes));
  }

  private newList(address: Address): UnstoredList {
    this.charge(BYTES_PER.list + address.memoryBytes);
    return { address, kept: new Denque(), bytes: 0 };
  }

  // More than is needed, so that this is rare.
  private makeRoom(): void {
    const aim = this.mostBytes * 0.95;
    for (const { address, kept } of this.lists.values()) {
      if (this.memoryBytes <= aim) return;
      let lost = 0;
      while (kept.length > 0 && this.memoryBytes > aim) lost = this.dropOldest(address);
      this.onLost(address, lost);
    }
  }

  private charge(bytes: number): void {
    this.memoryBytes += bytes;
    this.memory.history.charge(bytes);
  }
}

function memoryBytesOf({ record, largeBody }: Unstored): number {
  return BYTES_PER.message + record.length + (largeBody ? BYTES_PER.message + largeBody.length : 0);
}

/** The place of the first message whose number is at least `number`. */
function indexOf(kept: Denque<Unstored>, number: number): number {
  return lowerBound(0, kept.length, (at) => (kept.peekAt(at) as Unstored).number < number);
}
