import type { Scenario, Scenarios } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { FLEETING, type Load } from '../load/load.ts';

export const QUEUE = { producers: 4, consumers: 4, size: 1024 };
export const FANOUT = { ...FLEETING, prefix: '/topic/', consumers: 1000, size: 128, lag: 100 };
export const PUSH = { ...FLEETING, prefix: '/topic/', consumers: 2000, rate: 10 };

function workload(about: string, load: Partial<Load>): Scenario {
  return { about, run: async (stage) => new Flow(await stage.start(), load).run(stage.options) };
}

/** Plain STOMP that any broker can serve. These have one size, whatever the scale. */
export const WORKLOADS: Scenarios = {
  queue: workload('stored, 1 KiB, 4 producers and 4 consumers, each message confirmed and acknowledged', QUEUE),
  small: workload('stored, 128 B, pipelined', { size: 128, window: 1000 }),
  tx: workload('stored, in transactions of 10 on both sides', { ...QUEUE, size: 512, transaction: 10, window: 8 }),
  many: workload('64 producers that wait for each receipt, on 16 queues', {
    destinations: 16,
    producers: 64,
    consumers: 16,
    size: 512,
    window: 1,
  }),
  serial: workload('one producer that waits for each receipt', { size: 512, window: 1 }),
  large: workload('stored, 256 KiB', { size: 256 * 1024, window: 16, lag: 64, prefetch: 32 }),
  transient: workload('persistent:false, 128 B', { ...FLEETING, size: 128 }),
  fanout: workload('one topic, 1,000 subscribers', FANOUT),
  push: workload('latency of 10 messages a second to 2,000 subscribers', PUSH),
  latency: workload('latency at 4,000 stored messages a second', { ...QUEUE, size: 512, rate: 4000 }),
  idle: {
    about: 'memory for 10,000 connections, each subscribed to a topic of its own',
    async run(stage) {
      const clients = await stage.start();
      await times(10_000, async (index) => (await clients.connect()).subscribe(`/topic/bench.idle.${index}`));
      return new Flow(clients, { rate: 10 }).run({ warmup: 1, seconds: 3 });
    },
  },
};
