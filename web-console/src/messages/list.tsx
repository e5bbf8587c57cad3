import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Choice, isNarrowed, move, purge, replay, retryNow, subjectOf } from '../actions.ts';
import { bytes } from '../format.ts';
import type { Destination, Message } from '../live/api.ts';
import { usePages, useStill } from '../live/pages.ts';
import { refresh } from '../live/poll.ts';
import { setParams } from '../live/route.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { Subject } from '../parts/confirm.tsx';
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

const DELIVERY_COLUMN: Column<Message> = {
  title: 'Delivery',
  kind: 'number',
  cell: ({ headers }) => <Text of={headers.JMSXDeliveryCount} />,
};

const NEXT_TRY_COLUMN: Column<Message> = {
  title: 'Next try',
  kind: 'number',
  cell: ({ dueAt }) => <When at={dueAt ?? 0} />,
};

const DEAD_LETTER_COLUMNS: Column<Message>[] = [
  { title: 'Origin', cell: ({ headers }) => <Text of={headers['original-destination']} /> },
  { title: 'Cause', kind: 'wide', cell: ({ headers }) => <Text of={headers.dlqDeliveryFailureCause} /> },
];

const NO_GROUP = { origin: undefined, subscription: undefined, cause: undefined, search: undefined };

export function MessageList({
  queue,
  filter,
}: {
  queue: Destination;
  filter: Omit<Choice, 'destination'>;
}): JSX.Element {
  const isDead = queue.kind === 'dead-letter';
  const { selector, ...group } = filter;
  const pages = useStill(usePages<Message>('/messages', { destination: queue.name, ...filter, limit: 15 }), versionOf);
  const [opened, setOpened] = useState<Message>();
  // The buttons go by what the box shows, whether or not Enter has been pressed.
  const [typed, setTyped] = useState(selector ?? '');
  const chosen = { ...group, selector: typed.trim() || undefined };
  const which = isNarrowed(chosen) ? 'matching' : 'all';
  const mayAct = Boolean(pages.data?.items.length) || chosen.selector !== selector;
  const onChosen = (action: (choice: Choice) => unknown) => (): unknown => {
    if (chosen.selector !== selector) setParams({ selector: chosen.selector });
    return action({ destination: queue.name, ...chosen });
  };

  const columns: Column<Message>[] = [
    { title: 'Message', kind: 'wide', cell: (message) => <Preview of={message} onOpen={() => setOpened(message)} /> },
    ...(isDead ? DEAD_LETTER_COLUMNS : [DELIVERY_COLUMN]),
    { title: 'State', kind: 'number', cell: ({ state }) => MESSAGE_STATES[state] },
    ...(pages.data?.items.some(({ dueAt }) => dueAt) ? [NEXT_TRY_COLUMN] : []),
    { title: 'Size', kind: 'number', cell: ({ size }) => bytes(size) },
    { title: 'Sent', kind: 'number', cell: ({ headers }) => <When at={Number(headers.timestamp)} /> },
  ];

  return (
    <>
      <h2>Messages {pages.isOld && <Badge tone="warn">Out of date: the queue has changed</Badge>}</h2>
      <div class="controls">
        <Search label="Selector, such as region = 'eu'" param="selector" waitsForEnter onTyped={setTyped} />
        <button type="button" onClick={refresh}>
          Refresh
        </button>
        {mayAct && isDead && <ActionButton act={onChosen(replay)}>Replay {which}</ActionButton>}
        {mayAct && queue.delayed > 0 && <ActionButton act={onChosen(retryNow)}>Retry {which} now</ActionButton>}
        {mayAct && <ActionButton act={onChosen(move)}>Move {which}</ActionButton>}
        {mayAct && which === 'matching' && (
          <ActionButton class="danger" act={onChosen(purge)}>
            Delete matching
          </ActionButton>
        )}
      </div>
      {isNarrowed(group) && (
        <div class="callout plain group">
          <Subject of={subjectOf(group)} />
          <button type="button" class="quiet" onClick={() => setParams(NO_GROUP)}>
            Show all
          </button>
        </div>
      )}
      <PagedTable
        label="Messages"
        pages={pages}
        columns={columns}
        keyOf={({ position }) => position}
        empty={isNarrowed(filter) ? 'No message matches.' : 'It is empty.'}
      />
      {opened && <MessageView message={opened} queue={queue} onClose={() => setOpened(undefined)} />}
    </>
  );
}
