import type { Clock } from '../runtime/clock.ts';

const ITEMS_A_TURN = 5000;

/** Visits each item of a list that may be very long, and lets clients have their turn on the way. */
export async function walk<Item>(items: Iterable<Item>, clock: Clock, visit: (item: Item) => void): Promise<void> {
  let visited = 0;
  for (const item of items) {
    visit(item);
    if (++visited % ITEMS_A_TURN === 0) await new Promise<void>((resolve) => clock.nextTurn(resolve));
  }
}
