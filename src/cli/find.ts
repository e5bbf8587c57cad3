import type { FoundMessage } from '../admin/api/types.ts';
import { BODY_COLUMN, type ListOptions, printMessages } from './browse.ts';
import type { Column } from './terminal.ts';

const COLUMNS: Column<FoundMessage>[] = [
  { title: 'DESTINATION', text: ({ destination }) => destination },
  { title: 'STATE', text: (found) => ('state' in found && found.kind !== 'dead-letter' ? found.state : found.kind) },
  { title: 'ID', text: ({ id }) => id },
  BODY_COLUMN,
];

export function find(text: string, options: ListOptions): Promise<void> {
  const none =
    'No queue, schedule or prepared transaction has such a message. Give the whole id or value, in the same case.';
  return printMessages('search', { text }, COLUMNS, options, none);
}
