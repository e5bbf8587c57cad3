import type { JSX } from 'preact';
import { bytes, counted, whole } from '../format.ts';
import type { Broker } from '../live/api.ts';
import { type Polled, useGet } from '../live/poll.ts';
import { hrefOf } from '../live/route.ts';
import { type Column, Table } from '../parts/table.tsx';
import { Badge, Figure, Heading, Pending, Text, When } from '../parts/text.tsx';

const COLUMNS: Column<Broker>[] = [
  {
    title: 'Broker',
    kind: 'wide',
    cell: ({ name, role, address, configDiffers }) => (
      <>
        <span class="name">
          <Text of={name} />
        </span>{' '}
        {role === 'leader' ? <Badge tone="good">Leader</Badge> : <Badge tone="plain">Edge</Badge>}{' '}
        {configDiffers.length > 0 && <Badge tone="warn">Other config</Badge>}
        {address && (
          <small>
            Linked from <Text of={address} />
          </small>
        )}
        {configDiffers.length > 0 && (
          <small>
            It differs from the leader in <Text of={configDiffers.join(', ')} />.
          </small>
        )}
      </>
    ),
  },
  { title: 'Workers', cell: ({ workers }) => <Workers of={workers} /> },
  {
    title: 'Connections',
    kind: 'number',
    cell: ({ id, connections }) => <a href={hrefOf('connections', { broker: id })}>{whole(connections)}</a>,
  },
  { title: 'Memory', kind: 'number', cell: ({ residentBytes }) => <Figure of={residentBytes} as={bytes} /> },
  { title: 'Version', kind: 'number', cell: ({ version }) => <Text of={version} /> },
  { title: 'Started', kind: 'number', cell: ({ startedAt }) => <When at={startedAt} /> },
];

export function useBrokers(): Polled<{ items: Broker[] }> {
  return useGet('/brokers');
}

export function Brokers(): JSX.Element {
  const brokers = useBrokers();
  return (
    <>
      <Heading title="Brokers" />
      <Pending of={brokers} />
      {brokers.data && (
        <Table label="Brokers" columns={COLUMNS} rows={brokers.data.items} keyOf={({ id }) => id} empty="None." />
      )}
      <p class="hint">
        The leader holds the store. An edge holds only its clients' connections, and may take over. A broker that cannot
        reach the leader is not listed.
      </p>
    </>
  );
}

function Workers({ of: workers }: { of: Broker['workers'] }): JSX.Element {
  return (
    <>
      <Figure of={workers.length} />
      {workers.map(({ pid, connections, residentBytes }) => (
        <small key={pid}>
          pid {pid}: {counted(connections, 'connection')}, {bytes(residentBytes)}
        </small>
      ))}
    </>
  );
}
