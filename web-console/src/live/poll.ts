import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { type ApiError, get, type Query, queryText } from './api.ts';
import { Observable, useObservable } from './observable.ts';

const POLL_MS = 2000;
/** A slow request is repeated less often, so that a console left open costs the broker little. */
const PAUSE_PER_MS_OF_ANSWER = 5;
const LONGEST_PAUSE_MS = 60_000;

const refreshes = new Observable(0);

/** `data` is the last good answer, and stays while there is an `error`. */
export interface Polled<Data> {
  data?: Data;
  error?: ApiError;
  /** `data` is only what has come so far. */
  isPartial?: boolean;
  /** The same for all the answers between one refresh, or change of key, and the next. */
  series?: symbol;
}

/** Loads again, at once, all that is on show. */
export function refresh(): void {
  refreshes.set(refreshes.value + 1);
}

/**
 * Loads anew when `key` changes, and again every so often while the tab is visible and `again` allows. A long `load`
 * may call `showSoFar`, whose data is shown only until a whole answer has come.
 */
export function usePoll<Data>(
  key: string,
  load: (signal: AbortSignal, showSoFar: (data: Data) => void) => Promise<Data>,
  again: (data: Data) => boolean = () => true,
): Polled<Data> {
  const [polled, setPolled] = useState<Polled<Data> & { key?: string }>({});
  const round = useObservable(refreshes);

  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    const series = Symbol();
    let timer: ReturnType<typeof setTimeout> | undefined;

    function showSoFar(data: Data): void {
      if (signal.aborted) return;
      setPolled((last) => (last.key === key && last.data && !last.isPartial ? last : { key, data, isPartial: true }));
    }

    async function ask(): Promise<void> {
      if (document.hidden) return document.addEventListener('visibilitychange', ask, { once: true, signal });
      const began = performance.now();
      const outcome: Polled<Data> = await load(signal, showSoFar).then(
        (data) => ({ data, series, isPartial: false }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      setPolled((last) => ({ ...(last.key === key && last), key, error: undefined, ...outcome }));
      if (outcome.data && !again(outcome.data)) return;
      const pause = outcome.error
        ? 0
        : Math.min((performance.now() - began) * PAUSE_PER_MS_OF_ANSWER, LONGEST_PAUSE_MS);
      timer = setTimeout(ask, Math.max(POLL_MS, pause));
    }

    void ask();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, round]);

  return polled.key === key ? polled : {};
}

export function useGet<Data>(path: string, query: Query = {}): Polled<Data> {
  return usePoll(path + queryText(query), (signal) => get<Data>(path, query, signal));
}

export interface Sample<Data> {
  at: number;
  /** Undefined where nothing is known, which a chart shows as a gap. */
  data: Data | undefined;
}

const SAMPLES_KEPT_MS = 600_000;

/** The answers of the last ten minutes, for charts. */
export function useSamples<Data>({ data, error }: Polled<Data>): Sample<Data>[] {
  const samples = useRef<Sample<Data>[]>([]);

  function add(data: Data | undefined): void {
    const at = Date.now();
    samples.current = [...samples.current.filter((sample) => sample.at > at - SAMPLES_KEPT_MS), { at, data }];
  }

  useEffect(() => {
    // A hidden tab asks nothing.
    const addGap = (): void => add(undefined);
    document.addEventListener('visibilitychange', addGap);
    return () => document.removeEventListener('visibilitychange', addGap);
  }, []);

  return useMemo(() => {
    if (data || error) add(error ? undefined : data);
    return samples.current;
  }, [data, error]);
}
