import type { PreparedTransaction } from '../admin/api/types.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { type Column, formatCount, formatDuration, print, printJson, printList, remark } from './terminal.ts';

const COLUMNS: Column<PreparedTransaction>[] = [
  { title: 'ID', text: ({ id }) => id },
  { title: 'AGE', align: 'right', text: ({ ageMs }) => formatDuration(ageMs) },
  { title: 'USER', text: ({ user }) => user ?? '-' },
  { title: 'XID', text: ({ xid }) => xid },
  { title: 'ACKS', align: 'right', text: ({ acknowledgements }) => formatCount(acknowledgements) },
  { title: 'SENDS', align: 'right', text: ({ sends }) => formatCount(sends) },
  { title: 'DESTINATIONS', text: ({ destinations }) => destinations.join(', ') },
];

export async function listPrepared(options: RemoteOptions & { limit?: number }): Promise<void> {
  const pages = new Remote(options).pages<PreparedTransaction>('prepared', {}, options.limit);
  const count = await printList(pages, COLUMNS, options.json);
  if (count === 0 && !options.json) remark('No transaction is prepared.');
}

export async function decide(id: string, decision: 'commit' | 'rollback', options: RemoteOptions): Promise<void> {
  await new Remote(options).act('POST', `prepared/${encodeURIComponent(id)}/${decision}`, {});
  if (options.json) printJson({ id, outcome: decision === 'commit' ? 'committed' : 'rolled-back' });
  else print(`${decision === 'commit' ? 'Committed' : 'Rolled back'} the prepared transaction ${id}.`);
}
