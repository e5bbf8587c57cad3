import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { cancelScheduled } from '../actions.ts';
import type { ScheduledMessage } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import type { Params } from '../live/route.ts';
import { MessageView, Preview } from '../messages/view.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { DestinationLink, Heading, When } from '../parts/text.tsx';

const BODY_BYTES = 8192;

export function Scheduled({ params: { destination } }: { params: Params }): JSX.Element {
  const pages = usePages<ScheduledMessage>('/scheduled', { destination, bodyBytes: BODY_BYTES });
  const [opened, setOpened] = useState<ScheduledMessage>();
  const columns: Column<ScheduledMessage>[] = [
    { title: 'Message', kind: 'wide', cell: (message) => <Preview of={message} onOpen={() => setOpened(message)} /> },
    { title: 'To', kind: 'wide', cell: (message) => <DestinationLink name={message.destination} /> },
    { title: 'Due', kind: 'number', cell: ({ dueAt }) => <When at={dueAt} /> },
    { title: 'Repeats', kind: 'number', cell: ({ repeats }) => (repeats ? 'yes' : 'no') },
    {
      title: 'Actions',
      kind: 'actions',
      cell: (message) => (
        <button type="button" class="quiet danger" onClick={() => cancelScheduled(message)}>
          Delete
        </button>
      ),
    },
  ];
  return (
    <>
      <Heading title="Scheduled messages">
        <Search label="Full destination name" param="destination" waitsForEnter />
      </Heading>
      <PagedTable
        label="Scheduled messages"
        pages={pages}
        columns={columns}
        keyOf={({ id }) => id}
        empty="Nothing is scheduled."
      />
      {opened && <MessageView message={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}
