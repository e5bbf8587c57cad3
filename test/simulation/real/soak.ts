import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type BrokerProcess, startProcess } from '../../support/process.ts';
import { Random } from '../random.ts';
import { LOAD_CONFIG, Load } from './load.ts';

const MIB = 2 ** 20;
const ROUND_MS = 5000;
const TICK_MS = 40;
const ORDERS_PER_SECOND = 500;
// Both rise and fall as garbage is collected and tables are merged, so the averages of whole thirds are compared.
const LEVEL = { share: 1.1, slackMib: 10 };

type Sample = ReturnType<typeof measure>;

/** A steady load on one broker, whose clients all lose their connections every few seconds. */
export async function soak(minutes: number, seed: number) {
  const broker = await startProcess({ config: LOAD_CONFIG });
  const load = new Load(broker, new Random(seed));
  const samples: Sample[] = [];
  try {
    for (const end = performance.now() + minutes * 60_000; performance.now() < end; ) {
      await load.connect({ readsBacklog: samples.length % 4 === 3 });
      const producing = setInterval(() => load.produce((ORDERS_PER_SECOND * TICK_MS) / 1000), TICK_MS);
      const outcome = await Promise.race([sleep(ROUND_MS, 'alive'), broker.exited]);
      clearInterval(producing);
      if (outcome !== 'alive') throw new Error(`The broker ended by itself: ${broker.stderr}`);
      samples.push(measure(broker));
    }
    const faults = await load.drain();
    const levels = { memoryMib: thirds(samples, 'memoryMib'), diskMib: thirds(samples, 'diskMib') };
    for (const [name, [, middle, last]] of Object.entries(levels)) {
      if (last > middle * LEVEL.share + LEVEL.slackMib) faults.push(`${name} rose from ${middle} to ${last}.`);
    }
    const peak = (name: keyof Sample) => Math.round(Math.max(...samples.map((sample) => sample[name])));
    const peaks = { peakMemoryMib: peak('memoryMib'), peakDiskMib: peak('diskMib') };
    return { faults, minutes, ...load.ledger.totals, ...levels, ...peaks };
  } finally {
    load.drop();
    await broker.stop();
  }
}

function measure({ pid, dataDir }: BrokerProcess) {
  const files = readdirSync(dataDir, { recursive: true, encoding: 'utf8' });
  const sizes = files.map((file) => statSync(join(dataDir, file), { throwIfNoEntry: false })?.size ?? 0);
  return {
    memoryMib: Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024,
    diskMib: sum(sizes) / MIB,
  };
}

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

function thirds(samples: Sample[], name: keyof Sample): number[] {
  return [0, 1, 2].map((third) => {
    const part = samples.slice((third * samples.length) / 3, ((third + 1) * samples.length) / 3);
    return Math.round(sum(part.map((sample) => sample[name])) / part.length);
  });
}
