import type { IncomingMessage } from 'node:http';
import type { Settings } from '../config/settings.ts';
import { quote } from '../runtime/errors.ts';
import { strangerRefusal } from '../transports/guards.ts';
import { isLoopbackUrl } from '../transports/loopback.ts';

/** Why a request may not reach the HTTP port, and the cure; or nothing if it may. */
export function httpRefusal(request: IncomingMessage, settings: Settings): string | undefined {
  return settings.auth ? crossSiteRefusal(request) : (strangerRefusal(request) ?? foreignRefusal(request));
}

/** Links, images and frames send no Origin. They may lead to our pages, but not make a visitor call the API. */
export function isEmbeddedElsewhere({ headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  return headers.origin === undefined && (site === 'cross-site' || site === 'same-site');
}

// A site can point its own name at 127.0.0.1, and is then of one origin with us. Only Host gives that away.
function foreignRefusal({ headers: { host, origin } }: IncomingMessage): string | undefined {
  if (host !== undefined && !isLoopbackUrl(`http://${host}`)) {
    return `With no auth, the HTTP port does not answer to the name ${quote(host)}. Use localhost, or add an auth section to the config.`;
  }
  if (origin === undefined || isLoopbackUrl(origin)) return undefined;
  return `With no auth, pages from ${quote(origin)} may not use the HTTP port. Serve the page from http://localhost.`;
}

// A browser adds the Basic credentials that it remembers to any site's requests.
function crossSiteRefusal({ headers }: IncomingMessage): string | undefined {
  const { origin, host } = headers;
  if (origin === undefined || headers['sec-fetch-site'] === 'same-origin') return undefined;
  if (origin === `http://${host}` || origin === `https://${host}`) return undefined;
  return `Pages from ${quote(origin)} may not use the HTTP port. Call it from a server, or have the proxy pass on the Host header.`;
}
