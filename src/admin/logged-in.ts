import type { Connection } from '../connections/connection.ts';
import type { Connections } from '../connections/connections.ts';
import type { Login } from '../connections/login.ts';
import type { SessionPort } from '../connections/session-port.ts';
import { forEachYielding } from './yielding.ts';

/** A connection that has logged in, and has not ended. */
export type LoggedInConnection<Kind extends SessionPort> = Connection<Kind> & { login: Login; session: Kind };

/** Those of this process alone. */
export function forEachLoggedIn<Kind extends SessionPort>(
  { all, context }: Connections<Kind>,
  visit: (connection: LoggedInConnection<Kind>) => void,
): Promise<void> {
  return forEachYielding(all, context.clock, (connection) => {
    if (connection.isOpen && connection.login) visit(connection as LoggedInConnection<Kind>);
  });
}

export async function countLoggedIn<Kind extends SessionPort>(connections: Connections<Kind>): Promise<number> {
  let count = 0;
  await forEachLoggedIn(connections, () => count++);
  return count;
}
