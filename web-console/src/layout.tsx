import type { JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { Brand } from './brand.tsx';
import { compact } from './format.ts';
import { followEarlierJobs } from './jobs.ts';
import type { Overview, WhoAmI } from './live/api.ts';
import { useObservable } from './live/observable.ts';
import { type Sample, useGet, useSamples } from './live/poll.ts';
import { hrefOf, type Params, route } from './live/route.ts';
import { signOut } from './login.tsx';
import { Brokers } from './pages/brokers.tsx';
import { Connections } from './pages/connections.tsx';
import { DeadLetters } from './pages/dead-letters.tsx';
import { DestinationPage } from './pages/destination.tsx';
import { Destinations } from './pages/destinations.tsx';
import { Find } from './pages/find.tsx';
import { History } from './pages/history.tsx';
import { NotServing, STATES } from './pages/not-serving.tsx';
import { OverviewPage } from './pages/overview.tsx';
import { Prepared } from './pages/prepared.tsx';
import { Scheduled } from './pages/scheduled.tsx';
import { Subscriptions } from './pages/subscriptions.tsx';
import { Confirmation } from './parts/confirm.tsx';
import { Notices } from './parts/notices.tsx';
import { Badge, brokerClockAheadMs, Problem, Text } from './parts/text.tsx';
import { ThemePicker } from './theme.tsx';

interface Section {
  page: string;
  title: string;
  View(props: { params: Params; broker: Overview; samples: Sample<Overview>[] }): JSX.Element;
  count?: keyof NonNullable<Overview['totals']>;
}

const SECTIONS: Section[] = [
  { page: '', title: 'Overview', View: OverviewPage },
  { page: 'destinations', title: 'Destinations', View: Destinations },
  { page: 'dead-letters', title: 'Dead letters', View: DeadLetters, count: 'deadLetters' },
  { page: 'scheduled', title: 'Scheduled', View: Scheduled, count: 'scheduled' },
  { page: 'find', title: 'Find a message', View: Find },
  { page: 'history', title: 'History', View: History },
  { page: 'subscriptions', title: 'Subscriptions', View: Subscriptions, count: 'durableSubscriptions' },
  { page: 'prepared', title: 'Prepared', View: Prepared, count: 'prepared' },
  { page: 'connections', title: 'Connections', View: Connections, count: 'connections' },
  { page: 'brokers', title: 'Brokers', View: Brokers },
];

/** The navigation around every page. It samples the overview, so that the charts fill while another page is open. */
export function Layout({ caller }: { caller: WhoAmI }): JSX.Element {
  const { page, params } = useObservable(route);
  const overview = useGet<Overview>('/overview');
  const { data: broker, error } = overview;
  const samples = useSamples(overview);
  useEffect(() => broker && brokerClockAheadMs.set(broker.now - Date.now()), [broker]);
  useEffect(() => void followEarlierJobs(), []);

  const section = SECTIONS.find((one) => one.page === (page === 'destination' ? 'destinations' : page));
  const View = page === 'destination' ? DestinationPage : (section?.View ?? OverviewPage);
  const state = error ? ({ label: 'Unreachable', tone: 'bad' } as const) : broker && STATES[broker.state];

  return (
    <div class="layout">
      <button type="button" class="skip" onClick={() => document.querySelector('h1')?.focus()}>
        Skip to the page
      </button>
      <header class="masthead">
        <Brand />
        {state && <Badge tone={state.tone}>{state.label}</Badge>}
      </header>
      <nav class="sections" aria-label="Sections">
        {SECTIONS.map((one) => {
          const count = one.count && broker?.totals?.[one.count];
          return (
            <a key={one.page} href={hrefOf(one.page)} aria-current={one === section ? 'page' : undefined}>
              {one.title} {count ? <span class={`count ${one.count}`}>{compact(count)}</span> : null}
            </a>
          );
        })}
      </nav>
      <main class={error && 'stale'}>
        {error && (
          <div class="outage">
            <Problem text={`${error.message} What you see may be old. Trying again…`} />
          </div>
        )}
        {broker?.state === 'serving' && <View key={params.name} params={params} broker={broker} samples={samples} />}
        {broker && broker.state !== 'serving' && <NotServing broker={broker} />}
      </main>
      <footer class="account">
        {/* The demo runs only on a broker with no auth. */}
        {!caller.auth && <a href="../demo/">Demo</a>}
        <ThemePicker />
        {caller.auth && (
          <button type="button" onClick={signOut}>
            Sign out <Text of={caller.user} />
          </button>
        )}
      </footer>
      <Confirmation />
      <Notices />
    </div>
  );
}
