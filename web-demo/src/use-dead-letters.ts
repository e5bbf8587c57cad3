import { useEffect, useState } from 'preact/hooks';
import { DEAD_LETTERS, NEW_DEAD_LETTERS, ORDERS } from './broker.ts';
import { type Connected, warn } from './use-client.ts';

export const DEAD_LETTERS_IN_CONSOLE = `../console/#/destination?${new URLSearchParams({ name: DEAD_LETTERS, origin: ORDERS })}`;

/** The cause of each dead letter, by its order's id. */
type Causes = Map<string | undefined, string | undefined>;

/** The demo's dead letters, which it looks at and leaves where they are. It looks again when `replayedAt` changes. */
export function useDeadLetters({ client, status }: Connected, replayedAt: number): Causes {
  const [causes, setCauses] = useState<Causes>(new Map());
  const [changes, setChanges] = useState(0);

  useEffect(() => {
    const changed = (): void => setChanges((count) => count + 1);
    client?.listen(NEW_DEAD_LETTERS, changed, { onGap: changed }).then(changed, warn);
    // There is no advisory for a deletion, so look when the user comes back from the console.
    addEventListener('focus', changed);
    return () => removeEventListener('focus', changed);
  }, [client]);

  useEffect(() => {
    if (status !== 'connected') return;
    const outdated = new AbortController();
    browse(outdated.signal).then(setCauses, (error) => outdated.signal.aborted || warn(error));
    return () => outdated.abort();
  }, [status, changes, replayedAt]);

  return causes;
}

async function browse(signal: AbortSignal): Promise<Causes> {
  const causes: Causes = new Map();
  let after: string | null = null;
  do {
    const query = new URLSearchParams({ destination: DEAD_LETTERS, origin: ORDERS, bodyBytes: '0' });
    if (after) query.set('after', after);
    const page = await (await fetch(`../api/messages?${query}`, { signal })).json();
    for (const { headers } of page.items) causes.set(headers.orderId, headers.dlqDeliveryFailureCause);
    after = page.next;
  } while (after);
  return causes;
}
