import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { FoundMessage } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { refresh } from '../live/poll.ts';
import type { Params } from '../live/route.ts';
import { MESSAGE_STATES, previewColumn, SENT_COLUMN, UNQUEUED_BODY_BYTES } from '../messages/columns.tsx';
import { MessageView } from '../messages/view.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { Badge, DestinationLink, Heading, Text } from '../parts/text.tsx';

export function Find({ params: { search } }: { params: Params }): JSX.Element {
  const text = search?.trim();
  return (
    <>
      <Heading title="Find a message" />
      <div class="controls">
        <Search label="Id, header value, or name:value" waitsForEnter />
        {text && (
          <button type="button" onClick={refresh}>
            Search again
          </button>
        )}
      </div>
      <p class="hint">
        Give the whole of a message id, a correlation id or any header's value, and press Enter. It looks through the
        prepared transactions, the schedules and all queues, dead letters included, but not through bodies.
      </p>
      {text && <Matches text={text} />}
    </>
  );
}

function Matches({ text }: { text: string }): JSX.Element {
  // A search may read the whole store, so it does not repeat by itself.
  const pages = usePages<FoundMessage>('/search', { text, bodyBytes: UNQUEUED_BODY_BYTES }, () => false);
  const [opened, setOpened] = useState<FoundMessage>();
  const columns: Column<FoundMessage>[] = [
    previewColumn<FoundMessage>(setOpened),
    { title: 'Where', kind: 'wide', cell: ({ destination }) => <DestinationLink name={destination} /> },
    { title: 'State', kind: 'number', cell: (found) => <State of={found} /> },
    { title: 'Id', cell: ({ id }) => <Text of={id} /> },
    SENT_COLUMN,
  ];
  return (
    <>
      <PagedTable
        label="Matches"
        pages={pages}
        columns={columns}
        keyOf={(found) => `${found.destination} ${placeOf(found)}`}
        empty="No queue, schedule or prepared transaction has such a message. It may have been consumed."
      />
      {opened && (
        <MessageView
          message={opened}
          queue={'position' in opened ? { name: opened.destination, kind: opened.kind } : undefined}
          onClose={() => setOpened(undefined)}
        />
      )}
    </>
  );
}

function placeOf(found: FoundMessage): string {
  if (found.kind === 'prepared') return `${found.id}.${found.index}`;
  return found.kind === 'scheduled' ? found.id : found.position;
}

function State({ of }: { of: FoundMessage }): JSX.Element {
  if (of.kind === 'dead-letter') return <Badge tone="bad">dead letter</Badge>;
  return <Badge tone="plain">{'state' in of ? MESSAGE_STATES[of.state] : of.kind}</Badge>;
}
