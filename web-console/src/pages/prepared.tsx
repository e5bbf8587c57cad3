import type { JSX } from 'preact';
import { decidePrepared } from '../actions.ts';
import { dateTime, duration } from '../format.ts';
import type { PreparedTransaction } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { DestinationLink, Figure, Heading, Text } from '../parts/text.tsx';

const COLUMNS: Column<PreparedTransaction>[] = [
  { title: 'Xid', kind: 'wide', cell: ({ xid }) => <Text of={xid} /> },
  { title: 'User', cell: ({ user }) => <Text of={user} /> },
  {
    title: 'Destinations',
    kind: 'wide',
    cell: ({ destinations }) =>
      destinations.map((name) => (
        <div key={name}>
          <DestinationLink name={name} />
        </div>
      )),
  },
  { title: 'Sends', kind: 'number', cell: ({ sends }) => <Figure of={sends} /> },
  { title: 'Settles', kind: 'number', cell: ({ acknowledgements }) => <Figure of={acknowledgements} /> },
  {
    title: 'Age',
    kind: 'number',
    cell: ({ ageMs, preparedAt }) => <time title={dateTime(preparedAt)}>{duration(ageMs)}</time>,
  },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (transaction) => (
      <>
        <ActionButton class="quiet" act={() => decidePrepared(transaction, 'commit')}>
          Commit
        </ActionButton>
        <ActionButton class="quiet danger" act={() => decidePrepared(transaction, 'rollback')}>
          Roll back
        </ActionButton>
      </>
    ),
  },
];

export function Prepared(): JSX.Element {
  const pages = usePages<PreparedTransaction>('/prepared', {});
  return (
    <>
      <Heading title="Prepared transactions" />
      <p class="hint">
        Each waits for its application to commit it or roll it back, which usually takes a moment. Decide one here only
        if that application will not come back.
      </p>
      <PagedTable
        label="Prepared transactions"
        pages={pages}
        columns={COLUMNS}
        keyOf={({ id }) => id}
        empty="No transaction is prepared."
      />
    </>
  );
}
