import { hash } from 'node:crypto';
import { badHeader, detachedText, flagHeader, type Headers } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import type { Sender } from '../messages/sender.ts';

export const SCHEDULE_KEY = 'schedule-key';
export const SCHEDULE_CANCEL = 'schedule-cancel';

const MAX_KEY_LENGTH = 256;
const HASH_BYTES = 12;

/** Names one schedule on each destination of a SEND, which replaces or cancels it. */
export interface ScheduleKey {
  key: string;
  /** A visitor's keys are its own. All other users share theirs. */
  visitor: string | undefined;
  isCancel: boolean;
}

export function readScheduleKey(headers: Headers, sender: Pick<Sender, 'owner' | 'account'>): ScheduleKey | undefined {
  const key = headers.get(SCHEDULE_KEY);
  const isCancel = flagHeader(headers, SCHEDULE_CANCEL) ?? false;
  if (key === undefined) {
    if (!isCancel) return undefined;
    throw new StompError('missing-header', `${SCHEDULE_CANCEL} needs the header ${SCHEDULE_KEY}. Add it.`);
  }
  if (key === '' || key.length > MAX_KEY_LENGTH)
    throw badHeader(SCHEDULE_KEY, key, `1 to ${MAX_KEY_LENGTH} characters long`);
  return { key: detachedText(key), visitor: sender.account.isVisitor ? sender.owner : undefined, isCancel };
}

/** Where the index has a key's schedule on one destination. */
export function scheduleKeySuffix({ key, visitor }: Pick<ScheduleKey, 'key' | 'visitor'>, { full }: Address): string {
  return keySuffixStart(key) + shortHash(JSON.stringify([full, visitor]));
}

/** What the suffixes of one key begin with, so that an operator can find it on every destination. */
export function keySuffixStart(key: string): string {
  return shortHash(key);
}

function shortHash(text: string): string {
  return hash('sha256', text, 'binary').slice(0, HASH_BYTES);
}
