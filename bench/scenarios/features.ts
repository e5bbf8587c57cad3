import { probed } from '../harness/probe.ts';
import type { Scenario, Scenarios, Setup } from '../harness/stage.ts';
import { type Clients, times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { FLEETING, type Load } from '../load/load.ts';
import type { Headers } from '../stomp/frame.ts';
import { durable, numbered, partitioned, withAuth } from './parts.ts';
import { QUEUE } from './workloads.ts';

type Variant = Partial<Load> & Setup & { prepare?: (clients: Clients) => Promise<unknown> };
type Scaled = (size: number) => number;

/** Steady traffic that differs from `plain` only as `vary` says. */
function feature(about: string, vary: Variant | ((scaled: Scaled) => Variant | Promise<Variant>)): Scenario {
  return {
    about,
    async run(stage) {
      const variant = typeof vary === 'function' ? await vary((size) => stage.scaled(size)) : vary;
      const clients = await stage.start(variant);
      await variant.prepare?.(clients);
      const flow = new Flow(clients, { ...QUEUE, ...variant });
      return probed(clients.target, () => flow.run(stage.options), stage.options.warmup * 1000);
    },
  };
}

function headers(count: number, value: string): Headers {
  return Object.fromEntries(numbered(count, (index) => [`x-field-${index}`, `${value} ${index}`]));
}

async function subscribeElsewhere(clients: Clients, count: number): Promise<void> {
  const connections = await times(Math.ceil(count / 1000), () => clients.connect());
  const endings = ['prices', '*', '>'];
  await times(count, async (index) =>
    connections[index % connections.length]?.subscribe(`/topic/other.${index}.${endings[index % endings.length]}`),
  );
}

const TOPIC = { ...FLEETING, prefix: '/topic/', size: 256 };
const priority = (message: number): number => (message * 7) % 10;

export const FEATURES: Scenarios = {
  plain: feature('the queue workload, which the next ones vary', {}),
  tcp: feature('over TCP', { transport: 'tcp' }),
  tls: feature('over TLS', { transport: 'tls' }),
  wss: feature('over WebSocket and TLS', { transport: 'wss' }),
  headers: feature('50 headers on each message', (scaled) => ({ sendHeaders: headers(scaled(50), 'a plain value') })),
  unicode: feature('50 headers in Chinese, with escapes', (scaled) => ({
    sendHeaders: headers(scaled(50), '订单\\c已发货'),
  })),
  cumulative: feature('ack:client, with a prefetch of 5,000', (scaled) => ({ ack: 'client', prefetch: scaled(5000) })),
  priorities: feature('ten priorities', { sendHeaders: (message) => ({ priority: priority(message) }) }),
  mixed: feature('a priority, an expiry and a selector for each message', {
    sendHeaders: (message) => ({ priority: priority(message), expiration: 600_000, total: message % 1000 }),
    subscribeHeaders: () => ({ selector: 'total >= 0 AND JMSPriority < 10' }),
  }),
  selectors: feature('100 consumers, each with a selector of its own', (scaled) => partitioned(scaled(100))),
  groups: feature('10,000 message groups', (scaled) => ({
    sendHeaders: (message) => ({ JMSXGroupID: `customer-${message % scaled(10_000)}` }),
  })),
  delays: feature('each message delayed by 10 ms', { sendHeaders: { AMQ_SCHEDULED_DELAY: 10 } }),
  idempotent: feature('an idempotency key on each message', {
    sendHeaders: (message) => ({ 'idempotency-key': `order-${message}` }),
  }),
  retries: feature('each message NACKed once, so delivered twice', { failures: 1 }),
  queues: feature('10,000 busy queues', (scaled) => ({
    destinations: scaled(10_000),
    config: { limits: { maxSubscriptions: scaled(10_000), memoryBytes: 2 ** 30 } },
  })),
  wildcards: feature('wildcard subscriptions over 1,000 queues', (scaled) => ({
    destinations: scaled(1000),
    source: (queue) => queue.replace(/\d+$/, '*'),
  })),
  durables: feature('a topic with 100 durable subscribers; each copy counts', (scaled) => ({
    prefix: '/topic/',
    consumers: scaled(100),
    lag: 500,
    ...durable,
  })),
  'durable-selectors': feature('a topic with 1,000 durable subscribers, each with a selector of its own', (scaled) => {
    const parts = partitioned(scaled(1000));
    return {
      prefix: '/topic/',
      ...durable,
      ...parts,
      subscribeHeaders: (consumer) => ({
        ...durable.subscribeHeaders?.(consumer),
        ...parts.subscribeHeaders?.(consumer),
      }),
    };
  }),
  virtual: feature('a virtual topic with 100 queues; each copy counts', (scaled) => ({
    prefix: '/topic/VirtualTopic.',
    consumers: scaled(100),
    lag: 500,
    source: (topic, consumer) => topic.replace('/topic/', `/queue/Consumer.c${consumer}.`),
  })),
  rules: feature('logins, and 1,000 rules', (scaled) => withAuth(scaled(1000))),
  topic: feature('a topic with 4 subscribers and nothing stored, which the next ones vary', TOPIC),
  unrelated: feature('beside 100,000 unrelated subscriptions', (scaled) => ({
    ...TOPIC,
    prepare: (clients) => subscribeElsewhere(clients, scaled(100_000)),
  })),
  history: feature('keeping the last 10,000 messages', (scaled) => ({
    ...TOPIC,
    config: { destinations: [{ match: '/topic/>', history: { messages: scaled(10_000), maxAge: 300_000 } }] },
  })),
  filters: feature('1,000 subscribers, each with a selector of its own', (scaled) => ({
    ...TOPIC,
    ...partitioned(scaled(1000)),
  })),
};
