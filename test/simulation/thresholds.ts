import type { Core } from '../../src/core/core.ts';
import type { Checkpoints } from '../../src/journal/checkpoints.ts';

/** A run is too short to need many checkpoints, so it asks for them. */
export function checkpoint({ journal }: Core): void {
  (journal as unknown as { checkpoints: Checkpoints }).checkpoints.soon();
}
