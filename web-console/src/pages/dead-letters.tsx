import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { CauseTally, groupKey } from '../../../src/admin/causes.ts';
import { type MessageFilter, move, purge, replay } from '../actions.ts';
import { depthOf } from '../diagnosis.ts';
import { counted, whole } from '../format.ts';
import { type DeadLetterGroup, type Destination, get, type Page } from '../live/api.ts';
import { usePoll } from '../live/poll.ts';
import { hrefOf, type Params, setParams } from '../live/route.ts';
import { ActionButton } from '../parts/action-button.tsx';
import { Search } from '../parts/search.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { DestinationLink, Heading, Pending, Text, When } from '../parts/text.tsx';

const QUEUES_AT_ONCE = 5;
const MAX_ROWS = 50;

/** A dead-letter queue, with the groups in it that match the search. */
interface CountedQueue {
  queue: Destination;
  /** Absent if the queue's own name matches, since all that it holds then counts. */
  search: string | undefined;
  tally: CauseTally;
}

export function DeadLetters({ params }: { params: Params }): JSX.Element {
  const search = params.search?.trim() || undefined;
  const wanted = Number(params.queues) || QUEUES_AT_ONCE;
  const earlier = useRef(new Map<string, CountedQueue>());

  /** A queue is read again only once it has changed. One more is found than is shown, to tell if there are more. */
  async function load(signal: AbortSignal, showSoFar: (found: CountedQueue[]) => void): Promise<CountedQueue[]> {
    const found: CountedQueue[] = [];
    const known = new Map<string, CountedQueue>();
    for await (const queue of filledQueues(signal)) {
      const version = JSON.stringify([search, queue.name, queue.enqueued, queue.dequeued, queue.bytes]);
      const onPage = (soFar: CountedQueue): void => showSoFar(soFar.tally.total > 0 ? [...found, soFar] : [...found]);
      const one = earlier.current.get(version) ?? (await countIn(queue, search, signal, onPage));
      known.set(version, one);
      if (one.tally.total > 0 && found.push(one) > wanted) break;
    }
    earlier.current = known;
    return found;
  }

  const polled = usePoll(`${wanted} ${search}`, load);
  const queues = polled.data;
  return (
    <>
      <Heading title="Dead letters">
        <Search label="Search by queue, origin or cause" />
      </Heading>
      <Pending of={polled} />
      {polled.isPartial && <p class="callout plain loading">Still counting. These are the dead letters so far.</p>}
      {queues?.length === 0 && !polled.isPartial && (
        <p class="empty">{search ? 'No dead letter matches.' : 'No dead letters.'}</p>
      )}
      {queues?.slice(0, wanted).map((one) => (
        <Groups key={one.queue.name} {...one} />
      ))}
      {queues && queues.length > wanted && (
        <div class="controls">
          <button type="button" onClick={() => setParams({ queues: String(wanted + QUEUES_AT_ONCE) })}>
            Show more queues
          </button>
        </div>
      )}
    </>
  );
}

function Groups({ queue, search, tally }: CountedQueue): JSX.Element {
  const destination = queue.name;
  const all = { destination, search };
  const causes = tally.largestFirst();
  const origins = byOrigin(causes);
  const figures: Column<DeadLetterGroup>[] = [
    { title: 'Count', kind: 'number', cell: ({ count }) => whole(count) + (tally.isExact ? '' : '+') },
    { title: 'First sent', kind: 'number', cell: ({ oldest }) => <When at={oldest} /> },
    { title: 'Last sent', kind: 'number', cell: ({ newest }) => <When at={newest} /> },
  ];
  const originColumns = [
    ORIGIN,
    ...figures,
    actionsOn(({ origin, subscription }) => ({ ...all, origin: subscription ? undefined : origin, subscription })),
  ];
  const causeColumns = [
    ORIGIN,
    CAUSE,
    ...figures,
    actionsOn(({ origin, subscription, cause }) => ({ ...all, origin, subscription, cause })),
  ];
  return (
    <section class="stack" aria-label={destination}>
      <header class="heading">
        <h2>
          <DestinationLink name={destination} />{' '}
          <span class="count">{search ? `${whole(tally.total)} of ${whole(depthOf(queue))}` : whole(tally.total)}</span>
        </h2>
        <ActionButton act={() => replay(all)}>Replay {search ? 'matching' : 'all'}</ActionButton>
      </header>
      <Largest label="Causes" columns={causeColumns} groups={causes} />
      {origins.length < causes.length && (
        <>
          <h3>All of one origin</h3>
          <Largest label="Origins" columns={originColumns} groups={origins} />
        </>
      )}
    </section>
  );
}

function Largest({
  label,
  columns,
  groups,
}: {
  label: string;
  columns: Column<DeadLetterGroup>[];
  groups: DeadLetterGroup[];
}): JSX.Element {
  const left = groups.length - MAX_ROWS;
  return (
    <>
      <Table label={label} columns={columns} rows={groups.slice(0, MAX_ROWS)} keyOf={groupKey} empty="None left." />
      {left > 0 && <p class="hint">Not shown: {counted(left, 'smaller group')}. Search to find one.</p>}
    </>
  );
}

const ORIGIN: Column<DeadLetterGroup> = {
  title: 'Origin',
  kind: 'wide',
  cell: ({ origin, subscription }) => (
    <>
      {origin || subscription ? <DestinationLink name={origin || subscription} /> : <Text of="" />}
      {origin && subscription && (
        <small>
          for <DestinationLink name={subscription} />
        </small>
      )}
    </>
  ),
};

const CAUSE: Column<DeadLetterGroup> = { title: 'Cause', kind: 'wide', cell: ({ cause }) => <Text of={cause} /> };

function actionsOn(filterOf: (group: DeadLetterGroup) => MessageFilter): Column<DeadLetterGroup> {
  function cell(group: DeadLetterGroup): JSX.Element {
    const filter = filterOf(group);
    const { destination: name, ...conditions } = filter;
    return (
      <>
        <a class="button quiet" href={hrefOf('destination', { name, ...conditions })}>
          Read
        </a>
        <ActionButton class="quiet" act={() => replay(filter)}>
          Replay
        </ActionButton>
        <ActionButton class="quiet" act={() => move(filter)}>
          Move
        </ActionButton>
        <ActionButton class="quiet danger" act={() => purge(filter)}>
          Delete
        </ActionButton>
      </>
    );
  }
  return { title: 'Actions', kind: 'actions', cell };
}

/** A durable subscription is one origin, however many topics it takes. */
function byOrigin(causes: DeadLetterGroup[]): DeadLetterGroup[] {
  const tally = new CauseTally();
  for (const group of causes) tally.add({ ...group, origin: group.subscription ? '' : group.origin, shape: '' });
  return tally.largestFirst();
}

/** Goes through the whole queue. */
async function countIn(
  queue: Destination,
  wanted: string | undefined,
  signal: AbortSignal,
  onPage: (soFar: CountedQueue) => void,
): Promise<CountedQueue> {
  const search = wanted && !queue.name.toLowerCase().includes(wanted.toLowerCase()) ? wanted : undefined;
  const tally = new CauseTally();
  for await (const groups of pagesOf<DeadLetterGroup>('/dead-letters', { destination: queue.name, search }, signal)) {
    for (const group of groups) tally.add(group);
    onPage({ queue, search, tally });
  }
  return { queue, search, tally };
}

/** The dead-letter queues that hold any, the deepest first. */
async function* filledQueues(signal: AbortSignal): AsyncGenerator<Destination> {
  for await (const queues of pagesOf<Destination>('/destinations', { kind: 'dead-letter', sort: 'depth' }, signal)) {
    yield* queues.filter(depthOf);
    if (!queues.every(depthOf)) return;
  }
}

async function* pagesOf<Item>(path: string, query: Params, signal: AbortSignal): AsyncGenerator<Item[]> {
  for (let after: string | null | undefined; after !== null; ) {
    const page: Page<Item> = await get(path, { ...query, limit: 500, after }, signal);
    yield page.items;
    after = page.next;
  }
}
