// What a client, a job and a transaction have in common: how a call becomes a SEND.
import { check, checkOptions, NAME, OBJECT, type Rules, TIME, wholeNumber } from './checks.ts';
import { ClientError } from './errors.ts';
import { type Body, frameOf, type Headers, type Outgoing, sendFrame } from './frames.ts';
import { runAroundSend } from './hooks.ts';
import type { ScheduleOptions } from './job.ts';
import type { Settings } from './options.ts';

const SCHEDULE_RULES: Rules<ScheduleOptions> = {
  at: TIME,
  delay: wholeNumber(0, Number.MAX_SAFE_INTEGER),
  cron: NAME,
  timezone: NAME,
  headers: OBJECT,
};

export const COMMIT: Outgoing = { head: 'COMMIT\n', body: '' };

/** Makes a SEND inside the `aroundSend` hook, and gives it to `take`. */
export function makeSend<Result extends Promise<void> | void>(
  { aroundSend, onError }: Settings,
  destination: string,
  body: Body,
  headers: Headers | undefined,
  take: (frame: Outgoing) => Result,
): Result {
  check('The destination', destination, NAME);
  if (headers !== undefined) check('headers', headers, OBJECT);
  if (!aroundSend) return take(sendFrame(destination, body, headers));
  const send = { destination, headers: { ...headers } };
  return runAroundSend(aroundSend, send, (changed) => take(sendFrame(destination, body, changed)), onError);
}

export function scheduleHeaders(key: string, options: ScheduleOptions): Headers {
  check('The key', key, NAME);
  checkOptions('schedule', options, SCHEDULE_RULES);
  const { at, delay, cron, timezone, headers } = options;
  if ([at, delay, cron].filter((when) => when !== undefined).length !== 1) {
    throw new ClientError('bad-option', 'Give schedule exactly one of at, delay and cron.');
  }
  if (timezone && !cron) throw new ClientError('bad-option', 'timezone is for cron. Leave it out with at or delay.');
  const timing = cron
    ? { AMQ_SCHEDULED_CRON: cron, 'schedule-timezone': timezone }
    : { [at === undefined ? 'AMQ_SCHEDULED_DELAY' : 'AMQ_SCHEDULED_TIME']: at?.valueOf() ?? delay };
  return { ...headers, ...timing, 'schedule-key': key };
}

export function unscheduleHeaders(key: string): Headers {
  check('The key', key, NAME);
  return { 'schedule-key': key, 'schedule-cancel': true };
}

/** Ends a transaction in place of COMMIT. */
export function prepareFrame(xid: string): Outgoing {
  check('The xid', xid, NAME);
  return frameOf('SEND', { destination: '/xa/prepare', xid });
}
