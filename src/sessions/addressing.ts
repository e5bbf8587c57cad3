import type { Identity } from '../access/access.ts';
import { detachedText } from '../frames/frame.ts';
import { type Address, parseAddress, parseSubscribed } from '../names/address.ts';
import type { Login } from './login.ts';
import { Replies } from './replies.ts';
import { forbidden, readParts, writable } from './rights.ts';
import type { Session } from './session.ts';

// A connection remembers the names that it sends to. The first few are part of what any connection costs.
const REMEMBERED_BYTES = { free: 2048, most: 64 * 1024 };
const ALIAS = /^\/temp-(queue|topic)\//;

interface Allowed {
  text: string;
  addresses: Address[];
}

/** Reads the names that one connection writes, and checks its rights to them. */
export class Addressing {
  private allowed: Map<string, Allowed> | undefined = undefined;
  private allowedBytes = 0;
  private last: Allowed | undefined = undefined;

  constructor(private readonly session: Session) {}

  toSend(text: string, { identity }: Login): Address[] {
    // Comparing is cheaper than hashing.
    if (text === this.last?.text) return this.last.addresses;
    const known = this.allowed?.get(text);
    if (known) {
      this.last = known;
      return known.addresses;
    }
    const own = detachedText(text);
    const addresses = writable(own, identity, this.session.core.access).map((address) => this.resolved(address));
    this.remember({ text: own, addresses });
    return addresses;
  }

  toSubscribe(text: string, { identity }: Login): Address[] {
    return readParts(detachedText(text), (part) => {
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
    return ALIAS.test(text) ? this.resolved(parseAddress(detachedText(text))).full : text;
  }

  forgetRights(): void {
    this.allowed = undefined;
    this.last = undefined;
    this.setAllowedBytes(0);
  }

  private remember(allowed: Allowed): void {
    const bytes = allowed.addresses.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
    const { free, most } = REMEMBERED_BYTES;
    const mostBytes = Math.max(free, Math.min(most, this.session.core.memory.cacheShareBytes));
    if (bytes > mostBytes) return;
    if (this.allowedBytes + bytes > mostBytes) this.forgetRights();
    this.allowed ??= new Map();
    this.allowed.set(allowed.text, allowed);
    this.last = allowed;
    this.setAllowedBytes(this.allowedBytes + bytes);
  }

  private setAllowedBytes(bytes: number): void {
    const charged = (all: number): number => Math.max(0, all - REMEMBERED_BYTES.free);
    this.session.core.memory.caches.charge(charged(bytes) - charged(this.allowedBytes));
    this.allowedBytes = bytes;
  }

  private resolved(address: Address): Address {
    const { session } = this;
    if (address.scope !== 'temporary' || !ALIAS.test(address.prefix)) return address;
    session.replies ??= new Replies(session);
    return session.replies.addressOf(address);
  }
}
