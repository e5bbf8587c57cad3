import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Choice, purge, replay } from '../actions.ts';
import { bytes } from '../format.ts';
import type { Destination, Message } from '../live/api.ts';
import { usePages, useStill } from '../live/pages.ts';
import { refresh } from '../live/poll.ts';
import { setParams } from '../live/route.ts';
import { Facts } from '../parts/facts.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { Badge, Text, When } from '../parts/text.tsx';
import { MessageView, Preview } from './view.tsx';

export const MESSAGE_STATES: Record<Message['state'], string> = {
  ready: 'ready',
  'in-flight': 'in flight',
  delayed: 'retrying',
};

const versionOf = ({ position, state, headers }: Message): string =>
  `${position} ${state} ${headers.JMSXDeliveryCount}`;

export function MessageList({
  queue,
  filter,
}: {
  queue: Destination;
  filter: Omit<Choice, 'destination'>;
}): JSX.Element {
  const choice = { destination: queue.name, ...filter };
  const isDead = queue.kind === 'dead-letter';
  const isFiltered = Object.values(filter).some((value) => value !== undefined);
  const pages = useStill(usePages<Message>('/messages', { ...choice, limit: 15 }), versionOf);
  const [opened, setOpened] = useState<Message>();
  const hasRows = Boolean(pages.data?.items.length);

  const columns: Column<Message>[] = [
    { title: 'Message', kind: 'wide', cell: (message) => <Preview of={message} onOpen={() => setOpened(message)} /> },
    isDead
      ? { title: 'Origin', cell: ({ headers }) => <Text of={headers['original-destination']} /> }
      : { title: 'Delivery', kind: 'number', cell: ({ headers }) => <Text of={headers.JMSXDeliveryCount} /> },
    { title: 'State', kind: 'number', cell: ({ state }) => MESSAGE_STATES[state] },
    { title: 'Size', kind: 'number', cell: ({ size }) => bytes(size) },
    { title: 'Sent', kind: 'number', cell: ({ headers }) => <When at={Number(headers.timestamp)} /> },
  ];

  return (
    <>
      <h2>Messages {pages.isOld && <Badge tone="warn">Out of date: the queue has changed</Badge>}</h2>
      <div class="controls">
        <Search label="Selector, such as region = 'eu'" param="selector" waitsForEnter />
        <button type="button" onClick={refresh}>
          Refresh
        </button>
        {isDead && hasRows && (
          <button type="button" onClick={() => replay(choice, isFiltered ? undefined : queue.ready + queue.delayed)}>
            {isFiltered ? 'Replay matching' : 'Replay all'}
          </button>
        )}
        {isFiltered && hasRows && (
          <button type="button" class="danger" onClick={() => purge(choice)}>
            Delete matching
          </button>
        )}
      </div>
      {(filter.origin ?? filter.cause) !== undefined && (
        <div class="callout plain group">
          <Facts
            of={[
              ['Origin', <Text key="origin" of={filter.origin} />],
              ['Cause', <Text key="cause" of={filter.cause} />],
            ]}
          />
          <button type="button" class="quiet" onClick={() => setParams({ origin: undefined, cause: undefined })}>
            Show all
          </button>
        </div>
      )}
      <PagedTable
        label="Messages"
        pages={pages}
        columns={columns}
        keyOf={({ position }) => position}
        empty={isFiltered ? 'No message matches.' : 'It is empty.'}
      />
      {opened && <MessageView message={opened} queue={queue} onClose={() => setOpened(undefined)} />}
    </>
  );
}
