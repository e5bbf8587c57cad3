import { type Clock, nextTurn } from '../runtime/clock.ts';

const ITEMS_PER_TURN = 5000;

/** Visits each item of a list that may be very long, and yields to the event loop now and then, so that clients are served. */
export async function forEachYielding<Item>(
  items: Iterable<Item>,
  clock: Clock,
  visit: (item: Item) => void,
): Promise<void> {
  let visited = 0;
  for (const item of items) {
    visit(item);
    if (++visited % ITEMS_PER_TURN === 0) await nextTurn(clock);
  }
}
