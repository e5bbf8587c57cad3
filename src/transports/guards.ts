import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import type { Settings } from '../config/settings.ts';
import { OperatorError, quote } from '../runtime/errors.ts';
import { isLoopback } from '../runtime/loopback.ts';
import { forwardedRequests } from './forwarded-requests.ts';

const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip'];

/** With no `auth` every client has every right, so only this machine may be able to connect. */
export function checkExposure({ auth, host, ws, tcp, http }: Settings): void {
  if (auth) return;
  const hosts = [ws.port !== false && host, tcp.port !== false && host, http.port !== false && http.host];
  for (const exposed of hosts) {
    if (exposed === false || isLoopback(exposed)) continue;
    throw new OperatorError(
      `With no auth, listening on ${quote(exposed)} would give every right to anyone who can reach it. Add an auth section to the config (see docs/security.md), or listen on 127.0.0.1.`,
    );
  }
}

/** Why a WebSocket may not open, and the cure; or nothing if it may. */
export function webSocketRefusal(request: IncomingMessage, { auth, allowedOrigins }: Settings): string | undefined {
  const nonLocal = auth ? undefined : nonLocalRefusal(request);
  if (nonLocal) return nonLocal;
  // RFC 6455, 4.2.2: the server may refuse a connection by its Origin.
  const { origin } = request.headers;
  if (origin === undefined || allowedOrigins?.includes(origin)) return undefined;
  if (auth ? !allowedOrigins : isLoopbackUrl(origin)) return undefined;
  return origin === 'null' || origin.startsWith('file:')
    ? 'A page opened from disk may not connect, because any web site can pose as one. Serve the page from http://localhost.'
    : `Pages from ${quote(origin)} may not connect. Add that origin to allowedOrigins.`;
}

/** With no `auth`, a request must come straight from this machine. Gives the refusal for one that does not. */
export function nonLocalRefusal({ headers, socket }: IncomingMessage): string | undefined {
  if (PROXY_HEADERS.some((name) => name in headers)) {
    return 'With no auth, the broker refuses requests that came through a proxy. Add an auth section to the config.';
  }
  if (isLoopback(socket.remoteAddress)) return undefined;
  return 'With no auth, the broker refuses clients that are not on loopback. Add an auth section to the config.';
}

/** The client's address. Behind a proxy on loopback it is the last of X-Forwarded-For, since a client can forge the rest. */
export function clientAddress(request: IncomingMessage): string {
  const forwarded = forwardedRequests.get(request);
  if (forwarded) return forwarded.address;
  const {
    headers,
    socket: { remoteAddress = '' },
  } = request;
  const hops = headers['x-forwarded-for'];
  const last = typeof hops === 'string' ? hops.slice(hops.lastIndexOf(',') + 1).trim() : '';
  return isIP(last) && isLoopback(remoteAddress) ? last : remoteAddress;
}

export function isLoopbackUrl(url: string): boolean {
  const hostname = URL.parse(url)?.hostname;
  if (hostname === undefined) return false;
  // Browsers keep these names on this machine, whatever DNS says (RFC 6761).
  return hostname.endsWith('.localhost') || isLoopback(hostname.replace(/^\[|\]$/g, ''));
}
