import { type Moment, type Send, Violation } from '../history.ts';
import { type Copy, nameOf } from './copies.ts';
import { type Evidence, isBefore, mayApply } from './evidence.ts';
import { isOlder } from './order.ts';

const SECOND = 1000;

/** The other sends that had a copy's `schedule-key` on its queue. */
function sameKeyAs({ send, sentTo }: Copy, { history }: Evidence): Send[] {
  const key = send.fields['schedule-key'];
  const shares = (other: Send) => other.fields['schedule-key'] === key && other.destinations.includes(sentTo);
  return key ? history.sends.filter((other) => other !== send && shares(other)) : [];
}

export function mayBeReplaced(copy: Copy, evidence: Evidence): boolean {
  return sameKeyAs(copy, evidence).some((other) => mayApply(other.unit) && !isOlder(other, copy.send));
}

/** A key ends the schedule that had it, and no message is born expired for having waited. */
export function checkSchedules(evidence: Evidence): void {
  for (const copy of evidence.copies.filter(({ id }) => id)) {
    const { fields, unit } = copy.send;
    const sent = unit.commit?.at;
    if (!sent || !fields.AMQ_SCHEDULED_DELAY) continue;
    const dueAt = sent.wall + Number(fields.AMQ_SCHEDULED_DELAY);
    const isInTime = (at: Moment | undefined) => at?.jumps === sent.jumps && at.wall < dueAt;
    const later = sameKeyAs(copy, evidence).find(
      (other) => isOlder(copy.send, other) && isInTime(other.unit.commit?.confirmedAt),
    );
    if (later) throw new Violation('replaced', `${nameOf(copy)} came, though message ${later.label} took its key`);

    const [{ headers, at }] = [...copy.deliveries, ...(copy.dead?.deliveries ?? [])];
    const expires = Number(headers.originalExpiration ?? headers.expires);
    if (fields.expiration && !unit.isTransaction && at.jumps === sent.jumps && expires <= dueAt)
      throw new Violation('expired', `${nameOf(copy)} had expired when it was due`);
  }
}

/** The cron that clients keep declaring runs once in each second, for as long as it is known to be there. */
export function checkCron({ history, lagMs }: Evidence): void {
  const seconds = [...history.ticks.values()].map((timestamp) => Math.floor(timestamp / SECOND));
  if (new Set(seconds).size < seconds.length) throw new Violation('duplicate', 'the cron ran twice in one second');
  const cancelled = history.crons.find(({ isCancel }) => isCancel)?.request.at;
  for (const { request, isCancel } of history.crons) {
    const { confirmedAt: from, connection } = request;
    const end = connection.term.end?.at;
    const to = isBefore(end, cancelled) ? end : cancelled;
    if (isCancel || !from || !to || to.jumps > 0 || history.wasDiskFull) continue;
    for (let second = Math.floor(from.wall / SECOND) + 1; (second + 1) * SECOND + lagMs < to.wall; second++)
      if (!seconds.includes(second)) throw new Violation('lost', `the cron skipped the second ${second}`);
  }
}
