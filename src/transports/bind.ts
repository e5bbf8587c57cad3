import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { OperatorError } from '../runtime/errors.ts';
import type { ListenerName } from './certificates.ts';

// The kernel cuts this down to its own limit. Node's 511 would drop most of a crowd that reconnects at once.
const BACKLOG = 65_535;
const NO_IPV6 = ['EADDRNOTAVAIL', 'EAFNOSUPPORT', 'EPROTONOSUPPORT'];
const MAX_FREE_PORT_TRIES = 10;

type Bound = [Server, ...Server[]];

/** Listens on `host`, and for the default host on IPv6's loopback too, since `localhost` may mean either. */
export async function bind(name: ListenerName, host: string, port: number, create: () => Server): Promise<Bound> {
  for (let tries = 1; ; tries++) {
    try {
      const local = host === '127.0.0.1' || host === 'localhost';
      return local ? await bindLoopbacks(port, create) : [await listen(create(), host, port)];
    } catch (error) {
      const failure = error as NodeJS.ErrnoException;
      // A port that was free on IPv4 may be taken on IPv6.
      if (port === 0 && failure.code === 'EADDRINUSE' && tries < MAX_FREE_PORT_TRIES) continue;
      throw new OperatorError(`Cannot listen on port ${port} of ${host}: ${explain(name, failure)}.`);
    }
  }
}

export function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}

async function bindLoopbacks(port: number, create: () => Server): Promise<Bound> {
  const ipv4 = await listen(create(), '127.0.0.1', port);
  try {
    return [ipv4, await listen(create(), '::1', portOf(ipv4))];
  } catch (error) {
    if (NO_IPV6.includes((error as NodeJS.ErrnoException).code ?? '')) return [ipv4];
    ipv4.close();
    throw error;
  }
}

async function listen(server: Server, host: string, port: number): Promise<Server> {
  await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
  return server;
}

function explain(name: ListenerName, { code, message }: NodeJS.ErrnoException): string {
  const move = `choose another with --${name}-port or ${name}.port`;
  if (code === 'EADDRINUSE') return `it is already in use, perhaps by another broker. Stop that, or ${move}`;
  if (code === 'EACCES') return `this user may not use that port. Grant it, or ${move}`;
  return `${message}. Check that ${name === 'http' ? 'http.host' : 'host'} is an address of this machine`;
}
