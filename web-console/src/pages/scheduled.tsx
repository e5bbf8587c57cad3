import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { cancelScheduled } from '../actions.ts';
import { counted, period } from '../format.ts';
import type { ScheduledMessage } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import type { Params } from '../live/route.ts';
import { previewColumn, UNQUEUED_BODY_BYTES } from '../messages/columns.tsx';
import { MessageView } from '../messages/view.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, dangerColumn, PagedTable } from '../parts/table.tsx';
import { DestinationLink, Heading, Text, When } from '../parts/text.tsx';

export function Scheduled({ params: { search } }: { params: Params }): JSX.Element {
  const pages = usePages<ScheduledMessage>('/scheduled', { search, bodyBytes: UNQUEUED_BODY_BYTES });
  const [opened, setOpened] = useState<ScheduledMessage>();
  const columns: Column<ScheduledMessage>[] = [
    previewColumn<ScheduledMessage>(setOpened),
    { title: 'To', kind: 'wide', cell: (message) => <DestinationLink name={message.destination} /> },
    {
      title: 'Key',
      cell: ({ key, visitor }) => (
        <>
          <Text of={key} />
          {visitor && (
            <small>
              of <Text of={visitor} />
            </small>
          )}
        </>
      ),
    },
    { title: 'Due', kind: 'number', cell: ({ dueAt }) => <When at={dueAt} /> },
    { title: 'Repeats', kind: 'number', cell: ({ headers }) => <Repeats of={headers} /> },
    dangerColumn('Delete', cancelScheduled),
  ];
  return (
    <>
      <Heading title="Scheduled messages">
        <Search label="Search by destination or key" />
      </Heading>
      <PagedTable
        label="Scheduled messages"
        pages={pages}
        columns={columns}
        keyOf={({ id }) => id}
        empty={search ? 'Nothing is scheduled for such a destination or key.' : 'Nothing is scheduled.'}
      />
      {opened && <MessageView message={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}

function Repeats({ of: headers }: { of: ScheduledMessage['headers'] }): JSX.Element {
  const { AMQ_SCHEDULED_CRON: cron, AMQ_SCHEDULED_PERIOD: periodMs, AMQ_SCHEDULED_REPEAT: left } = headers;
  const again = left && `${counted(Number(left), 'more time')}, every ${period(Number(periodMs))}`;
  if (!cron) return <>{again ?? 'no'}</>;
  return (
    <>
      <code>
        <Text of={cron} />
      </code>
      <small>
        <Text of={[headers['schedule-timezone'], again].filter(Boolean).join(' · ') || 'cron'} />
      </small>
    </>
  );
}
