import { Cron } from 'croner';
import { badHeader, type Headers, numberHeader } from '../../frames/frame.ts';

const DELAY = 'AMQ_SCHEDULED_DELAY';
const TIME = 'AMQ_SCHEDULED_TIME';
const PERIOD = 'AMQ_SCHEDULED_PERIOD';
const REPEAT = 'AMQ_SCHEDULED_REPEAT';
const CRON = 'AMQ_SCHEDULED_CRON';
const TIMEZONE = 'schedule-timezone';
export const TIMING_HEADERS = [DELAY, TIME, PERIOD, REPEAT, CRON, TIMEZONE];

const MAX_REPEATS = 1_000_000;
const MAX_CRON_LENGTH = 256;

/**
 * When a scheduled message is delivered. As in ActiveMQ, a run is one delivery after `delay` and then `repeats` more,
 * `period` apart. There is one run, from `time` on, or with `cron` one each time that it matches.
 */
export interface Timing {
  time: number;
  delay: number;
  period: number;
  repeats: number;
  cron?: string | undefined;
  /** The IANA zone that `cron` is read in. Without one, it is the broker's. */
  timezone?: string | undefined;
}

export interface Occurrence {
  dueAt: number;
  repeatsLeft: number;
}

/** Undefined if the headers ask for no wait and no repeat. */
export function readTiming(headers: Headers, now: number): Timing | undefined {
  const [time = 0, delay = 0, period = 0, repeats = 0] = [TIME, DELAY, PERIOD, REPEAT].map((name) =>
    numberHeader(headers, name),
  );
  if (repeats > MAX_REPEATS) throw badHeader(REPEAT, String(repeats), `at most ${MAX_REPEATS}; or use ${CRON}`);
  const cron = headers.get(CRON)?.trim();
  const timezone = readTimezone(headers);
  if (
    cron !== undefined &&
    (cron.length > MAX_CRON_LENGTH || nextMatch(cron, timezone, Math.max(time, now)) === undefined)
  ) {
    throw badHeader(CRON, cron, 'a cron expression with a time to come, such as "0 9 * * MON"');
  }
  return cron || time > now || delay > 0 || repeats > 0 ? { time, delay, period, repeats, cron, timezone } : undefined;
}

/** Whether two timings are cron lines that have the same runs from `now` on. */
export function isSameCron(one: Timing, other: Timing, now: number): boolean {
  const runsOf = ({ time, delay, period, repeats, cron = '', timezone }: Timing): string =>
    [Math.max(time, now), delay, period, repeats, timezone, ...cron.toUpperCase().split(/\s+/)].join(' ');
  return one.cron !== undefined && runsOf(one) === runsOf(other);
}

export function firstOccurrence({ time, delay, repeats, cron, timezone }: Timing, now: number): Occurrence | undefined {
  const from = Math.max(time, now);
  const start = cron ? nextMatch(cron, timezone, from) : from;
  return start === undefined ? undefined : { dueAt: start + delay, repeatsLeft: repeats };
}

export function nextOccurrence(
  timing: Timing,
  { dueAt, repeatsLeft }: Occurrence,
  now: number,
): Occurrence | undefined {
  if (repeatsLeft === 0) return timing.cron ? firstOccurrence(timing, Math.max(now, dueAt) - timing.delay) : undefined;
  // The period counts from when the last was due, so repeats do not drift. Those missed in a stop
  // do not all come at once.
  const onTime = dueAt + timing.period;
  return { dueAt: onTime > now ? onTime : now + timing.period, repeatsLeft: repeatsLeft - 1 };
}

/** Gives the zone under its usual name, however it was spelled. */
function readTimezone(headers: Headers): string | undefined {
  const timeZone = headers.get(TIMEZONE);
  if (timeZone === undefined) return undefined;
  if (!headers.has(CRON)) throw badHeader(TIMEZONE, timeZone, `left out, since only ${CRON} has a zone`);
  try {
    return new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    throw badHeader(TIMEZONE, timeZone, 'an IANA time zone, such as Europe/Berlin or UTC');
  }
}

/** Undefined also if `cron` is malformed, or `after` is beyond the calendar. */
function nextMatch(cron: string, timezone: string | undefined, after: number): number | undefined {
  try {
    return new Cron(cron, { timezone }).nextRun(new Date(after))?.getTime();
  } catch {
    return undefined;
  }
}
