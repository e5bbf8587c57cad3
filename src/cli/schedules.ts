import type { ScheduledMessage } from '../admin/api/types.ts';
import { BODY_COLUMN, type ListOptions, printMessages } from './browse.ts';
import { Failure } from './failure.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { type Column, formatDue, print, printJson } from './terminal.ts';

interface UnscheduleOptions extends RemoteOptions {
  id?: string;
  visitor?: string;
}

const COLUMNS: Column<ScheduledMessage>[] = [
  { title: 'ID', text: ({ id }) => id },
  { title: 'DESTINATION', text: ({ destination }) => destination },
  { title: 'KEY', text: ({ key, visitor }) => (visitor === null ? (key ?? '-') : `${key} (of ${visitor})`) },
  { title: 'DUE', text: ({ dueAt }) => formatDue(dueAt) },
  { title: 'REPEATS', text: repeatsOf },
  BODY_COLUMN,
];

export function listSchedules(destination: string | undefined, options: ListOptions & { key?: string }): Promise<void> {
  return printMessages(
    'scheduled',
    { destination, key: options.key },
    COLUMNS,
    options,
    'There are no such schedules.',
  );
}

export async function unschedule(
  destination: string | undefined,
  key: string | undefined,
  options: UnscheduleOptions,
): Promise<void> {
  const { id, visitor, json } = options;
  if (id === undefined ? key === undefined : destination !== undefined)
    throw new Failure('usage', 'Give a destination and a key, or else --id. "hoofbeat schedules" shows them.');
  const remote = new Remote(options);
  if (id === undefined) await remote.act('DELETE', 'scheduled', { destination, key, visitor });
  else await remote.act('DELETE', `scheduled/${encodeURIComponent(id)}`, {});
  if (json) printJson({ id, destination, key, cancelled: true });
  else print(`Cancelled the schedule ${id ?? `${key} on ${destination}`}.`);
}

function repeatsOf({ repeats, headers }: ScheduledMessage): string {
  const { AMQ_SCHEDULED_CRON: cron, AMQ_SCHEDULED_REPEAT: left, AMQ_SCHEDULED_PERIOD: period } = headers;
  if (cron) return [cron, headers['schedule-timezone'] ?? []].flat().join(' in ');
  return repeats ? `${left} more, every ${period} ms` : '-';
}
