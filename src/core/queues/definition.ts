/** What a durable subscription is known by. */
export interface DurableKey {
  user: string | undefined;
  clientId: string | undefined;
  name: string;
}

/** Whose durable subscription a queue is, and which topics it takes copies from. */
export interface Durable extends DurableKey {
  /** Full names or patterns. */
  topics: string[];
  selector: string;
  /** Its user's quota, if there was one when it was made. */
  storedBytes?: number | undefined;
}

/** What is stored of a queue, besides its messages and their counts. */
export interface Definition {
  name: string;
  durable?: Durable;
  /** It has been subscribed to, and so takes copies from its virtual topic. */
  isVirtual?: boolean;
  isPaused?: boolean;
  /** Since when it has had no consumer, if it has an `idleExpiry`. */
  idleSince?: number | undefined;
  /** It has dropped messages for `storedBytes`, and its subscriber has not been told. */
  hasGap?: boolean | undefined;
  /** Its messages are still being removed. */
  isDeleted?: boolean;
}

/** No client can write such a name, because it starts with no prefix that a full name can have. */
export function durableName({ user = '', clientId = '', name }: DurableKey): string {
  return `/durable/${[user, clientId, name].map((part) => part.replace(/[%/]/g, encodeURIComponent)).join('/')}`;
}

export function isDurableName(name: string): boolean {
  return name.startsWith('/durable/');
}

/** The user in the name of a durable subscription. */
export function userIn(name: string): string {
  return decodeURIComponent(name.split('/', 3)[2] as string);
}
