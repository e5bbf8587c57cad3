import type { Identity } from '../access/access.ts';
import { type Address, MAX_NAME_LENGTH, parseAddress, parseSubscribed } from '../names/address.ts';
import type { Login } from './login.ts';
import { Replies } from './replies.ts';
import { forbidden, readParts, writable } from './rights.ts';
import type { Session } from './session.ts';

const MOST_REMEMBERED = 64;
const ALIAS = /^\/temp-(queue|topic)\//;

/** Reads the names that one connection writes, and checks its rights to them. */
export class Addressing {
  private allowed: Map<string, Address[]> | undefined = undefined;
  private last: { text: string; addresses: Address[] } | undefined = undefined;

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
    return readParts(text, (part) => {
      const address = this.resolved(parseSubscribed(part, identity.user));
      if (!this.mayRead(address, identity)) throw forbidden('subscribe to', part, identity);
      return address;
    });
  }

  mayRead(address: Address, identity: Identity): boolean {
    if (address.scope === 'temporary') return this.session.replies?.owns(address) === true;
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

  private resolved(address: Address): Address {
    const { session } = this;
    if (address.scope !== 'temporary' || !ALIAS.test(address.prefix)) return address;
    session.replies ??= new Replies(session);
    return session.replies.addressOf(address);
  }
}
