import type { Broker } from '../admin/api/types.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { type Column, formatAge, formatBytes, formatCount, printList } from './terminal.ts';

const COLUMNS: Column<Broker>[] = [
  { title: 'NAME', text: ({ name }) => name },
  { title: 'ROLE', text: ({ role }) => role },
  { title: 'ADDRESS', text: ({ address }) => address ?? '-' },
  { title: 'VERSION', text: ({ version }) => version },
  { title: 'UP', align: 'right', text: ({ startedAt }) => formatAge(startedAt) },
  { title: 'WORKERS', align: 'right', text: ({ workers }) => formatCount(workers.length) },
  { title: 'CONNECTIONS', align: 'right', text: ({ connections }) => formatCount(connections) },
  { title: 'RESIDENT', align: 'right', text: ({ residentBytes }) => formatBytes(residentBytes) },
  { title: 'CONFIG DIFFERS', text: ({ configDiffers }) => configDiffers.join(', ') || '-' },
];

export async function listBrokers(options: RemoteOptions): Promise<void> {
  const { items } = await new Remote(options).call<{ items: Broker[] }>('GET', 'brokers');
  await printList([items], COLUMNS, options.json);
}
