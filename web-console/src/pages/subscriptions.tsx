import type { JSX } from 'preact';
import { deleteDestination } from '../actions.ts';
import type { DurableSubscription } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { hrefOf, type Params } from '../live/route.ts';
import { Search } from '../parts/search.tsx';
import { type Column, dangerColumn, PagedTable } from '../parts/table.tsx';
import { Heading, NameLink, Text } from '../parts/text.tsx';
import { DEPTH_COLUMNS, Status } from './destinations.tsx';

const COLUMNS: Column<DurableSubscription>[] = [
  {
    title: 'Name',
    kind: 'wide',
    cell: (subscription) => (
      <>
        <NameLink name={subscription.subscriptionName} href={hrefOf('destination', { name: subscription.name })} />{' '}
        <Status of={subscription} />
        <small>
          <Text of={subscription.topic + (subscription.selector ? ` where ${subscription.selector}` : '')} />
        </small>
      </>
    ),
  },
  { title: 'User', cell: ({ user }) => <Text of={user} /> },
  { title: 'Client id', cell: ({ clientId }) => <Text of={clientId} /> },
  ...DEPTH_COLUMNS,
  dangerColumn('Delete', deleteDestination),
];

export function Subscriptions({ params: { search } }: { params: Params }): JSX.Element {
  const pages = usePages<DurableSubscription>('/subscriptions', { search });
  return (
    <>
      <Heading title="Durable subscriptions">
        <Search label="Name, client id, user or topic" />
      </Heading>
      <PagedTable
        label="Durable subscriptions"
        pages={pages}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        empty={search ? 'No subscription matches.' : 'There are no durable subscriptions.'}
      />
    </>
  );
}
