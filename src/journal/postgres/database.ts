import type { Socket } from 'node:net';
import pg from 'pg';
import { causeOf, hasCode, needsOperator, SqlState } from './errors.ts';
import { type Server, serversOf } from './url.ts';

const IS_WRITABLE = `SELECT WHERE NOT pg_is_in_recovery() AND current_setting('default_transaction_read_only') = 'off'`;

/** The database that a URL names. If the URL has several hosts, it is on whichever of them takes writes. */
export class Database {
  private latest: string | undefined;

  /** Throws an OperatorError if the URL is wrong. */
  constructor(private readonly url: string) {
    serversOf(url);
  }

  /** Gives up on a host that is silent for `silenceLimitMs`, and on all of them when `signal` aborts. */
  async connect(silenceLimitMs: number, signal: AbortSignal): Promise<pg.Client> {
    const servers = serversOf(this.url);
    if (servers.length === 1) return logIn(servers[0] as Server, silenceLimitMs, signal);

    // The host that worked last goes first, so that a dead one is not waited for at every connection.
    servers.sort((one, other) => Number(other.name === this.latest) - Number(one.name === this.latest));
    const failures: string[] = [];
    for (const server of servers) {
      try {
        const client = await logIn(server, silenceLimitMs, signal, refuseReadOnly);
        this.latest = server.name;
        return client;
      } catch (error) {
        if (signal.aborted || needsOperator(error)) throw error;
        failures.push(`${server.name}: ${causeOf(error)}`);
      }
    }
    throw new Error(`no host takes writes (${failures.join('; ')})`);
  }
}

/** pg's `end` says goodbye and then waits for the other side, which on a dead link is for ever. */
export function hangUp(client: pg.Client): void {
  // Each call of `end` adds a listener, and Node warns of a leak at the eleventh.
  if (client.connection.stream.destroyed) return;
  void client.end();
  client.connection.stream.destroy();
}

type Check = (client: pg.Client) => Promise<void>;

async function refuseReadOnly(client: pg.Client): Promise<void> {
  if ((await client.query(IS_WRITABLE)).rowCount === 0) throw new Error('it is read-only');
}

async function logIn(
  { attempts }: Server,
  silenceLimitMs: number,
  signal: AbortSignal,
  check?: Check,
): Promise<pg.Client> {
  const [first, second] = attempts as [pg.ClientConfig, pg.ClientConfig?];
  try {
    return await attempt(first, silenceLimitMs, signal, check);
  } catch (error) {
    if (!second || !mayConcernTls(error)) throw error;
    return attempt(second, silenceLimitMs, signal, check).catch((later: unknown) => {
      throw causeOf(later).includes('does not support SSL') ? error : later;
    });
  }
}

/** pg_hba.conf refuses the wrong kind of connection with 28000. Node, pg and PgBouncer say so only in words. */
function mayConcernTls(error: unknown): boolean {
  return hasCode(error, SqlState.invalidAuthorization) || /SSL|TLS|certificate/.test(causeOf(error));
}

async function attempt(
  config: pg.ClientConfig,
  silenceLimitMs: number,
  signal: AbortSignal,
  check?: Check,
): Promise<pg.Client> {
  signal.throwIfAborted();
  const client = new pg.Client(config);
  const socket = client.connection.stream as Socket;
  let fail!: (reason: unknown) => void;
  const onAbort = (): void => fail(signal.reason);
  const onSilence = (): void => fail(new Error(`no answer in ${Math.round(silenceLimitMs)} ms`));
  try {
    await new Promise((resolve, reject) => {
      fail = reject;
      signal.addEventListener('abort', onAbort);
      socket.setTimeout(silenceLimitMs, onSilence);
      client.on('error', reject);
      client
        .connect()
        .then(() => check?.(client))
        .then(resolve, reject);
    });
    return client;
  } catch (error) {
    hangUp(client);
    throw error;
  } finally {
    signal.removeEventListener('abort', onAbort);
    socket.setTimeout(0, onSilence);
  }
}
