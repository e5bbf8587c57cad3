// For the API's callers, the CLI and the console, so it imports only types.
import type { Count } from './api/count.ts';

/** Adds up the stretches of a count. `ask` requests one, with `from` among its parameters. */
export async function countAll(
  ask: (from: { asOf?: string; after?: string }) => Promise<Count>,
  onProgress: (count: number) => void,
): Promise<Count> {
  let sum = await ask({});
  while (sum.next !== null) {
    onProgress(sum.count);
    const { count, inFlight, next } = await ask({ asOf: sum.asOf, after: sum.next });
    sum = { count: sum.count + count, inFlight: sum.inFlight + inFlight, asOf: sum.asOf, next };
  }
  return sum;
}
