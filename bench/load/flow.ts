import { randomBytes } from 'node:crypto';
import { createHistogram } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { coalesce } from '../../src/runtime/concurrency.ts';
import type { Figures } from '../harness/report.ts';
import { type Clients, times } from '../harness/target.ts';
import { Consumer } from './consumer.ts';
import { Ledger } from './ledger.ts';
import { DEFAULT_LOAD, type Load, shareOf } from './load.ts';
import { Producer } from './producer.ts';

export interface Timing {
  warmup: number;
  seconds: number;
}

/** Messages on their way through a broker, each of them accounted for. */
export class Flow {
  readonly load: Load;
  readonly ledger: Ledger;
  readonly destinations: string[];
  private producers: Producer[] = [];
  private consumers: Consumer[] = [];
  private turn = 0;
  /** How many messages may have been sent by now. */
  private allowed = 0;
  /** At a fixed rate, when each message fell due. Its latency counts from then, even if it had to wait to be sent. */
  private readonly dueAt: number[] = [];
  private readonly latencyUs = createHistogram();

  /** `clients` may be replaced between steps, as after a restart. */
  constructor(
    public clients: Clients,
    shape: Partial<Load>,
  ) {
    this.load = { ...DEFAULT_LOAD, ...shape };
    const { prefix, destinations, consumers, size, copies } = this.load;
    const name = `${prefix}bench${randomBytes(3).toString('hex')}`;
    this.destinations = Array.from({ length: destinations }, (_, index) => `${name}.${index}`);
    this.ledger = new Ledger(size, copies ?? (prefix.startsWith('/topic/') ? Math.ceil(consumers / destinations) : 1));
  }

  /** Produces and consumes at once, and measures the time after the warm-up. */
  async run({ warmup, seconds }: Timing): Promise<Figures> {
    const { ledger, latencyUs } = this;
    await this.subscribe();
    await this.connectProducers();
    const pacer = this.pace();
    await sleep(warmup * 1000);
    latencyUs.reset();
    const figures = await this.clients.rateOf('msg', async () => {
      const before = ledger.received;
      await sleep(seconds * 1000);
      return ledger.received - before;
    });
    const rssMb = this.clients.usage()?.rssMb;
    clearInterval(pacer);
    this.allowed = this.dueAt.length;
    await this.confirmed();
    await this.finish();
    const percentile = (rank: number) => (this.load.rate ? latencyUs.percentile(rank) / 1000 : undefined);
    return { ...figures, 'ms p50': percentile(50), 'ms p99': percentile(99), 'MB RSS': rssMb };
  }

  /** Sends `count` more messages, and resolves with that number once all are confirmed. */
  async fill(count: number): Promise<number> {
    await this.connectProducers();
    this.allowed = this.ledger.sent + count;
    this.wake();
    await this.confirmed();
    return count;
  }

  /** Takes all that has been sent, and resolves with how many deliveries that was. */
  async drain(): Promise<number> {
    await this.subscribe();
    await this.finish();
    return this.ledger.received;
  }

  async subscribe(): Promise<void> {
    const { clients, load, ledger } = this;
    const { ack, prefetch } = load;
    const common = { ack, 'activemq.prefetchSize': prefetch, 'prefetch-count': prefetch };
    await times(load.consumers, async (index) => {
      const connection = await clients.connect(load.consumerLogin?.(index));
      const reader = Math.floor(index / load.destinations) % ledger.copies;
      this.consumers.push(new Consumer(connection, load, (body) => this.receive(body, reader)));
      const headers = { ...common, ...load.subscribeHeaders?.(index), ...clients.target.subscribeHeaders };
      const sources = shareOf(this.destinations, index, load.consumers).map(
        (name) => load.source?.(name, index) ?? name,
      );
      await Promise.all([...new Set(sources)].map((source) => connection.subscribe(source, headers)));
    });
  }

  async unsubscribe(): Promise<void> {
    await Promise.all(this.consumers.splice(0).map((consumer) => consumer.close()));
  }

  /** Waits for what is still to come, and throws if any message was lost, repeated or damaged. */
  async finish(patienceMs?: number): Promise<void> {
    await this.clients.until(() => this.ledger.outstanding, patienceMs);
    await this.unsubscribe();
    this.ledger.check();
  }

  private async connectProducers(): Promise<void> {
    const { clients, load, ledger } = this;
    this.producers = await times(load.producers, async (index) => {
      const destinations = shareOf(this.destinations, index, load.producers);
      return new Producer(await clients.connect(), destinations, load, ledger, clients.target.sendHeaders, this.wake);
    });
  }

  private pace(): NodeJS.Timeout | undefined {
    const { rate } = this.load;
    const start = performance.now();
    this.allowed = rate ? this.ledger.sent : Infinity;
    this.wake();
    if (!rate) return undefined;
    return setInterval(() => {
      const now = performance.now();
      while (this.allowed < ((now - start) * rate) / 1000) this.dueAt[this.allowed++] = now;
      this.produce();
    }, 1);
  }

  private async confirmed(): Promise<void> {
    const unconfirmed = (): number => this.producers.reduce((sum, producer) => sum + producer.unconfirmed, 0);
    const left = (): number => Math.max(0, this.allowed - this.ledger.sent) + unconfirmed();
    await this.clients.until(left);
    if (left() > 0) throw new Error(`The broker stopped taking messages, with ${unconfirmed()} receipts owed.`);
    await Promise.all(this.producers.splice(0).map(({ connection }) => connection.close()));
  }

  private readonly wake = coalesce(setImmediate, () => this.produce());

  private produce(): void {
    const { producers, ledger } = this;
    const mostOutstanding = this.consumers.length > 0 ? this.load.lag * ledger.copies : Infinity;
    for (
      let full = 0;
      full < producers.length && ledger.sent < this.allowed && ledger.outstanding < mostOutstanding;
    ) {
      const producer = producers[this.turn++ % producers.length] as Producer;
      full = producer.hasRoom ? 0 : full + 1;
      if (full === 0) producer.send();
    }
  }

  private receive(body: string, reader: number): void {
    const dueAt = this.dueAt[this.ledger.receive(body, reader)];
    if (dueAt) this.latencyUs.record(Math.ceil((performance.now() - dueAt) * 1000));
    this.wake();
  }
}
