import type { Checkpoints } from '../../src/journal/checkpoints.ts';
import type { Core } from '../../src/sessions/core.ts';

/** A run is too short to need many checkpoints, so it asks for them. */
export function checkpoint({ journal }: Core): void {
  (journal as unknown as { checkpoints: Checkpoints }).checkpoints.soon();
}
