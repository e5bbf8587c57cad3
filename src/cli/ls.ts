import type { Destination } from '../admin/api/types.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { type Column, printList } from './table.ts';
import { formatCount, formatDuration, remark } from './terminal.ts';

interface LsOptions extends RemoteOptions {
  kind?: string;
  sort?: string;
  limit?: number;
}

const COLUMNS: Column<Destination>[] = [
  { title: 'NAME', text: ({ name }) => name },
  { title: 'KIND', text: ({ kind, paused }) => (paused ? `${kind}, paused` : kind) },
  { title: 'READY', align: 'right', text: ({ ready }) => formatCount(ready) },
  { title: 'IN FLIGHT', align: 'right', text: ({ inFlight }) => formatCount(inFlight) },
  { title: 'DELAYED', align: 'right', text: ({ delayed }) => formatCount(delayed) },
  { title: 'CONSUMERS', align: 'right', text: ({ consumers }) => formatCount(consumers) },
  { title: 'OLDEST', align: 'right', text: ({ oldestAgeMs: ms }) => (ms === null ? '-' : formatDuration(ms)) },
  { title: 'IN/S', align: 'right', text: ({ enqueueRate }) => formatCount(enqueueRate) },
  { title: 'OUT/S', align: 'right', text: ({ dequeueRate }) => formatCount(dequeueRate) },
];

export async function ls(search: string | undefined, options: LsOptions): Promise<void> {
  const { kind, sort, limit, json } = options;
  const pages = new Remote(options).pages<Destination>('destinations', { search, kind, sort }, limit);
  const count = await printList(pages, COLUMNS, json);
  if (count === 0 && !json) remark(search || kind ? 'No destination matches.' : 'There are no destinations.');
}
