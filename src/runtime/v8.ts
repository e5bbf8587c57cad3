// V8's settings for a process that is only a broker. A program that embeds one keeps its own.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const LOOK_EVERY_MS = 100;
// How far the heap may grow between two collections. Buffers count towards that growth, so under large messages a
// small heap would be collected 30 times a second. A large one must stay near its size, to keep within memoryBytes.
const GROWTH = { bytes: 48 << 20, leastPercent: 15, mostPercent: 300 };

/** `countConnections` is undefined until the broker serves. */
export function tuneV8(countConnections: () => number | undefined): void {
  // A message passes through many small functions. Compiling more of them as one saves about 6% of its time.
  setFlagsFromString('--max-inlined-bytecode-size=1000');
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=3000');
  paceHeapGrowth(countConnections);
}

/** Lets the heap grow by about the same number of bytes between collections, whatever its size. */
function paceHeapGrowth(countConnections: () => number | undefined): void {
  const setGrowth = flagSetter('heap-growing-percent');
  const setYoungGrowth = flagSetter('semi-space-growth-factor');
  let connections: number | undefined;
  const look = (): void => {
    const before = connections ?? 0;
    connections = countConnections();
    // What a start and a login make mostly lasts. So more room would save few collections, and would stay resident.
    const isLasting = connections === undefined || connections > before;
    const wanted = isLasting ? 0 : Math.round((100 * GROWTH.bytes) / getHeapStatistics().used_heap_size);
    setGrowth(Math.max(GROWTH.leastPercent, Math.min(GROWTH.mostPercent, wanted)));
    setYoungGrowth(isLasting ? 1 : 2);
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
