import { detachedText } from '../frames/frame.ts';
import type { Address } from '../names/address.ts';
import {
  checkNotUnderAck,
  checkNotXa,
  hasPresencePrefix,
  MAX_NAME_LENGTH,
  parseAddress,
  parseSubscribed,
  splitComposite,
  withoutAlias,
  withoutHash,
} from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { Memory } from '../runtime/memory.ts';
import { withoutOptions } from './dialects.ts';
import { forbidden, type Permissions, type Requester } from './permissions.ts';

// A connection remembers the names that it sends to. The first few are part of what any connection costs.
const REMEMBERED_BYTES = { free: 2048, most: 64 * 1024 };

interface Writable {
  text: string;
  addresses: Address[];
}

/** A connection's temporary destinations, which no rule covers. */
export interface TemporaryNames {
  /** The destination behind an alias such as `/temp-queue/X`. Any other address is given back as it is. */
  resolve(address: Address): Address;
  owns(address: Address): boolean;
}

/** Reads the names that one connection writes, and checks its rights to them. A check may throw `Unanswered`. */
export class Rights {
  private remembered: Map<string, Writable> | undefined = undefined;
  private rememberedBytes = 0;
  private last: Writable | undefined = undefined;
  private mayHaveChanged = false;

  constructor(
    private readonly client: Requester,
    private readonly permissions: Permissions,
    private readonly temporaries: TemporaryNames,
    private readonly memory: Memory,
  ) {}

  toSend(text: string): Address[] {
    // Most sends repeat the last destination, and comparing with that is cheaper than a lookup in the map.
    if (text === this.last?.text) return this.last.addresses;
    const known = this.remembered?.get(text);
    if (known) {
      this.last = known;
      return known.addresses;
    }
    const own = detachedText(text);
    const named = readSendNames(own);
    const isByRules = this.permissions.check('write', named);
    const addresses = named.map((address) => this.temporaries.resolve(address));
    // The authorizer's yes runs out, so it is looked up for each SEND.
    if (isByRules) this.remember({ text: own, addresses });
    return addresses;
  }

  toSubscribe(text: string): Address[] {
    const { identity } = this.client;
    const addresses = readParts(detachedText(text), (part) => {
      const address = this.temporaries.resolve(withoutHash(parseSubscribed(part, identity.user)));
      if (address.scope === 'temporary' && !this.temporaries.owns(address))
        throw forbidden('subscribe to', part, identity);
      return address;
    });
    this.permissions.check('read', addresses);
    return addresses;
  }

  /** Checks a transaction's sends again, if the rights by which they were taken may have ended since. */
  toCommit(sends: readonly { readonly addresses: readonly Address[] }[]): void {
    if (!this.mayHaveChanged && !this.client.access.authorizer) return;
    this.permissions.check('write', new Set(sends.flatMap(({ addresses }) => addresses)));
  }

  /** By the rules alone, as for each queue that a wildcard matches. */
  mayRead(address: Address): boolean {
    const { identity, access } = this.client;
    return address.scope === 'temporary' ? this.temporaries.owns(address) : access.mayRead(identity, address);
  }

  /** For a new token or a reload. */
  changed(): void {
    this.mayHaveChanged = true;
    this.forget();
  }

  forget(): void {
    this.remembered = undefined;
    this.last = undefined;
    this.setRememberedBytes(0);
  }

  private remember(names: Writable): void {
    const bytes = names.addresses.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
    const { free, most } = REMEMBERED_BYTES;
    const mostBytes = Math.max(free, Math.min(most, this.memory.cacheShareBytes));
    if (bytes > mostBytes) return;
    if (this.rememberedBytes + bytes > mostBytes) this.forget();
    this.remembered ??= new Map();
    this.remembered.set(names.text, names);
    this.last = names;
    this.setRememberedBytes(this.rememberedBytes + bytes);
  }

  private setRememberedBytes(bytes: number): void {
    const charged = (all: number): number => Math.max(0, all - REMEMBERED_BYTES.free);
    this.memory.caches.charge(charged(bytes) - charged(this.rememberedBytes));
    this.rememberedBytes = bytes;
  }
}

/** The destinations that a SEND names. It checks no rights. */
export function readSendNames(text: string): Address[] {
  return readParts(withoutOptions(text), (part) => {
    if (hasPresencePrefix(part)) {
      throw new StompError('forbidden', `No one may send to ${quote(part)}. To be there, subscribe to its topic.`);
    }
    const address = withoutHash(parseAddress(part));
    if (address.isPattern) {
      throw new StompError(
        'bad-destination',
        `${quote(part)} has a wildcard, and a SEND cannot. Name each destination.`,
      );
    }
    return address;
  });
}

/** The destinations that `text` names, each once. */
function readParts(text: string, read: (part: string) => Address): Address[] {
  const addresses = splitComposite(text).map((part) => {
    checkNotXa(part);
    checkNotUnderAck(part);
    return read(withoutAlias(text.length > MAX_NAME_LENGTH ? detachedText(part) : part));
  });
  return addresses.length === 1 ? addresses : [...new Map(addresses.map((one) => [one.full, one])).values()];
}
