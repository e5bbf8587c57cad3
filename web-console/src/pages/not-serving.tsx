import type { JSX } from 'preact';
import type { Overview } from '../live/api.ts';
import { Heading, type Tone } from '../parts/text.tsx';
import { BrokerFacts } from './overview.tsx';

export const STATES: Record<Overview['state'], { label: string; tone: Tone; meaning?: string }> = {
  serving: { label: 'Serving', tone: 'good' },
  starting: { label: 'Starting', tone: 'warn', meaning: 'It is opening its store. Clients can connect after that.' },
  standby: {
    label: 'Standing by',
    tone: 'plain',
    meaning:
      'It does not hold the store, and has no link to a broker that does. It serves as soon as it has either. If this lasts, see its log.',
  },
  recovering: { label: 'Recovering', tone: 'bad', meaning: 'It lost its store and is opening it again. See its log.' },
  stopping: { label: 'Stopping', tone: 'warn', meaning: 'It is finishing its writes and closing its connections.' },
  stopped: { label: 'Stopped', tone: 'bad', meaning: 'It has closed its store.' },
};

/** Stands in for every page until the broker serves. */
export function NotServing({ broker }: { broker: Overview }): JSX.Element {
  const { label, tone, meaning } = STATES[broker.state];
  return (
    <>
      <Heading title={label} />
      <p class={`callout ${tone}`}>{meaning}</p>
      <BrokerFacts broker={broker} />
    </>
  );
}
