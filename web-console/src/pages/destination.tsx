import type { JSX } from 'preact';
import { closeConnection, deleteDestination, purge, setPaused } from '../actions.ts';
import { depthOf, diagnose } from '../diagnosis.ts';
import { bytes, period, rate, whole } from '../format.ts';
import type { Consumer, DeliveryLimits, Destination, DestinationDetail } from '../live/api.ts';
import { useGet, useSamples } from '../live/poll.ts';
import { hrefOf, type Params } from '../live/route.ts';
import { MessageList } from '../messages/list.tsx';
import { PublishButton } from '../messages/publish.tsx';
import { ActionButton } from '../parts/action-button.tsx';
import { Chart, type Line } from '../parts/chart.tsx';
import { type Fact, Facts } from '../parts/facts.tsx';
import { type Column, dangerColumn, Table } from '../parts/table.tsx';
import { Figure, Heading, Pending, Text } from '../parts/text.tsx';
import { DEPTH_COLUMNS } from './destinations.tsx';

const FLOW: Line<Destination>[] = [
  { label: 'In', colour: 'cool', value: ({ enqueueRate }) => enqueueRate },
  { label: 'Out', colour: 'good', value: ({ dequeueRate }) => dequeueRate },
];

const DEPTH: Line<Destination>[] = [{ label: 'Messages', colour: 'cool', value: depthOf }];

const CONSUMER_COLUMNS: Column<Consumer>[] = [
  { title: 'User', cell: ({ user }) => <Text of={user} /> },
  { title: 'Subscription', cell: ({ subscription }) => <Text of={subscription} /> },
  { title: 'Ack', cell: ({ ack }) => ack },
  { title: 'Selector', cell: ({ selector }) => <Text of={selector} /> },
  { title: 'In flight', kind: 'number', cell: ({ inFlight }) => <Figure of={inFlight} /> },
  { title: 'Prefetch', kind: 'number', cell: ({ prefetch }) => <Figure of={prefetch} /> },
  dangerColumn('Close connection', ({ connection, user }) => closeConnection({ id: connection, user })),
];

export function DestinationPage({ params }: { params: Params }): JSX.Element {
  const { name = '', origin, subscription, cause, search } = params;
  const filter = { selector: params.selector?.trim() || undefined, origin, subscription, cause, search };
  const polled = useGet<DestinationDetail>('/destination', { destination: name });
  const samples = useSamples(polled);
  // An empty queue that no one uses is forgotten, which may be the very result of a purge or a replay.
  const forgotten = polled.error?.status === 404;
  const destination = forgotten ? undefined : polled.data;
  const diagnosis = destination && diagnose(destination);
  const isQueue = destination?.kind !== 'topic';
  return (
    <>
      <Heading title={name}>
        {destination?.kind !== 'subscription' && <PublishButton destination={name} />}
        {destination && isQueue && <QueueButtons queue={destination} />}
      </Heading>
      {forgotten ? <p class="empty">It holds no messages, and no client is using it.</p> : <Pending of={polled} />}
      {diagnosis && (
        <p class={`callout ${diagnosis.tone}`}>
          <b>{diagnosis.label}.</b> {diagnosis.why}
        </p>
      )}
      {destination && (
        <>
          {isQueue && <Facts kind="tiles" of={tilesOf(destination)} />}
          {destination.limits && <Facts kind="small-print" of={limitsOf(destination.limits, destination.inFlight)} />}
          {destination.kind !== 'dead-letter' && (
            <div class="pair">
              <Chart title="Flow" samples={samples} lines={FLOW} format={rate} />
              {isQueue && <Chart title="Depth" samples={samples} lines={DEPTH} format={whole} />}
            </div>
          )}
          {isQueue && <MessageList queue={destination} filter={filter} />}
          {(destination.kind === 'queue' || destination.kind === 'topic') && (
            <p>
              Messages that are not yet due are under <a href={hrefOf('scheduled', { search: name })}>its schedules</a>.
            </p>
          )}
          <h2>Consumers</h2>
          <Table
            label="Consumers"
            columns={CONSUMER_COLUMNS}
            rows={destination.subscribers}
            keyOf={({ connection, subscription }) => `${connection} ${subscription}`}
            empty="No one is subscribed."
          />
          <h2>Policy in force</h2>
          <Policy of={destination.policy} />
        </>
      )}
    </>
  );
}

function tilesOf(queue: Destination): Fact[] {
  const shared = DEPTH_COLUMNS.map(({ title, cell }): Fact => [title, cell(queue)]);
  return [...shared, ['Size', <Figure key="size" of={queue.bytes} as={bytes} />]];
}

function limitsOf({ rateLimit, maxInFlight }: DeliveryLimits, inFlight: number): Fact[] {
  const facts: Fact[] = [];
  if (rateLimit) {
    const { used, messages, per } = rateLimit;
    facts.push(['Rate limit', `${whole(used)} of ${whole(messages)} used in the last ${period(per)}`]);
  }
  if (maxInFlight) facts.push(['Limit in flight', `${whole(inFlight)} of ${whole(maxInFlight)}`]);
  return facts;
}

function QueueButtons({ queue }: { queue: Destination }): JSX.Element {
  const { name, paused } = queue;
  const remove = async (): Promise<unknown> =>
    (await deleteDestination(queue)) && location.assign(hrefOf('destinations'));
  return (
    <>
      <ActionButton act={() => setPaused(name, !paused)}>{paused ? 'Resume' : 'Pause'}</ActionButton>
      <ActionButton class="danger" act={() => purge({ destination: name })}>
        Purge
      </ActionButton>
      <ActionButton class="danger" act={remove}>
        Delete
      </ActionButton>
    </>
  );
}

/** Uses the config file's own keys, so that it is plain what to write there. */
function Policy({ of }: { of: DestinationDetail['policy'] }): JSX.Element {
  const entries = Object.entries(of);
  const sections = entries.filter(([, value]) => typeof value === 'object');
  const plain = Object.fromEntries(entries.filter(([, value]) => typeof value !== 'object'));
  return (
    <div class="card policy">
      {[...sections, ['other', plain] as const].map(([section, settings]) => (
        <section key={section} aria-label={section}>
          <h3>{section}</h3>
          <Facts of={Object.entries(settings).map(([key, value]) => [key, String(value)])} />
        </section>
      ))}
    </div>
  );
}
