import { quote, StompError } from '../runtime/errors.ts';

export type Kind = 'queue' | 'topic';

/** Who can see a destination: anyone with a rule, one user, or the one connection that made it. */
export type Scope = 'public' | 'user' | 'temporary';

export const MAX_NAME_LENGTH = 1024;
const MAX_COMPOSITE_PARTS = 1024;
// A segment costs so much because a PatternTree may make a Map for each.
const BYTES_PER = { address: 200, segment: 250, character: 4 };

const PUBLIC = /^\/(queue|topic)\//;
const OWN = /^\/user\/(queue|topic)\//;
const OTHER_USER = /^\/user\/([^/]+)\/(queue|topic)\//;
const ALIAS = /^\/(?:exchange|amq)\//;
const EXCHANGE = /^\/exchange\/amq\.(?:topic|direct)\//;
const AMQ_QUEUE = '/amq/queue/';
const PRESENCE = '/presence/';
const ACK = /^\/ack\//;
const TEMPORARY = /^\/(?:remote-)?temp-(queue|topic)\//;

/** A SEND to this name starts a delivery's `ackTimeout` again. */
export const TOUCH = '/ack/touch';

/** A destination's name, or a pattern over names. */
export class Address {
  /** Unique in the broker, such as `/queue/orders` or `/user/ann/queue/inbox`. */
  readonly full: string;
  readonly segments: readonly string[];
  readonly isPattern: boolean;
  /** A pattern matches only names with the same root. That is the prefix, except that advisories have their own. */
  readonly root: string;

  constructor(
    readonly kind: Kind,
    readonly scope: Scope,
    readonly prefix: string,
    readonly name: string,
  ) {
    this.full = prefix + name;
    this.segments = scope === 'temporary' ? [name] : name.split('.');
    this.isPattern = scope !== 'temporary' && (this.segments.includes('*') || this.segments.includes('>'));
    this.root = isAdvisory(this) ? '/topic/Hoofbeat.Advisory' : prefix;
  }

  static of(kind: Kind, name: string): Address {
    return new Address(kind, 'public', kind === 'queue' ? '/queue/' : '/topic/', name);
  }

  /** `/user/queue/X` for `/user/ann/queue/X`, which is how rules, policies and Ann write it. Others stay as they are. */
  get generic(): Address {
    return this.scope === 'user' ? new Address(this.kind, 'user', `/user/${this.kind}/`, this.name) : this;
  }

  /** About what it takes in memory, with its place in an index of names. */
  get memoryBytes(): number {
    return BYTES_PER.address + BYTES_PER.segment * this.segments.length + BYTES_PER.character * this.full.length;
  }

  /** The text before its first wildcard. Every name that it matches begins with that, except its `stem`. */
  get fixedStart(): string {
    const wildcard = this.segments.findIndex((segment) => segment === '*' || segment === '>');
    return wildcard < 0 ? this.full : this.prefix + [...this.segments.slice(0, wildcard), ''].join('.');
  }

  /** `a.b` for the pattern `a.b.>`, which matches that too. */
  get stem(): Address | undefined {
    const hasStem = this.name.endsWith('.>') && !this.segments.includes('*');
    return hasStem ? new Address(this.kind, this.scope, this.prefix, this.name.slice(0, -2)) : undefined;
  }

  /** Whether this pattern matches every name that `other`, a name or a pattern, can match. */
  covers(other: Address): boolean {
    if (this.root !== other.root) return false;
    for (let at = 0; at < this.segments.length; at++) {
      const mine = this.segments[at];
      const theirs = other.segments[at];
      if (mine === '>') return true;
      if (theirs === undefined || theirs === '>' || (mine !== '*' && mine !== theirs)) return false;
    }
    return this.segments.length === other.segments.length;
  }
}

/** The topics on which the broker reports events. */
export const ADVISORIES = {
  online: Address.of('topic', 'Hoofbeat.Advisory.user.online'),
  offline: Address.of('topic', 'Hoofbeat.Advisory.user.offline'),
  deadLetter: Address.of('topic', 'Hoofbeat.Advisory.dead-letter'),
};

/** The names of two-phase commit. They are commands, and no message goes to them. */
export const XA = {
  prepare: '/xa/prepare',
  commit: '/xa/commit',
  rollback: '/xa/rollback',
  prepared: '/xa/prepared',
} as const;

/** Reads a full name, as a sender or an operator writes it. A name with no known prefix is a queue. */
export function parseAddress(text: string): Address {
  const open = PUBLIC.exec(text);
  if (open) return checked(Address.of(open[1] as Kind, text.slice(open[0].length)));
  const user = OTHER_USER.exec(text);
  if (user) return checked(userAddress(decodeUser(user[1] as string), user[2] as Kind, text.slice(user[0].length)));
  const temporary = TEMPORARY.exec(text);
  if (temporary) {
    return checked(new Address(temporary[1] as Kind, 'temporary', temporary[0], text.slice(temporary[0].length)));
  }
  if (OWN.test(text)) throw badDestination(text, 'names no user. Write /user/NAME/queue/X or /user/NAME/topic/X');
  return checked(Address.of('queue', text));
}

/** Reads a name as `user` writes it in SUBSCRIBE, where `/user/queue/X` is that user's own. */
export function parseSubscribed(text: string, user: string | undefined): Address {
  const own = OWN.exec(text);
  if (own && user) return checked(userAddress(user, own[1] as Kind, text.slice(own[0].length)));
  if (own) throw new StompError('forbidden', `${quote(text)} needs a user name. Log in to subscribe to it.`);
  if (hasPresencePrefix(text)) return parsePresence(text);
  const address = parseAddress(text);
  if (address.scope !== 'user') return address;
  throw new StompError('forbidden', `No one may subscribe to ${quote(text)}. Its user subscribes without the name.`);
}

/** Gives our own name for one that a client may have written as it would for RabbitMQ. */
export function withoutAlias(text: string): string {
  if (!ALIAS.test(text)) return text;
  if (text.startsWith(AMQ_QUEUE)) return `/queue/${text.slice(AMQ_QUEUE.length)}`;
  if (EXCHANGE.test(text)) return text.replace(EXCHANGE, '/topic/');
  const cure = 'To broadcast, use /topic/KEY or /exchange/amq.topic/KEY. To share work, use /queue/NAME';
  throw badDestination(
    text,
    `names an exchange, and there are only amq.topic and amq.direct, each with a key. ${cure}`,
  );
}

/** Whether it begins as some kind of destination does. A name that does not is a queue, unless a header says otherwise. */
export function hasPrefix(text: string): boolean {
  return (
    hasPresencePrefix(text) ||
    hasXaPrefix(text) ||
    [PUBLIC, OWN, OTHER_USER, TEMPORARY, ALIAS, ACK].some((prefix) => prefix.test(text))
  );
}

/** Only SUBSCRIBE reads such a name as presence. A stored queue that has one is `/queue//presence/X`. */
export function hasPresencePrefix(text: string): boolean {
  return text.startsWith(PRESENCE);
}

/** Throws if a client names a destination under /xa/. A stored queue that has such a name is `/queue//xa/X`. */
export function checkNotXa(text: string): void {
  if (!hasXaPrefix(text)) return;
  const uses = `A SEND frame may name ${XA.prepare}, ${XA.commit} or ${XA.rollback} alone, and SUBSCRIBE ${XA.prepared}`;
  throw badDestination(text, `is kept for two-phase commit. ${uses}. For a queue of that name, put /queue/ before it`);
}

function hasXaPrefix(text: string): boolean {
  return text.startsWith('/xa/');
}

/** Refuses a name under /ack/ as a client's destination. A stored queue that has one is `/queue//ack/X`. */
export function checkNotUnderAck(text: string): void {
  if (!ACK.test(text)) return;
  const cure = `A STOMP client touches a delivery with a SEND to ${TOUCH} alone. For a queue of that name, put /queue/ before it`;
  throw badDestination(text, `is under /ack/, which holds no messages. ${cure}`);
}

export function isPresence({ prefix }: Address): boolean {
  return prefix === PRESENCE;
}

/** `/topic/X` for `/presence/X`. Any other address is given back as it is. */
export function watchedTopicOf(address: Address): Address {
  return isPresence(address) ? Address.of('topic', address.name) : address;
}

/** In a topic, RabbitMQ's `#` means `>`. */
export function withoutHash(address: Address): Address {
  const { kind, scope, prefix, name, segments, full } = address;
  const at = kind === 'topic' && scope !== 'temporary' ? segments.indexOf('#') : -1;
  if (at < 0) return address;
  if (at < segments.length - 1) throw badDestination(full, 'has segments after "#". Use "*" for each, or end with "#"');
  return checked(new Address(kind, scope, prefix, `${name.slice(0, -1)}>`));
}

/** Reads the `match` of a policy or a rule. The result is a generic address. */
export function parseMatch(text: string): Address {
  const own = OWN.exec(text);
  const address = own
    ? checked(new Address(own[1] as Kind, 'user', own[0], text.slice(own[0].length)))
    : parseAddress(text);
  if (ALIAS.test(text))
    throw badDestination(text, "is RabbitMQ's name for a topic or a queue. Write /topic/KEY or /queue/NAME");
  if (hasPresencePrefix(text))
    throw badDestination(
      text,
      'is for presence, which goes by the rules and the policy of its topic. Write /topic/NAME',
    );
  if (address.kind === 'topic' && address.segments.includes('#'))
    throw badDestination(text, 'has "#". Write ">" for that');
  if (text.includes(',')) throw badDestination(text, 'names several destinations. Give each its own entry');
  if (address.scope === 'user' && !own) throw badDestination(text, 'names a user. Write /user/queue/X, for all users');
  return address;
}

/** The distinct parts of `a,b`. */
export function splitComposite(text: string): string[] {
  if (!text.includes(',')) return [text.trim()];
  const parts = [...new Set(text.split(',').map((part) => part.trim()))];
  if (parts.length > MAX_COMPOSITE_PARTS) throw badDestination(text, `has over ${MAX_COMPOSITE_PARTS} parts`);
  return parts;
}

/** The topic that feeds `/queue/Consumer.NAME.VirtualTopic.X`. */
export function virtualTopicOf({ prefix, segments }: Address): Address | undefined {
  if (prefix !== '/queue/' || segments[0] !== 'Consumer' || segments[2] !== 'VirtualTopic') return undefined;
  return Address.of('topic', segments.slice(2).join('.'));
}

/** Whether it names only topics on which the broker reports events. A wider wildcard does not. */
export function isAdvisory({ prefix, segments }: Address): boolean {
  return segments[0] === 'Hoofbeat' && segments[1] === 'Advisory' && prefix === '/topic/';
}

function parsePresence(text: string): Address {
  const address = new Address('topic', 'public', PRESENCE, text.slice(PRESENCE.length));
  if (address.isPattern || address.segments.includes('#'))
    throw badDestination(text, 'has a wildcard, and presence is for one topic. Name each topic');
  return checked(address);
}

function userAddress(user: string, kind: Kind, name: string): Address {
  // `/` would end the user's name, `,` would split a composite, and `%` begins an escape. The rest stays readable.
  // A join gives one flat string, where a template would keep each of its pieces in memory.
  return new Address(kind, 'user', ['/user', user.replace(/[%/,]/g, encodeURIComponent), kind, ''].join('/'), name);
}

function decodeUser(encoded: string): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    throw badDestination(encoded, 'is not a percent-encoded user name. Write a literal % as %25');
  }
}

function checked(address: Address): Address {
  const { full, name, segments } = address;
  if (name === '') throw badDestination(full, 'has no name. Write one such as /queue/orders');
  if (full.length > MAX_NAME_LENGTH) throw badDestination(full, `is longer than ${MAX_NAME_LENGTH} characters`);
  if (address.isPattern && segments.slice(0, -1).includes('>')) throw badDestination(full, 'has segments after ">"');
  return address;
}

function badDestination(text: string, problem: string): StompError {
  return new StompError('bad-destination', `The destination ${quote(text)} ${problem}.`);
}
