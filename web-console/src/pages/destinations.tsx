import type { JSX } from 'preact';
import { diagnose } from '../diagnosis.ts';
import { duration, rate } from '../format.ts';
import type { Destination, DestinationKind } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { type Params, setParams } from '../live/route.ts';
import { PublishButton } from '../messages/publish.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, PagedTable } from '../parts/table.tsx';
import { Badge, DestinationLink, Figure, Heading } from '../parts/text.tsx';

const KINDS: Record<DestinationKind, string> = {
  queue: 'Queues',
  topic: 'Topics',
  'dead-letter': 'Dead-letter queues',
  subscription: 'Durable subscriptions',
  inbox: 'Inboxes',
  temporary: 'Temporary',
};

export function Status({ of }: { of: Destination }): JSX.Element | undefined {
  const diagnosis = diagnose(of);
  return diagnosis && <Badge tone={diagnosis.tone}>{diagnosis.label}</Badge>;
}

export const DEPTH_COLUMNS: Column<Destination>[] = [
  { title: 'Ready', kind: 'number', cell: ({ ready }) => <Figure of={ready} /> },
  { title: 'In flight', kind: 'number', cell: ({ inFlight }) => <Figure of={inFlight} /> },
  { title: 'Retrying', kind: 'number', cell: ({ delayed }) => <Figure of={delayed} /> },
  { title: 'Oldest', kind: 'number', cell: ({ oldestAgeMs }) => <Figure of={oldestAgeMs} as={duration} /> },
  { title: 'Consumers', kind: 'number', cell: ({ consumers }) => <Figure of={consumers} /> },
];

export const DESTINATION_COLUMNS: Column<Destination>[] = [
  {
    title: 'Name',
    kind: 'wide',
    cell: (destination) => (
      <>
        <DestinationLink name={destination.name} /> <Status of={destination} />
      </>
    ),
  },
  ...DEPTH_COLUMNS,
  { title: 'In', kind: 'number', cell: ({ enqueueRate }) => <Figure of={enqueueRate} as={rate} /> },
  { title: 'Out', kind: 'number', cell: ({ dequeueRate }) => <Figure of={dequeueRate} as={rate} /> },
];

export function Destinations({ params: { search, kind, sort } }: { params: Params }): JSX.Element {
  const pages = usePages<Destination>('/destinations', { search, kind, sort });
  return (
    <>
      <Heading title="Destinations">
        <PublishButton destination="" />
      </Heading>
      <div class="controls">
        <Search label="Search by name" />
        <ParamPicker label="Kind" param="kind" value={kind} options={{ '': 'All kinds', ...KINDS }} />
        <ParamPicker label="Order" param="sort" value={sort} options={{ '': 'By name', depth: 'Deepest first' }} />
      </div>
      <PagedTable
        label="Destinations"
        pages={pages}
        columns={DESTINATION_COLUMNS}
        keyOf={({ name }) => name}
        empty={search || kind ? 'No destination matches.' : 'None yet. They appear when a client uses them.'}
      />
    </>
  );
}

interface PickerProps {
  label: string;
  param: string;
  value: string | undefined;
  options: Record<string, string>;
}

function ParamPicker({ label, param, value = '', options }: PickerProps): JSX.Element {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ currentTarget }) => setParams({ [param]: currentTarget.value || undefined })}
    >
      {Object.entries(options).map(([option, words]) => (
        <option key={option} value={option}>
          {words}
        </option>
      ))}
    </select>
  );
}
