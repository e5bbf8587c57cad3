import { setTimeout as sleep } from 'node:timers/promises';
import { startProcess } from '../../support/process.ts';
import { Random } from '../random.ts';
import { LOAD_CONFIG, Load } from './load.ts';

/** Kills a broker under full load, `count` times over on one store, and then takes out all that it holds. */
export async function killUnderLoad(count: number, seed: number) {
  const random = new Random(seed);
  const broker = await startProcess({ config: LOAD_CONFIG });
  const load = new Load(broker, random);
  let killsWhileStarting = 0;
  try {
    for (let kill = 0; kill < count; kill++) {
      await load.connect({ readsBacklog: random.chance(0.3) });
      const producing = setInterval(() => load.produce(40), 2);
      // However slow the machine, something is confirmed that could be lost.
      while (load.ledger.totals.confirmedTransactions === 0 && broker.isRunning) await sleep(5);
      await sleep(random.between(30, random.chance(0.05) ? 4000 : 600));
      const exitCode = await broker.kill();
      clearInterval(producing);
      if (exitCode !== null) throw new Error(`The broker ended by itself: ${broker.stderr}`);

      const startedAt = performance.now();
      await broker.start();
      if (random.chance(0.9)) continue;
      // The store is opened towards the end of a start.
      const startMs = performance.now() - startedAt;
      await broker.kill();
      broker.spawn();
      await sleep(startMs * (0.6 + 0.4 * random.next()));
      await broker.restart();
      killsWhileStarting++;
    }
    return { faults: await load.drain(), kills: count, killsWhileStarting, ...load.ledger.totals };
  } finally {
    load.drop();
    await broker.stop();
  }
}
