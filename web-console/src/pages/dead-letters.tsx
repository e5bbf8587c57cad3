import type { JSX } from 'preact';
import { depthOf, purge, replay } from '../actions.ts';
import { whole } from '../format.ts';
import { type DeadLetterGroup, type Destination, get, type Page } from '../live/api.ts';
import { usePages } from '../live/pages.ts';
import { usePoll } from '../live/poll.ts';
import { hrefOf, type Params } from '../live/route.ts';
import { Search } from '../parts/search.tsx';
import { type Column, Pager, Table } from '../parts/table.tsx';
import { DestinationLink, Heading, Pending, Text, When } from '../parts/text.tsx';

/** A cause that holds an order's number makes a group of each message. */
const MAX_GROUPS = 100;
const COUNTING_MS = 2000;

export function DeadLetters({ params: { search } }: { params: Params }): JSX.Element {
  const pages = usePages<Destination>('/destinations', { kind: 'dead-letter', sort: 'depth', search, limit: 5 });
  const queues = pages.data?.items.filter(depthOf);
  // The deepest come first, so after an empty queue there is nothing more to see.
  const forward = queues?.length === pages.data?.items.length ? pages.forward : undefined;
  return (
    <>
      <Heading title="Dead letters">
        <Search label="Search by queue" />
      </Heading>
      <Pending of={pages} />
      {queues?.length === 0 && <p class="empty">No dead letters{search || pages.back ? ' here' : ''}.</p>}
      {queues?.map((queue) => (
        <Groups key={queue.name} queue={queue} />
      ))}
      <Pager label="dead-letter queues" pages={{ ...pages, forward }} />
    </>
  );
}

function Groups({ queue }: { queue: Destination }): JSX.Element {
  const destination = queue.name;
  const tally = usePoll(destination, (signal) => groupsIn(destination, signal));
  const { groups, complete = false } = tally.data ?? {};
  return (
    <section class="stack" aria-label={destination}>
      <header class="heading">
        <h2>
          <DestinationLink name={destination} /> <span class="count">{whole(depthOf(queue))}</span>
        </h2>
        <button type="button" onClick={() => replay({ destination }, queue.ready + queue.delayed)}>
          Replay all
        </button>
      </header>
      <Pending of={tally} />
      {groups && (
        <Table
          label="Causes"
          columns={columnsFor(destination, complete)}
          rows={groups}
          keyOf={keyOf}
          empty="None left."
        />
      )}
      {groups && !complete && (
        <p class="hint">These are from the front of the queue. Replay and Delete reach the whole of a group.</p>
      )}
    </section>
  );
}

function columnsFor(destination: string, complete: boolean): Column<DeadLetterGroup>[] {
  function buttons({ origin, cause, count }: DeadLetterGroup): JSX.Element {
    const chosen = [{ destination, origin, cause }, complete ? count : undefined] as const;
    return (
      <>
        <a class="button quiet" href={hrefOf('destination', { name: destination, origin, cause })}>
          Read
        </a>
        <button type="button" class="quiet" onClick={() => replay(...chosen)}>
          Replay
        </button>
        <button type="button" class="quiet danger" onClick={() => purge(...chosen)}>
          Delete
        </button>
      </>
    );
  }
  return [
    {
      title: 'Origin',
      kind: 'wide',
      cell: ({ origin }) => (origin ? <DestinationLink name={origin} /> : <Text of="" />),
    },
    { title: 'Cause', kind: 'wide', cell: ({ cause }) => <Text of={cause} /> },
    { title: 'Count', kind: 'number', cell: ({ count }) => whole(count) + (complete ? '' : '+') },
    { title: 'First sent', kind: 'number', cell: ({ oldest }) => <When at={oldest} /> },
    { title: 'Last sent', kind: 'number', cell: ({ newest }) => <When at={newest} /> },
    { title: 'Actions', kind: 'actions', cell: buttons },
  ];
}

const keyOf = ({ origin, cause }: DeadLetterGroup): string => JSON.stringify([origin, cause]);

/** Adds up the queue a stretch at a time, until it ends or there is enough to show. */
async function groupsIn(
  destination: string,
  signal: AbortSignal,
): Promise<{ groups: DeadLetterGroup[]; complete: boolean }> {
  const groups = new Map<string, DeadLetterGroup>();
  const deadline = performance.now() + COUNTING_MS;
  let after: string | undefined;
  do {
    const page: Page<DeadLetterGroup> = await get('/dead-letters', { destination, after }, signal);
    for (const group of page.items) {
      const { count, oldest, newest } = groups.get(keyOf(group)) ?? { ...group, count: 0 };
      const span = { oldest: Math.min(oldest, group.oldest), newest: Math.max(newest, group.newest) };
      groups.set(keyOf(group), { ...group, ...span, count: count + group.count });
    }
    after = page.next ?? undefined;
  } while (after && groups.size <= MAX_GROUPS && performance.now() < deadline);
  const largest = [...groups.values()].sort((one, other) => other.count - one.count).slice(0, MAX_GROUPS);
  return { groups: largest, complete: !after && groups.size <= MAX_GROUPS };
}
