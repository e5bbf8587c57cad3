import type { Client, Job, Message } from 'hoofbeat/client';
import { addressOf, CUSTOMERS, INBOX, OFFERS, RECEIVED, type User, VISITORS } from './broker.ts';

export interface Notice {
  id: string;
  kind: 'offer' | 'personal';
  title: string;
  text: string;
  sentAt: number;
  /** It was sent before the page connected. */
  isCaughtUp: boolean;
}

/** As many as each topic's history keeps. */
export const MOST_OF_A_KIND = 100;

/** All that a customer's page does with the broker. The page stores nothing, so a reload has nothing to lose. */
export async function receiveNotices(
  client: Client,
  user: User,
  show: (message: Message) => void,
  onGap: () => void,
): Promise<void> {
  const fromHistory = { retroactive: true, onGap };
  await client.listen(OFFERS, show, fromHistory);
  await client.listen(RECEIVED, show, fromHistory);

  // An inbox keeps a message for any length of time, and gives it to one tab. That tab passes it on to all of the
  // user's tabs, in the same transaction as its ACK, so closing the tab at any moment neither loses nor repeats it.
  const passOn = (job: Job): void => job.send(addressOf(user, RECEIVED), job.bytes, { sentAt: job.headers.timestamp });
  await client.work(INBOX, passOn, { prefetch: 20 });

  // To subscribe is all that it takes to be counted in a topic's presence.
  await client.listen(VISITORS, () => {}, { onGap() {} });
}

export function noticeOf(message: Message, user: User, connectedAt: number): Notice {
  const isOffer = message.destination === OFFERS;
  const { sentAt: passedOn, timestamp } = message.headers;
  const sentAt = Number(!isOffer && /^\d{1,15}$/.test(passedOn ?? '') ? passedOn : timestamp);
  return {
    id: message.id,
    kind: isOffer ? 'offer' : 'personal',
    title: isOffer ? 'Offer' : `For ${CUSTOMERS[user]}`,
    text: message.body || '(an empty message)',
    sentAt,
    isCaughtUp: sentAt < connectedAt,
  };
}

/** Newest first. Each new connection begins with the history, so some of what arrives is in the list already. */
export function withNotice(notices: Notice[], arrived: Notice): Notice[] {
  if (notices.some(({ id }) => id === arrived.id)) return notices;
  const counts = { offer: 0, personal: 0 };
  return [arrived, ...notices]
    .sort((a, b) => b.sentAt - a.sentAt)
    .filter(({ kind }) => ++counts[kind] <= MOST_OF_A_KIND);
}
