import type { Access, Identity } from '../access/access.ts';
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
  /** By alias and by full name. */
  private temporaries: Map<string, Temporary> | undefined = undefined;

  constructor(private readonly session: Session) {}

  toSend(text: string, { identity }: Login): Address[] {
    let addresses = this.allowed?.get(text);
    if (!addresses) {
      addresses = writable(text, identity, this.session.core.access).map((address) => this.resolved(address));
      if (!this.allowed || this.allowed.size >= MOST_REMEMBERED) this.allowed = new Map();
      if (text.length <= MAX_NAME_LENGTH) this.allowed.set(text, addresses);
    }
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
  }

  endTemporaries(): void {
    for (const temporary of this.temporaries?.values() ?? []) this.session.core.destinations.temporaries.end(temporary);
  }

  private resolved(address: Address): Address {
    if (address.scope !== 'temporary' || !ALIAS.test(address.prefix)) return address;
    return (this.temporaries?.get(address.full) ?? this.newTemporary(address)).address;
  }

  private newTemporary(alias: Address): Temporary {
    const { session } = this;
    const { destinations } = session.core;
    destinations.checkRoomFor(alias.full);
    const temporary = destinations.temporaries.create(alias, () => subscribeToReplies(session, temporary));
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

export function forbidden(action: string, name: string, { user }: Identity): StompError {
  const who = user === undefined ? 'An anonymous client' : `The user ${quote(user)}`;
  return new StompError('forbidden', `${who} may not ${action} ${quote(name)}. Ask for a rule that allows it.`);
}

function distinct(text: string, read: (part: string) => Address): Address[] {
  const addresses = splitComposite(text).map((part) => read(text.length > MAX_NAME_LENGTH ? detachedText(part) : part));
  return addresses.length === 1 ? addresses : [...new Map(addresses.map((one) => [one.full, one])).values()];
}
