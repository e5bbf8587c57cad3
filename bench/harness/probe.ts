import { beside } from './beside.ts';
import type { Figures } from './report.ts';
import type { Target } from './target.ts';

/**
 * Runs `work`, and adds to its figures the longest that a bystander waited meanwhile: for a message that needs no
 * disk, which shows the event loop being held, and for the receipt of a stored one.
 */
export function probed(target: Target, work: () => Promise<Figures>, warmupMs = 0): Promise<Figures> {
  return beside(new URL('./bystander.ts', import.meta.url), { target, warmupMs }, work);
}
