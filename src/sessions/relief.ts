import { StompError } from '../runtime/errors.ts';
import { once } from '../runtime/once.ts';
import type { Core } from './core.ts';

const AIM_SHARE = 0.9;
// A connection that holds less is not the cause.
const INNOCENT_BYTES = 16 * 1024;
const REST_MS = 50;

/** Gives what to call when memory is full. It closes the connections that hold most, once the present change is done. */
export function relief(core: Core): () => void {
  let restUntil = -Infinity;
  return once(queueMicrotask, () => {
    const { memory, clock } = core;
    if (memory.usedBytes <= memory.limitBytes || clock.uptime() < restUntil) return;
    const message = `The broker has used all of limits.memoryBytes, ${memory.limitBytes}, and this connection held most. Read faster, commit sooner or raise it.`;
    const holders = [...core.sessions].filter((session) => session.isOpen && session.heldBytes > INNOCENT_BYTES);
    for (const session of holders.sort((a, b) => b.heldBytes - a.heldBytes)) {
      if (memory.usedBytes <= memory.limitBytes * AIM_SHARE) return;
      session.shed(new StompError('memory-full', message));
    }
    if (memory.usedBytes > memory.limitBytes) restUntil = clock.uptime() + REST_MS;
  });
}
