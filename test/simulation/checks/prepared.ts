import { type History, type Request, type Unit, Violation } from '../history.ts';
import { isPersistent, nameOf } from './copies.ts';
import { type Evidence, isBefore } from './evidence.ts';

const OUTCOMES = { '/xa/commit': 'committed', '/xa/rollback': 'rolled-back' };

/**
 * Checks that each xid had one outcome. It then gives the transaction the COMMIT or ABORT that this amounts to, so that
 * all other rules judge it as they do any transaction. That runs from the first frame that asked for the outcome to
 * the first receipt that told of it.
 */
export function applyOutcomes({ units }: History): void {
  for (const unit of units) {
    if (!unit.prepared) continue;
    const { xid, request, decisions } = unit.prepared;
    const told = decisions.filter(({ outcome }) => outcome && outcome !== 'unknown').sort(byConfirmation);
    const lastUnknown = decisions.findLast(({ outcome }) => outcome === 'unknown');
    if (lastUnknown && isBefore(request.confirmedAt ?? told[0]?.request.confirmedAt, lastUnknown.request.at))
      throw new Violation('lost', `${xid} was prepared, and then unknown`);
    if (told.length === 0) {
      unit.commit = { ...request, isRefused: true };
      continue;
    }
    const [{ outcome, request: answered }] = told;
    const asked = decisions.find(({ destination }) => OUTCOMES[destination] === outcome)?.request;
    if (request.isRefused || !isBefore(asked?.at, answered.confirmedAt) || told.some((one) => one.outcome !== outcome))
      throw new Violation('torn', `${xid} was ${told.map((one) => one.outcome).join(', then ')}`);
    // It may have been any of several connections that decided it, so it follows the order of none.
    const connection = { ...answered.connection };
    unit[outcome === 'committed' ? 'commit' : 'abort'] = {
      connection,
      at: asked.at,
      confirmedAt: answered.confirmedAt,
    };
    unit.prepared.isApplied = true;
  }
}

const byConfirmation = (one: { request: Request }, other: { request: Request }) =>
  one.request.confirmedAt.order - other.request.confirmedAt.order;

/** Nothing of a group is sent while one of its messages is in a prepared transaction. */
export function checkGroupsAreHeldUp({ stays, plan }: Evidence): void {
  const isPreparedAt = ({ prepared, commit, abort }: Unit, at: Request['at']) =>
    isBefore(prepared?.request.confirmedAt, at) && isBefore(at, (commit ?? abort)?.at);
  for (const held of stays.filter(({ send }) => isPersistent(send))) {
    const units = held.deliveries.flatMap(({ settlement }) => (settlement?.unit.prepared ? settlement.unit : []));
    const group = held.send.fields.JMSXGroupID;
    const { isStrict } = plan.rulesOf(held.queue);
    // What it took from a durable subscription that was deleted before the prepare is gone, and holds up nothing.
    const mayBeGone = plan.weight('delete', 1) > 0 && !held.queue.startsWith('/');
    if (units.length === 0 || mayBeGone || !(group || isStrict)) continue;
    for (const other of stays) {
      if (other.queue !== held.queue || (!isStrict && other.send.fields.JMSXGroupID !== group)) continue;
      if (other.deliveries.some(({ at }) => units.some((unit) => isPreparedAt(unit, at))))
        throw new Violation('order', `${nameOf(other)} did not wait for the prepared message ${held.send.label}`);
    }
  }
}
