import { printableKey, Shelf } from '../../../src/journal/keys.ts';
import { Violation } from '../history.ts';
import type { Host } from '../host.ts';

/** Subscriptions outlast their messages, and the store always has its own state. */
const LASTING = [Shelf.queues, Shelf.state];

/** For when every message has been consumed, every client has gone and every window of time has passed. */
export async function checkNothingIsLeft(host: Host): Promise<void> {
  const { usedBytes } = host.core.memory;
  if (usedBytes !== 0) throw new Violation('leftover', `the memory account stands at ${usedBytes} bytes`);
  await host.stop();
  const left = [...host.disk.entries.keys()].filter((key) => !LASTING.some((shelf) => key.startsWith(shelf)));
  if (left.length > 0) throw new Violation('leftover', `the store has ${left.slice(0, 5).map(printableKey).join(' ')}`);
}
