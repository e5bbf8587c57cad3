import type { World } from '../world.ts';
import { checkCatchUps } from './catch-ups.ts';
import { checkEndings } from './endings.ts';
import { Evidence } from './evidence.ts';
import { checkLimits } from './limits.ts';
import { checkOrder } from './order.ts';
import { applyOutcomes, checkGroupsAreHeldUp } from './prepared.ts';
import { checkRedeliveries } from './redelivery.ts';
import { checkCron, checkSchedules } from './schedules.ts';
import { checkSequences } from './sequences.ts';
import { checkSubscriptions } from './subscriptions.ts';

/** Judges a finished run by its history alone. It uses none of the broker's code. */
export function check({ history, plan }: World): void {
  applyOutcomes(history);
  const evidence = new Evidence(history, plan);
  // This one goes first, since it learns which unconfirmed transactions applied.
  checkEndings(evidence);
  checkRedeliveries(evidence);
  checkOrder(evidence);
  checkSequences(evidence);
  checkGroupsAreHeldUp(evidence);
  checkSubscriptions(evidence);
  checkCatchUps(evidence);
  checkLimits(evidence);
  checkSchedules(evidence);
  checkCron(evidence);
}
