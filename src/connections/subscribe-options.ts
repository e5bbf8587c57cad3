import type { Limits } from '../config/settings.ts';
import type { Headers } from '../frames/frame.ts';
import { badHeader, flagHeader, numberHeader } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import type { RetryOverrides } from '../policy/retry-overrides.ts';
import { readRetryOverrides } from '../policy/retry-overrides.ts';
import type { Selection } from '../selectors/selector.ts';
import { EVERYTHING, readSelection } from '../selectors/selector.ts';

const ACK_MODES = ['auto', 'client', 'client-individual'] as const;
const DEFAULT_PREFETCH = 1000;
const BYTES_PER = { subscription: 700, idCharacter: 6 };

/** What a SUBSCRIBE asks for. */
export interface SubscribeOptions {
  readonly ack: (typeof ACK_MODES)[number];
  readonly prefetch: number;
  /** Replaces its queues' `ackTimeout`. 0 is none. */
  readonly ackTimeout: number | undefined;
  /** Whether it is told of each delivery that meets the `ackTimeout`. */
  readonly wantsTimeoutNotices: boolean;
  readonly selection: Selection;
  /** The retry settings that the client set for itself. */
  readonly retryOverrides: RetryOverrides | undefined;
  readonly isExclusive: boolean;
  readonly isNoLocal: boolean;
  readonly isBrowser: boolean;
}

export const PLAIN_OPTIONS: SubscribeOptions = {
  ack: 'auto',
  prefetch: DEFAULT_PREFETCH,
  ackTimeout: undefined,
  wantsTimeoutNotices: false,
  selection: EVERYTHING,
  retryOverrides: undefined,
  isExclusive: false,
  isNoLocal: false,
  isBrowser: false,
};
const OPTION_NAMES = Object.keys(PLAIN_OPTIONS) as (keyof SubscribeOptions)[];

export function readSubscribeOptions(
  headers: Headers,
  retryOverrides: RetryOverrides | undefined,
  limits: Limits,
): SubscribeOptions {
  // STOMP 1.2, "SUBSCRIBE ack Header": it is auto unless it is given.
  const asked = headers.get('ack') ?? 'auto';
  const ack = ACK_MODES.find((mode) => mode === asked);
  if (!ack) throw badHeader('ack', asked, 'auto, client or client-individual');
  const isBrowser = flagHeader(headers, 'browser') ?? false;
  const prefetch = numberHeader(headers, 'activemq.prefetchSize') ?? numberHeader(headers, 'prefetch-count');
  const options: SubscribeOptions = {
    ack: isBrowser ? 'auto' : ack,
    prefetch: prefetch || DEFAULT_PREFETCH,
    ackTimeout: numberHeader(headers, 'ack-timeout'),
    wantsTimeoutNotices: flagHeader(headers, 'timeout-notices') ?? false,
    selection: readSelection(headers.get('selector'), limits.maxSelectorBytes),
    retryOverrides: readRetryOverrides(retryOverrides, headers),
    isExclusive: flagHeader(headers, 'activemq.exclusive') ?? false,
    isNoLocal: flagHeader(headers, 'activemq.noLocal') ?? false,
    isBrowser,
  };
  // Most pages ask for nothing special, and can share one object.
  return OPTION_NAMES.every((name) => options[name] === PLAIN_OPTIONS[name]) ? PLAIN_OPTIONS : options;
}

/** About the memory that a subscription takes, with its place in the index of names. */
export function subscriptionBytes(id: string, addresses: readonly Address[], selection: Selection): number {
  const own = BYTES_PER.subscription + BYTES_PER.idCharacter * id.length + selection.memoryBytes;
  return addresses.reduce((sum, { memoryBytes }) => sum + memoryBytes, own);
}
