const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PERIOD_UNITS = [
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export const whole = WHOLE.format;
export const compact = COMPACT.format;

export function rate(perSecond: number): string {
  return `${(perSecond < 10 ? TENTHS : WHOLE).format(perSecond)}/s`;
}

export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function bytes(count: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${TENTHS.format(count / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${whole(Math.floor(hours / 24))} days ${hours % 24} h`;
}

/** Exact, in the largest unit that it is a whole number of. */
export function period(ms: number): string {
  const [unit, size] = PERIOD_UNITS.find(([, size]) => ms >= size && ms % size === 0) ?? ['ms', 1];
  return `${whole(ms / size)} ${unit}`;
}

export function dateTime(epochMs: number): string {
  return new Date(epochMs).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long' });
}

/** To the minute, with the year only if it is not this one. */
export function shortDateTime(epochMs: number): string {
  const date = new Date(epochMs);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : 'numeric';
  const time = { hour: '2-digit', minute: '2-digit', hourCycle: 'h23', timeZoneName: 'short' } as const;
  return date.toLocaleString(undefined, { year, month: 'short', day: 'numeric', ...time });
}

/** Control characters, and those that hide or turn text around so that one name can pass for another. */
const UNSEEN = /[\p{Cc}\u200B\u202A-\u202E\u2066-\u2069\uFEFF]/gu;

/** Spells out what would not be seen, except the characters in `kept`. */
export function visible(text: string, kept = ''): string {
  return text.replace(UNSEEN, (found) =>
    kept.includes(found) ? found : `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
