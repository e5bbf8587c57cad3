import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { type ApiError, get, type Query, queryText } from './api.ts';
import { Store, useStore } from './store.ts';

export const POLL_MS = 2000;
/** A slow question is asked less often, so that a console left open costs the broker little. */
const REST_PER_MS_WORKED = 5;
const LONGEST_REST_MS = 60_000;

const refreshes = new Store(0);

/** `data` is the last good answer, and stays while there is an `error`. */
export interface Polled<Data> {
  data?: Data;
  error?: ApiError;
}

/** Has all that is on show asked again at once. */
export function refresh(): void {
  refreshes.set(refreshes.value + 1);
}

/** Loads anew when `key` changes, and again every so often while the tab is visible and `again` allows. */
export function usePoll<Data>(
  key: string,
  load: (signal: AbortSignal) => Promise<Data>,
  again: (data: Data) => boolean = () => true,
): Polled<Data> {
  const [polled, setPolled] = useState<Polled<Data> & { key?: string }>({});
  const round = useStore(refreshes);

  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    let timer: ReturnType<typeof setTimeout> | undefined;

    async function ask(): Promise<void> {
      if (document.hidden) return document.addEventListener('visibilitychange', ask, { once: true, signal });
      const began = performance.now();
      const outcome: Polled<Data> = await load(signal).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      setPolled((last) => ({ key, data: last.key === key ? last.data : undefined, ...outcome }));
      if (outcome.data && !again(outcome.data)) return;
      const rest = outcome.error ? 0 : Math.min((performance.now() - began) * REST_PER_MS_WORKED, LONGEST_REST_MS);
      timer = setTimeout(ask, Math.max(POLL_MS, rest));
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
  data: Data;
}

const HISTORY_MS = 600_000;

/** The answers of the last ten minutes, for charts. */
export function useHistory<Data>(data: Data | undefined): Sample<Data>[] {
  const samples = useRef<Sample<Data>[]>([]);
  return useMemo(() => {
    const at = Date.now();
    if (data) samples.current = [...samples.current.filter((sample) => sample.at > at - HISTORY_MS), { at, data }];
    return samples.current;
  }, [data]);
}
