import type { Alarm, Clock } from '../runtime/clock.ts';
import type { Engine } from '../sessions/engine.ts';
import { type Destination, dequeuedOf, enqueuedOf, forEachDestination, isQueue } from './inventory.ts';
import { Stalls } from './stalls.ts';

const SAMPLE_EVERY_MS = 5000;
const NO_TRAFFIC = { olderIn: 0, olderOut: 0, newerIn: 0, newerOut: 0 };

/**
 * Each destination's messages a second, over the last five to ten seconds, and how long it has been stalled. It samples
 * counters, so it adds no work to a send.
 */
export class Rates {
  private readonly samples = new WeakMap<Destination, typeof NO_TRAFFIC>();
  private readonly stalls = new Stalls();
  private olderAt: number;
  private newerAt: number;
  private alarm: Alarm | undefined;

  constructor(private readonly broker: { readonly engine: Engine | undefined; readonly clock: Clock }) {
    this.newerAt = broker.clock.uptime();
    this.olderAt = this.newerAt;
  }

  start(): void {
    this.alarm ??= this.broker.clock.after(SAMPLE_EVERY_MS, () => this.sample());
  }

  stop(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
  }

  of(destination: Destination): { enqueueRate: number; dequeueRate: number; stalledMs: number } {
    const { olderIn, olderOut } = this.samples.get(destination) ?? NO_TRAFFIC;
    const uptime = this.broker.clock.uptime();
    const seconds = Math.max(1, (uptime - this.olderAt) / 1000);
    const rate = (count: number): number => Math.round((100 * count) / seconds) / 100;
    return {
      enqueueRate: rate(enqueuedOf(destination) - olderIn),
      dequeueRate: rate(dequeuedOf(destination) - olderOut),
      stalledMs: isQueue(destination) ? this.stalls.stalledMs(destination, uptime) : 0,
    };
  }

  private sample(): void {
    const { engine, clock } = this.broker;
    this.olderAt = this.newerAt;
    this.newerAt = clock.uptime();
    this.alarm = undefined;
    this.start();
    if (engine) void forEachDestination(engine.core, (destination) => this.note(destination));
  }

  private note(destination: Destination): void {
    if (isQueue(destination)) this.stalls.sample(destination, this.newerAt);
    const [newerIn, newerOut] = [enqueuedOf(destination), dequeuedOf(destination)];
    if (newerIn === 0 && newerOut === 0) return;
    const sample = this.samples.get(destination);
    if (!sample) return void this.samples.set(destination, { olderIn: 0, olderOut: 0, newerIn, newerOut });
    sample.olderIn = sample.newerIn;
    sample.olderOut = sample.newerOut;
    sample.newerIn = newerIn;
    sample.newerOut = newerOut;
  }
}
