import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { purgeHistory } from '../actions.ts';
import { bytes } from '../format.ts';
import type { TailedMessage, TopicHistory } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { hrefOf, type Params } from '../live/route.ts';
import { previewColumn, SENT_COLUMN, SIZE_COLUMN, UNQUEUED_BODY_BYTES } from '../messages/columns.tsx';
import { MessageView } from '../messages/view.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, dangerColumn, PagedTable } from '../parts/table.tsx';
import { Figure, Heading, NameLink } from '../parts/text.tsx';

const COLUMNS: Column<TopicHistory>[] = [
  {
    title: 'Topic',
    kind: 'wide',
    cell: ({ topic }) => <NameLink name={topic} href={hrefOf('history', { name: topic })} />,
  },
  { title: 'Messages', kind: 'number', cell: ({ messages }) => <Figure of={messages} /> },
  { title: 'Only in memory', kind: 'number', cell: ({ inMemory }) => <Figure of={inMemory} /> },
  { title: 'Size', kind: 'number', cell: (history) => <Figure of={history.bytes} as={bytes} /> },
  dangerColumn<TopicHistory>('Purge', purgeHistory),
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
  const columns: Column<TailedMessage>[] = [previewColumn(setOpened), SENT_COLUMN, SIZE_COLUMN];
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
