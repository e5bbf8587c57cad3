import { monitorEventLoopDelay } from 'node:perf_hooks';
import { text } from 'node:stream/consumers';
import { Counter, Gauge, Histogram, Registry, Summary } from 'prom-client';
import { type Core, readyAgeMs } from '../core/core.ts';
import type { DropCause } from '../runtime/counters.ts';
import { VERSION } from '../runtime/version.ts';
import type { Engine } from '../sessions/engine.ts';
import { THE_PROGRAM } from '../sessions/publish.ts';
import type { BrokerState } from '../transports/broker-view.ts';
import { totalsOf } from './api/broker.ts';
import { summaryOf } from './api/destinations.ts';
import type { AdminBrokerView } from './context.ts';
import { forwardedBy } from './forwarding.ts';
import { DESTINATION_ORDERS, isQueue, kindOf, nameOf, unpacked } from './inventory.ts';
import { PagePicker } from './paging.ts';
import { type EdgeProcess, type Forwarder, refreshAll } from './processes.ts';
import type { Rates } from './rates.ts';

const MAX_NAMED_QUEUES = 100;
const LOOP_RESOLUTION_MS = 10;
const FLUSH_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

// Each is always there, even at 0, since a rate or an alert misses a series' first appearance.
const STATES: Record<BrokerState, 0> = { starting: 0, serving: 0, standby: 0, recovering: 0, stopping: 0, stopped: 0 };
const DROPS: Record<DropCause, 0> = {
  expired: 0,
  'non-persistent': 0,
  strategy: 0,
  'discard-rule': 0,
  'rejected-dead-letter': 0,
  duplicate: 0,
  'late-reply': 0,
  'topic-nack': 0,
  'slow-consumer': 0,
  quota: 0,
  forbidden: 0,
  restart: 0,
  deleted: 0,
  damaged: 0,
};

/** One number, or one for each value of a label. */
type Reading = number | [label: string, values: Record<string, number>];

/** The answer to one scrape. A name that ends in `_total` is a counter. */
class Scrape {
  readonly registry = new Registry();

  add(name: string, help: string, reading: Reading): void {
    const [label, values] = typeof reading === 'number' ? [undefined, { '': reading }] : reading;
    const options = { name, help, labelNames: label ? [label] : [], registers: [this.registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [key, value] of Object.entries(values)) metric.inc(label ? { [label]: key } : {}, value);
  }
}

/** A summary whose observations are made by Node's own monitor. Its quantiles cover the time since the last scrape. */
class EventLoopDelay extends Summary {
  readonly monitor = monitorEventLoopDelay({ resolution: LOOP_RESOLUTION_MS });
  private count = 0;
  private sum = 0;

  constructor() {
    super({ name: 'hoofbeat_event_loop_delay_seconds', help: 'How late timers ran.', registers: [] });
  }

  override async get(): ReturnType<Summary['get']> {
    const { monitor } = this;
    const metric = await super.get();
    // The monitor records the nanoseconds from one of its ticks to the next, which include its own interval.
    const late = (nanoseconds: number): number => Math.max(0, nanoseconds / 1e6 - LOOP_RESOLUTION_MS) / 1000;
    const quantiles = [0.5, 0.99, 1].map((quantile) => ({
      labels: { quantile },
      value: late(monitor.percentile(100 * quantile)),
    }));
    if (monitor.count > 0) this.sum += monitor.count * late(monitor.mean);
    this.count += monitor.count;
    monitor.reset();
    const sum = { metricName: `${metric.name}_sum`, labels: {}, value: this.sum };
    const count = { metricName: `${metric.name}_count`, labels: {}, value: this.count };
    return { ...metric, values: [...quantiles, sum, count] };
  }
}

/** What Prometheus scrapes. Flushes and the event loop are timed from the first scrape on. */
export class Metrics {
  private readonly loopDelay = new EventLoopDelay();
  private readonly flushes = new Histogram({
    name: 'hoofbeat_flush_seconds',
    help: 'How long each durable write took.',
    buckets: FLUSH_BUCKETS,
    registers: [],
  });

  constructor(
    private readonly broker: Pick<AdminBrokerView, 'identity' | 'engine' | 'edges' | 'leader' | 'state'>,
    private readonly rates: Rates,
    closed: AbortSignal,
  ) {
    if (!closed.aborted) this.loopDelay.monitor.enable();
    closed.addEventListener('abort', () => this.loopDelay.monitor.disable());
  }

  /** An edge gives its own process's figures, and then all else from its leader, which it asks with `isForEdge`. */
  async answer(isForEdge: boolean): Promise<Response> {
    const { engine, edges, leader } = this.broker;
    const scrape = new Scrape();
    if (!isForEdge) this.addProcess(scrape);
    if (engine) {
      const { core } = engine;
      core.journal.afterWrite = (tookMs) => this.flushes.observe(tookMs / 1000);
      await refreshAll(edges);
      addBrokers(scrape, edges);
      addTraffic(scrape, engine);
      addMemoryAndDisk(scrape, core);
      addPrepared(scrape, core);
      await addBacklog(scrape, engine, edges, this.rates);
    }
    const { registry } = scrape;
    if (!leader) registry.registerMetric(this.flushes);
    const lines = (await registry.metrics()) + (leader ? await this.linesOf(leader) : '');
    return new Response(lines, { headers: { 'Content-Type': registry.contentType } });
  }

  /** None if the link breaks, since this broker's own figures matter most just then. */
  private linesOf(leader: Forwarder): Promise<string> {
    return leader
      .send('GET', '/metrics', forwardedBy(this.broker, THE_PROGRAM, ''))
      .then(async (answer) => [answer.statusCode, await text(answer)] as const)
      .then(([status, lines]) => (status === 200 ? `\n${lines}` : ''))
      .catch(() => '');
  }

  private addProcess(scrape: Scrape): void {
    const { user, system } = process.cpuUsage();
    scrape.add('hoofbeat_info', 'Always 1.', ['version', { [VERSION]: 1 }]);
    scrape.add('hoofbeat_state', '1 for the state that the broker is in.', [
      'state',
      { ...STATES, [this.broker.state]: 1 },
    ]);
    scrape.add('hoofbeat_leader', '1 if this broker has the store.', this.broker.engine ? 1 : 0);
    scrape.registry.registerMetric(this.loopDelay);
    scrape.add('process_cpu_seconds_total', 'User and system time.', (user + system) / 1e6);
    scrape.add('process_resident_memory_bytes', 'The whole process.', process.memoryUsage.rss());
    scrape.add('process_start_time_seconds', 'Epoch time.', Math.round(performance.timeOrigin / 1000));
  }
}

function addBrokers(scrape: Scrape, edges: readonly EdgeProcess[]): void {
  const others = edges.filter(({ workerPid }) => workerPid === undefined);
  const differing = others.filter(({ status }) => status.configDiffers.length > 0);
  scrape.add('hoofbeat_brokers', 'The leader, and the brokers that are linked to it.', 1 + others.length);
  scrape.add('hoofbeat_workers', 'The workers of all brokers.', edges.length - others.length);
  scrape.add('hoofbeat_config_differs', "Brokers whose config differs from the leader's.", differing.length);
}

function addTraffic(scrape: Scrape, { core, connections }: Engine): void {
  const { published, delivered, acknowledged, redelivered, deadLettered, deadLetteredFrom, dropped } = core.counters;
  scrape.add('hoofbeat_published_total', 'Messages taken in.', published);
  scrape.add('hoofbeat_delivered_total', 'Messages sent to subscribers.', delivered);
  scrape.add('hoofbeat_acknowledged_total', 'Messages that consumers have finished, from queues.', acknowledged);
  scrape.add('hoofbeat_redelivered_total', 'Deliveries marked as redelivered.', redelivered);
  scrape.add('hoofbeat_dead_lettered_total', 'Messages moved to dead-letter queues.', deadLettered);
  scrape.add('hoofbeat_dead_lettered_by_origin_total', 'The same, by where they were.', [
    'origin',
    Object.fromEntries(deadLetteredFrom),
  ]);
  scrape.add('hoofbeat_dropped_total', 'Messages dropped.', ['cause', { ...DROPS, ...Object.fromEntries(dropped) }]);
  scrape.add('hoofbeat_quota_exceeded_total', 'Times that a quota refused or slowed a user.', [
    'field',
    connections.context.users.exceeded,
  ]);
}

function addMemoryAndDisk(scrape: Scrape, { memory, journal: { disk, damagedRecords }, limits }: Core): void {
  scrape.add('hoofbeat_memory_used_bytes', 'What counts against limits.memoryBytes.', memory.usedBytes);
  scrape.add('hoofbeat_memory_limit_bytes', 'limits.memoryBytes.', memory.limitBytes);
  scrape.add('hoofbeat_damaged_records_total', 'Reads of stored records that failed their checksum.', damagedRecords);
  scrape.add('hoofbeat_disk_used_bytes', 'The size of the store.', disk.usedBytes);
  if (!Number.isFinite(disk.freeBytes)) return;
  scrape.add('hoofbeat_disk_free_bytes', "What is free on the store's disk.", disk.freeBytes);
  scrape.add('hoofbeat_disk_min_free_bytes', 'limits.minFreeDiskBytes.', limits.minFreeDiskBytes);
}

function addPrepared(scrape: Scrape, { prepared, now }: Core): void {
  const [oldest] = prepared.byId.values();
  const ageMs = oldest ? Math.max(0, now() - oldest.preparedAt) : 0;
  scrape.add('hoofbeat_prepared_transactions', 'Transactions that wait for their decision.', prepared.byId.size);
  scrape.add('hoofbeat_prepared_oldest_age_seconds', 'How long the oldest of them has waited.', ageMs / 1000);
}

async function addBacklog(scrape: Scrape, engine: Engine, edges: readonly EdgeProcess[], rates: Rates): Promise<void> {
  const { core } = engine;
  const deepest = new PagePicker(DESTINATION_ORDERS.depth, { limit: MAX_NAMED_QUEUES });
  const totals = await totalsOf(engine, edges, (destination) => {
    // A scrape needs no login, so it is not shown the names of inboxes, subscriptions or temporary queues.
    if (nameOf(destination).startsWith('/queue/')) deepest.offer(destination);
  });
  const { queues, topics, durableSubscriptions, ready, inFlight, delayed, scheduled } = totals;
  const kinds = { queue: queues, topic: topics, subscription: durableSubscriptions };
  scrape.add('hoofbeat_connections', 'Clients that have logged in.', totals.connections);
  scrape.add('hoofbeat_destinations', 'Destinations in use.', ['kind', kinds]);
  scrape.add('hoofbeat_messages', 'Messages held.', ['state', { ready, 'in-flight': inFlight, delayed, scheduled }]);
  scrape.add('hoofbeat_dead_letters', 'Messages now in dead-letter queues.', totals.deadLetters);

  const named = await Promise.all(
    unpacked(core, deepest.page().items).map(async (queue) => {
      // Dead letters wait for an operator, and not for a consumer.
      const isForConsumers = isQueue(queue) && kindOf(queue, core) !== 'dead-letter';
      const [summary, ageMs] = await Promise.all([
        summaryOf(queue, core, rates),
        isForConsumers ? readyAgeMs(queue) : 0,
      ]);
      return { ...summary, readyAgeMs: ageMs };
    }),
  );
  const addEach = (name: string, help: string, read: (queue: (typeof named)[number]) => number): void =>
    scrape.add(`hoofbeat_queue_${name}`, help, [
      'queue',
      Object.fromEntries(named.map((one) => [one.name, read(one)])),
    ]);
  addEach('ready', 'Messages waiting for a consumer.', (queue) => queue.ready);
  addEach('in_flight', 'Messages sent, and not yet acknowledged.', (queue) => queue.inFlight);
  addEach('delayed', 'Messages waiting for a retry.', (queue) => queue.delayed);
  addEach('bytes', 'The size of its messages.', (queue) => queue.bytes);
  addEach('consumers', 'Its subscriptions.', (queue) => queue.consumers);
  addEach('paused', '1 if it is paused.', (queue) => Number(queue.paused));
  addEach('oldest_age_seconds', 'The age of its oldest message.', (queue) => (queue.oldestAgeMs ?? 0) / 1000);
  addEach('oldest_ready_age_seconds', 'How long what it could deliver has waited.', (queue) => queue.readyAgeMs / 1000);
  addEach('limited', '1 if its rateLimit or maxInFlight allows no delivery now.', (queue) =>
    Number(Boolean(queue.limits?.reached)),
  );
  addEach('enqueued_total', 'Messages in.', (queue) => queue.enqueued);
  addEach('dequeued_total', 'Messages out.', (queue) => queue.dequeued);
}
