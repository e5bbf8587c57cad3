import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { isNarrowed, type MessageFilter, move, purge, replay, retryNow, subjectOf } from '../actions.ts';
import type { Destination, Message } from '../live/api.ts';
import { usePages, useSteadyRows } from '../live/pages.ts';
import { refresh } from '../live/poll.ts';
import { setParams } from '../live/route.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { ActiveFilter } from '../parts/facts.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { Badge, Text, When } from '../parts/text.tsx';
import { MESSAGE_STATES, previewColumn, SENT_COLUMN, SIZE_COLUMN } from './columns.tsx';
import { MessageView } from './view.tsx';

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
  filter: Omit<MessageFilter, 'destination'>;
}): JSX.Element {
  const isDead = queue.kind === 'dead-letter';
  const { selector, ...group } = filter;
  const pages = useSteadyRows(
    usePages<Message>('/messages', { destination: queue.name, ...filter, limit: 15 }),
    versionOf,
  );
  const [opened, setOpened] = useState<Message>();
  // The buttons go by what the box shows, whether or not Enter has been pressed.
  const [typed, setTyped] = useState(selector ?? '');
  const chosen = { ...group, selector: typed.trim() || undefined };
  const which = isNarrowed(chosen) ? 'matching' : 'all';
  const mayAct = Boolean(pages.data?.items.length) || chosen.selector !== selector;
  const onChosen = (action: (filter: MessageFilter) => unknown) => (): unknown => {
    if (chosen.selector !== selector) setParams({ selector: chosen.selector });
    return action({ destination: queue.name, ...chosen });
  };

  const columns: Column<Message>[] = [
    previewColumn<Message>(setOpened),
    ...(isDead ? DEAD_LETTER_COLUMNS : [DELIVERY_COLUMN]),
    { title: 'State', kind: 'number', cell: ({ state }) => MESSAGE_STATES[state] },
    ...(pages.data?.items.some(({ dueAt }) => dueAt) ? [NEXT_TRY_COLUMN] : []),
    SIZE_COLUMN,
    SENT_COLUMN,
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
      {isNarrowed(group) && <ActiveFilter of={subjectOf(group)} onClear={() => setParams(NO_GROUP)} />}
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
