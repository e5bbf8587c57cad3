import type { Access, Identity } from '../access/access.ts';
import type { Draft } from '../destinations/draft.ts';
import type { Temporary } from '../destinations/temporaries.ts';
import { detachedText } from '../frames/frame.ts';
import { type Address, MAX_NAME_LENGTH, parseAddress, parseSubscribed, splitComposite } from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { subscribeToReplies } from './commands/subscribe.ts';
import type { Login } from './login.ts';
import type { Session } from './session.ts';

const MOST_REMEMBERED = 64;
const ALIAS = /^\/temp-(queue|topic)\//;

/** Reads the names that one connection writes, checks its rights to them, and owns its temporary destinations. */
export class Addressing {
  private allowed: Map<string, Address[]> | undefined = undefined;
  private last: { text: string; addresses: Address[] } | undefined = undefined;
  /** No less than what waits in its temporary queues, which is added up only when this is too much. */
  private replyBytes = 0;
  /** By alias and by full name. */
  private temporaries: Map<string, Temporary> | undefined = undefined;

  constructor(private readonly session: Session) {}

  toSend(text: string, { identity }: Login): Address[] {
    // Comparing is cheaper than hashing.
    if (text === this.last?.text) return this.last.addresses;
    let addresses = this.allowed?.get(text);
    if (!addresses) {
      addresses = writable(text, identity, this.session.core.access).map((address) => this.resolved(address));
      if (!this.allowed || this.allowed.size >= MOST_REMEMBERED) this.allowed = new Map();
      if (text.length <= MAX_NAME_LENGTH) this.allowed.set(text, addresses);
    }
    this.last = { text, addresses };
    return addresses;
  }

  toSubscribe(text: string, { identity }: Login): Address[] {
    return distinct(text, (part) => {
      const address = this.resolved(parseSubscribed(part, identity.user));
      if (!this.mayRead(address, identity)) throw forbidden('subscribe to', part, identity);
      return address;
    });
  }

  mayRead(address: Address, identity: Identity): boolean {
    if (address.scope === 'temporary') return this.temporaries?.has(address.full) === true;
    return this.session.core.access.mayRead(identity, address);
  }

  /** A `reply-to` as receivers are to see it. */
  toReplyTo(text: string): string {
    return ALIAS.test(text) ? this.resolved(parseAddress(text)).full : text;
  }

  forgetRights(): void {
    this.allowed = undefined;
    this.last = undefined;
  }

  endTemporaries(): void {
    for (const temporary of this.temporaries?.values() ?? []) this.session.core.destinations.temporaries.end(temporary);
  }

  private resolved(address: Address): Address {
    if (address.scope !== 'temporary' || !ALIAS.test(address.prefix)) return address;
    return (this.temporaries?.get(address.full) ?? this.newTemporary(address)).address;
  }

  // Anyone may send to a temporary queue, so what waits there is the owner's to answer for.
  private countReply(bytes: number): void {
    const { session } = this;
    const max = session.core.settings.limits.maxPendingBytes;
    this.replyBytes += bytes;
    if (this.replyBytes <= max) return;
    const { byName } = session.core.destinations.queues;
    const names = [...(this.temporaries?.keys() ?? [])];
    const waitingBytes = names.reduce((sum, name) => sum + (byName.get(name)?.tally.bytes ?? 0), 0);
    this.replyBytes = Math.min(waitingBytes + bytes, max * 0.9);
    if (waitingBytes <= max) return;
    const message = `More than limits.maxPendingBytes, ${max}, waits in this connection's temporary queues. Read replies sooner.`;
    // Not in the middle of the sender's change.
    queueMicrotask(() => session.refuse(new StompError('slow-consumer', message)));
  }

  private newTemporary(alias: Address): Temporary {
    const { session } = this;
    const { destinations } = session.core;
    destinations.checkRoomFor(alias.full);
    const temporary = destinations.temporaries.create(alias, (bytes) => {
      subscribeToReplies(session, temporary);
      this.countReply(bytes);
    });
    this.temporaries ??= new Map();
    this.temporaries.set(alias.full, temporary).set(temporary.address.full, temporary);
    return temporary;
  }
}

/** The destinations of a SEND, if `identity` may write to them all. */
export function writable(text: string, identity: Identity, access: Access): Address[] {
  return distinct(text, (part) => {
    const address = parseAddress(part);
    if (address.isPattern) {
      throw new StompError(
        'bad-destination',
        `${quote(part)} has a wildcard, and a SEND cannot. Name each destination.`,
      );
    }
    if (address.scope !== 'temporary' && !access.mayWrite(identity, address))
      throw forbidden('send to', part, identity);
    return address;
  });
}

/** A reply needs no rule only because it ends with its connection, which a scheduled one would not. */
export function checkSchedule({ timing, addresses }: Draft, identity: Identity, access: Access): void {
  const temporary = timing && addresses.find(({ scope }) => scope === 'temporary');
  if (temporary && !access.isAdmin(identity)) {
    throw new StompError(
      'forbidden',
      'Only admins may schedule a message for a temporary destination. Send it at once.',
    );
  }
}

export function forbidden(action: string, name: string, { user }: Identity): StompError {
  const who = user === undefined ? 'An anonymous client' : `The user ${quote(user)}`;
  return new StompError('forbidden', `${who} may not ${action} ${quote(name)}. Ask for a rule that allows it.`);
}

function distinct(text: string, read: (part: string) => Address): Address[] {
  const addresses = splitComposite(text).map((part) => read(text.length > MAX_NAME_LENGTH ? detachedText(part) : part));
  return addresses.length === 1 ? addresses : [...new Map(addresses.map((one) => [one.full, one])).values()];
}
