import type { JSX } from 'preact';
import { depthOf } from '../diagnosis.ts';
import { bytes, duration, rate, whole } from '../format.ts';
import type { DestinationPage, Overview } from '../live/api.ts';
import { type Sample, useGet } from '../live/poll.ts';
import { hrefOf } from '../live/route.ts';
import { Chart, type Line } from '../parts/chart.tsx';
import { type Fact, Facts } from '../parts/facts.tsx';
import { Table } from '../parts/table.tsx';
import { Figure, Heading, Pending, Problem } from '../parts/text.tsx';
import { DESTINATION_COLUMNS } from './destinations.tsx';

/** Counters start again after a restart or a failover, which leaves a gap. */
function perSecond(counter: keyof NonNullable<Overview['counters']>): Line<Overview>['value'] {
  return ({ counters, now }, before) => {
    if (!counters || !before?.counters || now <= before.now) return null;
    const grown = counters[counter] - before.counters[counter];
    return grown < 0 ? null : (grown * 1000) / (now - before.now);
  };
}

const FLOW: Line<Overview>[] = [
  { label: 'Published', colour: 'cool', value: perSecond('published') },
  { label: 'Delivered', colour: 'good', value: perSecond('delivered') },
  { label: 'Retried', colour: 'warn', value: perSecond('redelivered') },
];

const BACKLOG: Line<Overview>[] = [
  { label: 'Ready', colour: 'cool', value: ({ totals }) => totals?.ready ?? null },
  { label: 'In flight', colour: 'good', value: ({ totals }) => totals?.inFlight ?? null },
  { label: 'Dead', colour: 'bad', value: ({ totals }) => totals?.deadLetters ?? null },
];

export function OverviewPage({ broker, samples }: { broker: Overview; samples: Sample<Overview>[] }): JSX.Element {
  const { totals, counters, disk } = broker;
  const deepest = useGet<DestinationPage>('/destinations', { sort: 'depth', limit: 8 });
  const diskIsFull = disk && disk.freeBytes !== null && disk.freeBytes < disk.minFreeBytes;
  const dead = totals?.deadLetters ?? null;
  const tiles: Fact[] = [
    ['Ready', <Figure of={totals?.ready ?? null} />],
    ['In flight', <Figure of={totals?.inFlight ?? null} />],
    ['Retrying', <Figure of={totals?.delayed ?? null} />],
    ['Dead letters', dead ? <a href={hrefOf('dead-letters')}>{whole(dead)}</a> : <Figure of={dead} />],
    ['Dropped', <Figure of={counters?.dropped ?? null} />],
    ['Connections', <Figure of={totals?.connections ?? null} />],
  ];
  return (
    <>
      <Heading title="Overview" />
      {diskIsFull && (
        <Problem text="The disk is nearly full, so sends that need storing are refused. Free some space." />
      )}
      <Facts kind="tiles" of={tiles} />
      <div class="pair">
        <Chart title="Flow" samples={samples} lines={FLOW} format={rate} />
        <Chart title="Backlog" samples={samples} lines={BACKLOG} format={whole} />
      </div>
      <h2>Where messages wait</h2>
      <Pending of={deepest} />
      {deepest.data && (
        <Table
          label="Deepest destinations"
          columns={DESTINATION_COLUMNS}
          rows={deepest.data.items.filter(depthOf)}
          keyOf={({ name }) => name}
          empty="Nothing is waiting. Every queue is empty."
        />
      )}
      <BrokerFacts broker={broker} />
    </>
  );
}

export function BrokerFacts({ broker: { version, uptimeMs, store, memory, disk } }: { broker: Overview }): JSX.Element {
  const free = typeof disk?.freeBytes === 'number' ? `, ${bytes(disk.freeBytes)} free` : '';
  return (
    <Facts
      kind="small-print"
      of={[
        ['Version', version],
        ['Up for', duration(uptimeMs)],
        ['Memory', `${bytes(memory.usedBytes)} of ${bytes(memory.limitBytes)}`],
        ['Process', bytes(memory.residentBytes)],
        [store === 'postgres' ? 'PostgreSQL' : 'Data folder', disk ? bytes(disk.usedBytes) + free : 'not open'],
      ]}
    />
  );
}
