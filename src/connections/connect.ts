import type { Credentials } from '../access/access.ts';
import type { Headers, Version } from '../frames/frame.ts';
import { badHeader, detachedText, VERSIONS } from '../frames/frame.ts';
import { writeFrame } from '../frames/headers.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import { readRetryOverrides } from '../policy/retry-overrides.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { VERSION } from '../runtime/version.ts';
import type { Link } from './link.ts';

const LEAST_INTERVAL_MS = 100;
// Some clients pick their dialect by the word ActiveMQ, and Android's usual one cannot read a space or a colon here.
const SERVER = `hoofbeat/${VERSION}(ActiveMQ-compatible)`;

/** What a CONNECT asks for. An interval of 0 is none. */
export interface ConnectRequest {
  readonly credentials: Credentials;
  readonly clientId: string | undefined;
  readonly retryOverrides: RetryOverrides | undefined;
  readonly takesRefusalsInReceipts: boolean;
  readonly sendEveryMs: number;
  readonly expectEveryMs: number;
}

// STOMP 1.2, "CONNECT or STOMP Frame": a server must treat the two alike.
export function isConnect(command: string): boolean {
  return command === 'CONNECT' || command === 'STOMP';
}

// STOMP 1.2, "Protocol Negotiation": the highest version in common is used, and a client that names none speaks 1.0.
export function agreeVersion(offer = '1.0'): Version {
  const offered = offer.split(',').map((version) => version.trim());
  const version = VERSIONS.findLast((known) => offered.includes(known));
  if (version) return version;
  throw new StompError('unsupported-version', `STOMP ${quote(offer)} is not spoken here. Offer ${VERSIONS.join()}.`);
}

export function readConnect(
  headers: Headers,
  version: Version,
  link: Pick<Link, 'query' | 'remoteAddress'>,
): ConnectRequest {
  // The decoder trims header values in 1.0, but it decoded this frame before the version was agreed.
  if (version === '1.0') for (const [name, value] of headers) headers.set(name, value.trim());
  const [expectEveryMs, sendEveryMs] = readHeartBeat(headers);
  const retryOverrides = readRetryOverrides(readRetryOverrides(undefined, new URLSearchParams(link.query)), headers);
  const refusals = headers.get('refusals');
  if (refusals !== undefined && refusals !== 'receipt') throw badHeader('refusals', refusals, 'receipt, or left out');
  return {
    credentials: {
      login: headers.get('login'),
      passcode: headers.get('passcode'),
      authorization: headers.get('Authorization') ?? headers.get('authorization'),
      remoteAddress: link.remoteAddress,
    },
    clientId: detachedText(headers.get('client-id') ?? '') || undefined,
    retryOverrides,
    takesRefusalsInReceipts: refusals !== undefined,
    sendEveryMs,
    expectEveryMs,
  };
}

export function connectedFrame(request: ConnectRequest, version: Version, session: string): string {
  const heartBeat = `${request.sendEveryMs},${request.expectEveryMs}`;
  const refusals = request.takesRefusalsInReceipts ? 'receipt' : undefined;
  return writeFrame('CONNECTED', { version, session, 'heart-beat': heartBeat, server: SERVER, refusals }, version);
}

// STOMP 1.2, "Heart-beating": a missing header means 0,0.
function readHeartBeat(headers: Headers): [clientSends: number, clientExpects: number] {
  const text = headers.get('heart-beat') ?? '0,0';
  const [, sends, expects] = /^(\d{1,15})\s*,\s*(\d{1,15})$/.exec(text.trim()) ?? [];
  if (!sends || !expects) throw badHeader('heart-beat', text, 'two numbers of milliseconds, such as 10000,10000');
  const agreed = (ms: number): number => ms && Math.max(ms, LEAST_INTERVAL_MS);
  return [agreed(Number(sends)), agreed(Number(expects))];
}
