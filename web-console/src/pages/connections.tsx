import type { JSX } from 'preact';
import { closeConnection, closeUser } from '../actions.ts';
import { bytes, whole } from '../format.ts';
import type { Broker, Connection, OnlineUser } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { hrefOf, type Params, setParams } from '../live/route.ts';
import { ActiveFilter } from '../parts/facts.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, dangerColumn, PagedTable } from '../parts/table.tsx';
import { Figure, Heading, NameLink, Text, When } from '../parts/text.tsx';
import { useBrokers } from './brokers.tsx';

const DESTINATIONS_SHOWN = 3;

/** `brokers` are named only where there is more than one. */
function clientColumn(brokers: Broker[]): Column<Connection> {
  return {
    title: 'Client',
    kind: 'wide',
    cell: ({ user, clientId, remoteAddress, transport, version, broker }) => (
      <>
        <b>
          <Text of={user ?? 'No login'} />
        </b>{' '}
        {clientId && <Text of={clientId} />}
        <small>
          <Text of={remoteAddress} /> · {transport} · STOMP {version}
        </small>
        {brokers.length > 1 && (
          <small>
            On <Text of={nameOf(broker, brokers)} />
          </small>
        )}
      </>
    ),
  };
}

const nameOf = (id: string, brokers: Broker[]): string => brokers.find((broker) => broker.id === id)?.name ?? id;

const CONNECTION_COLUMNS: Column<Connection>[] = [
  {
    title: 'Subscribed to',
    kind: 'wide',
    cell: ({ destinations, destinationCount }) => (
      <>
        <Text of={destinations.slice(0, DESTINATIONS_SHOWN).join(', ')} />
        {destinationCount > DESTINATIONS_SHOWN && (
          <small>and {whole(destinationCount - DESTINATIONS_SHOWN)} more</small>
        )}
      </>
    ),
  },
  { title: 'In flight', kind: 'number', cell: ({ inFlight }) => <Figure of={inFlight} /> },
  { title: 'Transactions', kind: 'number', cell: ({ transactions }) => <Figure of={transactions} /> },
  { title: 'Unsent', kind: 'number', cell: ({ pendingBytes }) => <Figure of={pendingBytes} as={bytes} /> },
  { title: 'Connected', kind: 'number', cell: ({ connectedAt }) => <When at={connectedAt} /> },
  dangerColumn<Connection>('Close', closeConnection),
];

const USER_COLUMNS: Column<OnlineUser>[] = [
  {
    title: 'User',
    kind: 'wide',
    cell: ({ name }) => <NameLink name={name} href={hrefOf('connections', { search: name })} />,
  },
  { title: 'Connections', kind: 'number', cell: ({ connections }) => <Figure of={connections} /> },
  { title: 'Came online', kind: 'number', cell: ({ since }) => <When at={since} /> },
  dangerColumn('Close all', ({ name }) => closeUser(name)),
];

export function Connections({ params: { search, broker } }: { params: Params }): JSX.Element {
  const brokers = useBrokers().data?.items ?? [];
  const connections = usePages<Connection>('/connections', { search, broker, limit: 15 });
  const users = usePages<OnlineUser>('/users', { search, limit: 15 });
  return (
    <>
      <Heading title="Connections">
        <Search label="User, client id or address" />
      </Heading>
      {broker && (
        <ActiveFilter of={{ Broker: nameOf(broker, brokers) }} onClear={() => setParams({ broker: undefined })} />
      )}
      <PagedTable
        label="Connections"
        pages={connections}
        columns={[clientColumn(brokers), ...CONNECTION_COLUMNS]}
        keyOf={({ id }) => id}
        empty={search || broker ? 'No connection matches.' : 'No client is connected.'}
      />
      <h2>Who is online{brokers.length > 1 && ', on all brokers'}</h2>
      <PagedTable
        label="Users"
        pages={users}
        columns={USER_COLUMNS}
        keyOf={({ name }) => name}
        empty={search ? "No user's name matches." : 'No one.'}
      />
    </>
  );
}
