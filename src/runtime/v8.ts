// V8's settings for a process that is only a broker. A program that embeds one keeps its own.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import type { Memory } from './memory.ts';

const LOOK_EVERY_MS = 100;
// How far the heap may grow between two collections. Buffers count towards that growth, so under large messages a
// small heap would be collected 30 times a second. A large one must stay near its size, to keep within memoryBytes.
const GROWTH = { bytes: 48 << 20, leastPercent: 15, mostPercent: 300 };

/** The connections of this process. */
interface Load {
  readonly all: { readonly size: number };
  readonly context: { readonly memory: Pick<Memory, 'usedBytes' | 'limitBytes'> };
}

/** `currentLoad` is undefined until the broker serves. */
export function tuneV8(currentLoad: () => Load | undefined): void {
  // A message passes through many small functions. Compiling more of them as one saves about 6% of its time.
  setFlagsFromString('--max-inlined-bytecode-size=1000');
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=3000');
  paceHeapGrowth(currentLoad);
}

/** Lets the heap grow by about the same number of bytes between collections, whatever its size. */
function paceHeapGrowth(currentLoad: () => Load | undefined): void {
  const setGrowth = flagSetter('heap-growing-percent');
  const setYoungGrowth = flagSetter('semi-space-growth-factor');
  let connections: number | undefined;
  const look = (): void => {
    const before = connections ?? 0;
    const load = currentLoad();
    const memory = load?.context.memory;
    connections = load?.all.size;
    // What a start and a login make mostly lasts. So more room would save few collections, and would stay resident.
    const isLasting = connections === undefined || connections > before;
    // With the account half full, garbage could take the process past its stated size.
    const isTight = isLasting || (memory !== undefined && memory.usedBytes > memory.limitBytes / 2);
    const wanted = isTight ? 0 : Math.round((100 * GROWTH.bytes) / getHeapStatistics().used_heap_size);
    setGrowth(Math.max(GROWTH.leastPercent, Math.min(GROWTH.mostPercent, wanted)));
    setYoungGrowth(isTight ? 1 : 2);
  };
  look();
  setInterval(look, LOOK_EVERY_MS).unref();
}

function flagSetter(name: string): (value: number) => void {
  let current: number | undefined;
  return (value) => {
    if (value !== current) setFlagsFromString(`--${name}=${value}`);
    current = value;
  };
}
