import type { Limits } from '../../config/settings.ts';
import { badHeader, flagHeader, type Headers, numberHeader } from '../../frames/frame.ts';
import { type Declared, declare } from '../../policy/declared.ts';
import { EVERYTHING, readSelection, type Selection } from '../../selectors/selection.ts';

const ACK_MODES = ['auto', 'client', 'client-individual'] as const;
const DEFAULT_PREFETCH = 1000;

/** What a SUBSCRIBE asks for. */
export interface Terms {
  readonly ack: (typeof ACK_MODES)[number];
  readonly prefetch: number;
  readonly selection: Selection;
  readonly declared: Declared | undefined;
  readonly isExclusive: boolean;
  readonly isNoLocal: boolean;
  readonly isBrowser: boolean;
}

export const PLAIN_TERMS: Terms = {
  ack: 'auto',
  prefetch: DEFAULT_PREFETCH,
  selection: EVERYTHING,
  declared: undefined,
  isExclusive: false,
  isNoLocal: false,
  isBrowser: false,
};

export function readTerms(headers: Headers, declared: Declared | undefined, limits: Limits): Terms {
  const asked = headers.get('ack') ?? 'auto';
  const ack = ACK_MODES.find((mode) => mode === asked);
  if (!ack) throw badHeader('ack', asked, 'auto, client or client-individual');
  const isBrowser = flagHeader(headers, 'browser') ?? false;
  const prefetch = numberHeader(headers, 'activemq.prefetchSize') ?? numberHeader(headers, 'prefetch-count');
  return {
    ack: isBrowser ? 'auto' : ack,
    prefetch: prefetch || DEFAULT_PREFETCH,
    selection: readSelection(headers.get('selector'), limits.maxSelectorBytes),
    declared: declare(declared, headers),
    isExclusive: flagHeader(headers, 'activemq.exclusive') ?? false,
    isNoLocal: flagHeader(headers, 'activemq.noLocal') ?? false,
    isBrowser,
  };
}
