import type { Address } from '../../names/address.ts';
import { parseAddress } from '../../names/address.ts';
import { PatternTree, type SearchEffort } from '../../names/pattern-tree.ts';
import type { Uses } from '../context.ts';
import type { PackedQueues } from './packed-queues.ts';
import type { Queue } from './queue.ts';

/** Is told of each queue that a wildcard matches, and returns whether it can take more. */
export type Watcher = (queue: Queue) => boolean;

interface Watch {
  pattern: Address;
  watcher: Watcher;
}

/** Finds queues by pattern, and tells wildcard subscriptions of the queues that they match. */
export class Wildcards {
  /** Those that are not packed. */
  private readonly queues = new PatternTree<Queue>();
  private readonly watches = new Set<Watch>();
  private readonly watchesByPattern = new PatternTree<Watch>();

  constructor(
    private readonly context: Uses<'policies'>,
    private readonly packed: Pick<PackedQueues, 'startingWith'>,
    private readonly find: (name: string) => Queue | undefined,
  ) {}

  /** The queues that `pattern` matches now. Each is unpacked only when it is asked for. */
  *matching(pattern: Address, effort: SearchEffort = { names: 0 }): Generator<Queue> {
    const given = new Set<string>();
    for (const name of this.namesWithin(pattern, effort)) {
      const queue = given.has(name) ? undefined : this.find(name);
      given.add(name);
      if (queue && this.mayMatch(pattern, queue)) yield queue;
    }
  }

  /** Whether a pattern that covers the queue's name may also take from it. One that starts with a wildcard takes no dead letters. */
  mayMatch({ segments: [first] }: Address, { address }: Queue): boolean {
    return (first !== '*' && first !== '>') || !this.context.policies.holdsDeadLetters(address);
  }

  /** Tells `watcher` of the queues that match, now and to come. Returns the function that stops this. */
  watch(pattern: Address, watcher: Watcher): () => void {
    const watch = { pattern, watcher };
    this.watches.add(watch);
    this.watchesByPattern.add(pattern, watch);
    this.notifyOfAll(watch);
    return () => {
      this.watches.delete(watch);
      this.watchesByPattern.delete(pattern, watch);
    };
  }

  /** Tells the watchers of a new queue. */
  announce(queue: Queue): void {
    if (queue.address.kind === 'topic') return;
    for (const { pattern, watcher } of this.watchesByPattern.find(queue.address)) {
      if (this.mayMatch(pattern, queue)) watcher(queue);
    }
  }

  /** Tells the watchers of every queue again, since a reload may have brought some within their reach. */
  announceAll(): void {
    for (const watch of this.watches) this.notifyOfAll(watch);
  }

  add(queue: Queue): void {
    if (queue.address.kind === 'queue') this.queues.add(queue.address, queue);
  }

  delete(queue: Queue): void {
    this.queues.delete(queue.address, queue);
  }

  private *namesWithin(pattern: Address, effort: SearchEffort): Generator<string> {
    for (const { name } of this.queues.within(pattern, effort)) yield name;
    if (!pattern.isPattern) return void (yield pattern.full);
    const { stem } = pattern;
    if (stem) yield stem.full;
    for (const [name] of this.packed.startingWith(pattern.fixedStart)) {
      effort.names++;
      if (pattern.covers(parseAddress(name))) yield name;
    }
  }

  private notifyOfAll({ pattern, watcher }: Watch): void {
    for (const queue of this.matching(pattern)) if (!watcher(queue)) return;
  }
}
