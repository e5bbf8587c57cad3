import { unescape as unescapePercents } from 'node:querystring';
import { URL_PATTERN } from '../client/node-socket.ts';

export type Side = 'from' | 'to';

/** A broker, and how to log in to it. */
export interface Endpoint {
  /** It has no credentials, but its query may hold a secret, so only `host` is ever shown. */
  url: URL;
  login?: string | undefined;
  passcode?: string | undefined;
  /** CONNECT's `host`. */
  vhost: string;
  ca?: string | undefined;
}

/** Undefined if `text` is no URL of a broker. */
export function parseEndpoint(text: string): Endpoint | undefined {
  if (!URL_PATTERN.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  // This leaves a lone % as it is, where decodeURIComponent would throw.
  const [login, passcode] = [url.username, url.password].map((part) => unescapePercents(part) || undefined);
  url.username = '';
  url.password = '';
  url.hash = '';
  return { url, login, passcode, vhost: '/' };
}

/** What a broker is called in remarks, in the names of durable subscriptions and in `bridge-path`. */
export function addressOf({ url }: Endpoint): string {
  return url.host.toLowerCase().replace(/^localhost(?=:|$)/, '127.0.0.1');
}
