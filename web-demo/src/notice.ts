import type { Message } from 'hoofbeat/client';
import { OFFERS } from './broker.ts';

export interface Notice {
  id: string;
  kind: 'offer' | 'personal';
  text: string;
  sentAt: number;
  /** It was sent while the page was offline. */
  isCaughtUp: boolean;
}

export const KIND_NAMES = { offer: 'Offer', personal: 'Just for you' };
const LONGEST_TEXT = 600;

/** Anyone may send to the topic, so the body is shown as the text that it is, whatever it holds. */
export function noticeOf(message: Message, backOnlineAt: number): Notice {
  const { body } = message;
  const sentAt = Number(message.headers.timestamp);
  return {
    id: message.id,
    kind: message.destination === OFFERS ? 'offer' : 'personal',
    text: body.length > LONGEST_TEXT ? `${body.slice(0, LONGEST_TEXT)}…` : body || '(an empty message)',
    sentAt,
    isCaughtUp: sentAt < backOnlineAt,
  };
}
