import type { Clock } from '../runtime/clock.ts';
import { shuttingDown } from '../runtime/errors.ts';
import type { Connection } from './connection.ts';

// A client may leave before its turn, and the last one should not be waited for.
const LOOK_EVERY_MS = 100;

/** Closes the connections of a broker that is stopping one after another, so that they do not all reconnect at once. */
export class Drain {
  private readonly releases = new Map<Connection, (() => void) | undefined>();

  constructor(
    private readonly connections: ReadonlySet<Connection>,
    private readonly clock: Clock,
  ) {}

  /** For before a handover, which ends every connection. Each is then told only at its turn, or when it next sends. */
  postponeCloses(): void {
    for (const connection of this.connections) this.releases.set(connection, connection.link.postponeClose?.());
  }

  async closeOver(drainMs: number): Promise<void> {
    const { clock, connections } = this;
    const startedAt = clock.uptime();
    const refusal = shuttingDown();
    // Services go before pages, since a backlog may be waiting for them.
    const inOrder = [...connections].sort((one, other) => Number(one.link.isBrowser) - Number(other.link.isBrowser));
    for (const [index, connection] of inOrder.entries()) {
      const dueAt = startedAt + (drainMs * index) / inOrder.length;
      while (connections.has(connection) && clock.uptime() < dueAt) {
        const waitMs = Math.min(dueAt - clock.uptime(), LOOK_EVERY_MS);
        await new Promise<void>((resolve) => clock.after(waitMs, resolve));
      }
      this.releases.get(connection)?.();
      connection.refuse(refusal);
    }
  }
}
