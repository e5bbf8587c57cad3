import { type Client, type ClientError, connect, type Status } from 'hoofbeat/client';
import { useEffect, useState } from 'preact/hooks';

const CONNECT_TIMEOUT_MS = 24 * 3600_000;

export interface Connected {
  client?: Client;
  status?: Status;
  /** Why the client has closed for good. */
  failure?: ClientError;
}

/** Keeps a user connected for as long as there is a `url`. The client reconnects by itself. */
export function useClient(url: string | undefined, login: string): Connected {
  const [state, setState] = useState<Connected>({});

  useEffect(() => {
    if (!url) return;
    let isWanted = true;
    const update = (change: Connected): unknown => isWanted && setState((before) => ({ ...before, ...change }));
    const opening = connect(url, {
      login,
      connectTimeout: CONNECT_TIMEOUT_MS,
      onStatus: (status, reason) => update({ status, failure: status === 'closed' ? reason : undefined }),
      onError: warn,
    });
    opening.then((client) => update({ client }), warn);
    return () => {
      isWanted = false;
      setState({});
      opening.then((client) => client.close(), warn);
    };
  }, [url, login]);

  return state;
}

export function warn(error: Error): void {
  console.warn(error.message);
}
