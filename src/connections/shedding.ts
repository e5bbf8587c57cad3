import { coalesce } from '../runtime/concurrency.ts';
import { StompError } from '../runtime/errors.ts';
import type { QuotaAccount, QuotaContext } from './quota-account.ts';
import type { User } from './users.ts';

const TARGET_FREE_SHARE = 0.1;
// Closing a user who holds less than this would free too little to help.
const NEGLIGIBLE_BYTES = 4096;
// Ranking reads every connection, so after a round that freed too little the next waits this long.
const RETRY_MS = 50;

export interface Sheddable {
  readonly account: Pick<QuotaAccount, 'user' | 'isVisitor'> | undefined;
  readonly heldBytes: number;
  shed(error: StompError): void;
}

interface Holder {
  connection: Sheddable;
  bytes: number;
  /** What its user holds without the connections that hold more than this one. */
  usersBytes: number;
}

/**
 * Gives what to call when memory is full. It closes connections of whoever holds most, once the present change is done.
 */
export function shedOnMemoryFull(
  { memory, clock, users }: QuotaContext,
  connections: () => Iterable<Sheddable>,
): () => void {
  let retryAt = -Infinity;
  return coalesce(queueMicrotask, () => {
    if (memory.freeBytes >= 0 || clock.uptime() < retryAt) return;
    const message = `The broker has used all of limits.memoryBytes, ${memory.limitBytes}, and this connection's user held most. Read faster, commit sooner or raise it.`;
    const holders = rankedHolders(connections());
    const shed = new Set<Sheddable>();
    const shedDownTo = (mostBytes: number, isAmong: (account: Sheddable['account']) => boolean): void => {
      const among = holders.filter(({ connection }) => !shed.has(connection) && isAmong(connection.account));
      let heldBytes = among.reduce((sum, { bytes }) => sum + bytes, 0);
      for (const { connection, bytes, usersBytes } of among) {
        const isEnough = heldBytes <= mostBytes || memory.freeBytes >= memory.limitBytes * TARGET_FREE_SHARE;
        if (isEnough || usersBytes <= NEGLIGIBLE_BYTES) return;
        connection.shed(new StompError('memory-full', message));
        shed.add(connection);
        heldBytes -= bytes;
      }
    };
    // Anonymous clients and then visitors are cut to their shares first, or many small ones would get a service closed.
    shedDownTo(
      users.mostAnonymousBytes,
      (account) => !account || (account.isVisitor && account.user.name === undefined),
    );
    shedDownTo(memory.mostVisitorsBytes - memory.caches.bytes, (account) => account?.isVisitor !== false);
    shedDownTo(0, () => true);
    if (memory.freeBytes < 0) retryAt = clock.uptime() + RETRY_MS;
  });
}

/** In the order in which to close them. Those who have not logged in count as one user. */
function rankedHolders(connections: Iterable<Sheddable>): Holder[] {
  const holders: Holder[] = [];
  for (const connection of connections) {
    const bytes = connection.heldBytes;
    if (bytes > 0) holders.push({ connection, bytes, usersBytes: 0 });
  }
  const totals = new Map<User | undefined, number>();
  for (const holder of holders.sort((one, other) => one.bytes - other.bytes)) {
    const user = holder.connection.account?.user;
    holder.usersBytes = (totals.get(user) ?? 0) + holder.bytes;
    totals.set(user, holder.usersBytes);
  }
  return holders.sort((one, other) => other.usersBytes - one.usersBytes);
}
