import { URL_ADVICE, URL_PATTERN } from '#socket';
import type { Authorities } from './browser-socket.ts';
import { checkOptions, FUNCTION, type Rules, TEXT, wholeNumber } from './checks.ts';
import { ClientError } from './errors.ts';
import type { AroundJob, AroundSend } from './hooks.ts';

export type Status = 'connected' | 'reconnecting' | 'closed';

/** Times are in milliseconds. */
export interface ConnectOptions {
  /** A JWT, or a function that gets one. The function is called for each connection, and to renew the token in time. */
  token?: string | (() => string | Promise<string>);
  login?: string;
  passcode?: string;
  /** With the user's name, it tells whose durable subscriptions these are. */
  clientId?: string;
  /** In Node, the certificates in PEM that `tls://` and `wss://` trust, in place of the usual authorities. */
  ca?: Authorities;
  /** How long `connect` tries for the first connection. Later ones are tried for ever. Default 30,000. */
  connectTimeout?: number;
  /** How long a send waits for its receipt, across reconnects. Keep it under `dedupWindow`. Default 300,000. */
  sendTimeout?: number;
  /** The most that unconfirmed sends may add up to. Default 128 MiB. */
  maxPendingBytes?: number;
  /** A broker that is silent for two of these is given up on. 0 is none. Default 10,000. */
  heartbeat?: number;
  /** The longest wait between tries. Default 3,000. */
  maxReconnectDelay?: number;
  /** `reconnecting` comes after every lost connection and failed try, with the reason. */
  onStatus?: (status: Status, reason?: ClientError) => void;
  /** Takes the errors that have no promise to reject. Default `console.error`. */
  onError?: (error: ClientError) => void;
  /** Wraps each send, as for tracing. It may change the headers, and must call `next` before it awaits anything. */
  aroundSend?: AroundSend;
  /** Wraps each job's handler, which `next` runs. */
  aroundJob?: AroundJob;
}

const isPem = (value: unknown): boolean => TEXT.fits(value) || value instanceof Uint8Array;

const RULES: Rules<ConnectOptions> = {
  token: { wanted: 'a string or a function', fits: (value) => TEXT.fits(value) || FUNCTION.fits(value) },
  login: TEXT,
  passcode: TEXT,
  clientId: TEXT,
  ca: { wanted: 'PEM text or bytes, or a list of them', fits: (value) => [value].flat().every(isPem) },
  connectTimeout: wholeNumber(1),
  sendTimeout: wholeNumber(1),
  maxPendingBytes: wholeNumber(1),
  heartbeat: wholeNumber(0),
  maxReconnectDelay: wholeNumber(1),
  onStatus: FUNCTION,
  onError: FUNCTION,
  aroundSend: FUNCTION,
  aroundJob: FUNCTION,
};

type Defaulted = Exclude<
  keyof ConnectOptions,
  'token' | 'login' | 'passcode' | 'clientId' | 'ca' | 'aroundSend' | 'aroundJob'
>;
export type Settings = ConnectOptions & Required<Pick<ConnectOptions, Defaulted>> & { urls: URL[] };

export function settingsOf(urls: string | readonly string[], options: ConnectOptions): Settings {
  checkOptions('connect', options, RULES);
  const { onStatus, onError = console.error } = options;
  return {
    ...options,
    urls: checkUrls(typeof urls === 'string' ? [urls] : urls),
    connectTimeout: options.connectTimeout ?? 30_000,
    sendTimeout: options.sendTimeout ?? 300_000,
    maxPendingBytes: options.maxPendingBytes ?? 128 * 1024 * 1024,
    heartbeat: options.heartbeat ?? 10_000,
    maxReconnectDelay: options.maxReconnectDelay ?? 3000,
    // Called from outside the client's own steps, so that a callback which throws or closes cannot leave one half done.
    onStatus: (status, reason) => queueMicrotask(() => onStatus?.(status, reason)),
    onError: (error) => queueMicrotask(() => onError(error)),
  };
}

function checkUrls(urls: readonly string[]): URL[] {
  if (Array.isArray(urls) && urls.length > 0 && urls.every((url) => URL_PATTERN.test(url) && URL.canParse(url))) {
    return urls.map((url) => new URL(url));
  }
  throw new ClientError('bad-option', URL_ADVICE);
}
