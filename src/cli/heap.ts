import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const LOOK_EVERY_MS = 100;
// How far the heap may grow between two collections. Buffers count towards that growth, so under large messages a
// small heap would be collected 30 times a second. A large one must stay near its size, to keep within memoryBytes.
const GROWTH = { bytes: 48 << 20, leastPercent: 15, mostPercent: 300 };

/** Lets V8's heap grow by about the same number of bytes between collections, whatever its size. */
export function paceHeapGrowth(): void {
  let percent = 0;
  const look = (): void => {
    const wanted = Math.round((100 * GROWTH.bytes) / getHeapStatistics().used_heap_size);
    const next = Math.max(GROWTH.leastPercent, Math.min(GROWTH.mostPercent, wanted));
    if (next !== percent) setFlagsFromString(`--heap-growing-percent=${next}`);
    percent = next;
  };
  look();
  setInterval(look, LOOK_EVERY_MS).unref();
}
