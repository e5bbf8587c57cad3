import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { purgeHistory } from '../actions.ts';
import { bytes } from '../format.ts';
import type { TailedMessage, TopicHistory } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { hrefOf, type Params } from '../live/route.ts';
import { MessageView, Preview, UNQUEUED_BODY_BYTES } from '../messages/view.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { Figure, Heading, Text, When } from '../parts/text.tsx';

const COLUMNS: Column<TopicHistory>[] = [
  {
    title: 'Topic',
    kind: 'wide',
    cell: ({ topic }) => (
      <a class="name" href={hrefOf('history', { name: topic })}>
        <Text of={topic} />
      </a>
    ),
  },
  { title: 'Messages', kind: 'number', cell: ({ messages }) => <Figure of={messages} /> },
  { title: 'Only in memory', kind: 'number', cell: ({ inMemory }) => <Figure of={inMemory} /> },
  { title: 'Size', kind: 'number', cell: (history) => <Figure of={history.bytes} as={bytes} /> },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (history) => (
      <button type="button" class="quiet danger" onClick={() => purgeHistory(history)}>
        Purge
      </button>
    ),
  },
];

export function History({ params: { name, search } }: { params: Params }): JSX.Element {
  return name ? <Messages topic={name} /> : <Topics search={search} />;
}

function Topics({ search }: { search: string | undefined }): JSX.Element {
  const pages = usePages<TopicHistory>('/histories', { search });
  return (
    <>
      <Heading title="History">
        <Search label="Search by topic" />
      </Heading>
      <PagedTable
        label="Histories"
        pages={pages}
        columns={COLUMNS}
        keyOf={({ topic }) => topic}
        empty={search ? 'No history matches.' : 'No topic has messages in its history.'}
      />
    </>
  );
}

function Messages({ topic }: { topic: string }): JSX.Element {
  const pages = usePages<TailedMessage>('/history', { destination: topic, bodyBytes: UNQUEUED_BODY_BYTES });
  const [opened, setOpened] = useState<TailedMessage>();
  const columns: Column<TailedMessage>[] = [
    { title: 'Message', kind: 'wide', cell: (message) => <Preview of={message} onOpen={() => setOpened(message)} /> },
    { title: 'Sent', kind: 'number', cell: ({ headers }) => <When at={Number(headers.timestamp)} /> },
    { title: 'Size', kind: 'number', cell: ({ size }) => <Figure of={size} as={bytes} /> },
  ];
  return (
    <>
      <Heading title={`History of ${topic}`} />
      <PagedTable
        label="Messages in history"
        pages={pages}
        columns={columns}
        keyOf={({ id }) => id}
        empty="Its history is empty."
      />
      {opened && <MessageView message={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}
