import type { Memory, Pool } from '../../runtime/memory.ts';
import type { Queue } from './queue.ts';

const QUEUE_BYTES = 900;
// Queues that no one is using stay unpacked while they take less than this share of limits.memoryBytes.
const UNPACKED_SHARE = 1 / 16;

/** Charges each queue that is in memory, and chooses which to pack when the unused ones take too much. */
export class QueueMemory {
  private readonly charges = new Map<Queue, { pool: Pool; bytes: number }>();
  /** Those that could be packed, the one unused for longest first. */
  private readonly packable = new Set<Queue>();
  private packableBytes = 0;

  constructor(private readonly memory: Memory) {}

  /** Charges a queue as it is now. One that only its consumers keep in memory counts among their subscriptions. */
  charge(queue: Queue, bindingBytes: number): void {
    const { durable, isVirtual, isPaused, isDeleted } = queue.definition;
    const isPlain = !durable && !isVirtual && !isPaused && !isDeleted && queue.address.scope !== 'temporary';
    const pool = isPlain && queue.dispatcher ? this.memory.subscriptions : this.memory.queues;
    const bytes = QUEUE_BYTES + queue.address.memoryBytes + 2 * queue.name.length + bindingBytes;
    this.release(queue);
    this.charges.set(queue, { pool, bytes });
    pool.charge(bytes);
    if (!isPlain || queue.dispatcher) return;
    this.packable.add(queue);
    this.packableBytes += bytes;
  }

  release(queue: Queue): void {
    const charge = this.charges.get(queue);
    if (!charge) return;
    this.charges.delete(queue);
    charge.pool.charge(-charge.bytes);
    if (this.packable.delete(queue)) this.packableBytes -= charge.bytes;
  }

  /** Gives queues until the rest fit their share. The caller releases each. One that was used lately gets a second chance. */
  *excess(): Generator<Queue> {
    let left = this.packable.size;
    for (const queue of this.packable) {
      if (this.packableBytes <= this.memory.limitBytes * UNPACKED_SHARE || left-- === 0) return;
      if (queue.wasUsed || !queue.isAtRest) {
        queue.wasUsed = false;
        this.packable.delete(queue);
        this.packable.add(queue);
      } else {
        yield queue;
      }
    }
  }
}
