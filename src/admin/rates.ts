import type { Alarm } from '../runtime/clock.ts';
import type { AdminContext } from './context.ts';
import { dequeuedAt, eachPlace, enqueuedAt, type Place } from './places.ts';

const SAMPLE_EVERY_MS = 5000;
const NO_TRAFFIC = { olderIn: 0, olderOut: 0, newerIn: 0, newerOut: 0 };

/** Each destination's messages a second, over the last five to ten seconds. Sampling costs a message nothing. */
export class Rates {
  private readonly samples = new WeakMap<Place, typeof NO_TRAFFIC>();
  private olderAt: number;
  private newerAt: number;
  private alarm: Alarm | undefined;

  constructor(private readonly broker: Pick<AdminContext, 'engine' | 'clock'>) {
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

  of(place: Place): { enqueueRate: number; dequeueRate: number } {
    const { olderIn, olderOut } = this.samples.get(place) ?? NO_TRAFFIC;
    const seconds = Math.max(1, (this.broker.clock.uptime() - this.olderAt) / 1000);
    const rate = (count: number): number => Math.round((100 * count) / seconds) / 100;
    return { enqueueRate: rate(enqueuedAt(place) - olderIn), dequeueRate: rate(dequeuedAt(place) - olderOut) };
  }

  private sample(): void {
    const { engine, clock } = this.broker;
    this.olderAt = this.newerAt;
    this.newerAt = clock.uptime();
    this.alarm = undefined;
    this.start();
    if (engine) void eachPlace(engine.core, (place) => this.note(place));
  }

  private note(place: Place): void {
    const [newerIn, newerOut] = [enqueuedAt(place), dequeuedAt(place)];
    if (newerIn === 0 && newerOut === 0) return;
    const sample = this.samples.get(place);
    if (!sample) return void this.samples.set(place, { olderIn: 0, olderOut: 0, newerIn, newerOut });
    sample.olderIn = sample.newerIn;
    sample.olderOut = sample.newerOut;
    sample.newerIn = newerIn;
    sample.newerOut = newerOut;
  }
}
