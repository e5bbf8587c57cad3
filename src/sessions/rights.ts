import type { Access, Identity } from '../access/access.ts';
import type { Draft } from '../core/messages/draft.ts';
import { detachedText } from '../frames/frame.ts';
import { type Address, MAX_NAME_LENGTH, parseAddress, splitComposite } from '../names/address.ts';
import { quote, StompError } from '../runtime/errors.ts';

/** The destinations of a SEND, if `identity` may write to them all. */
export function writable(text: string, identity: Identity, access: Access): Address[] {
  return readParts(text, (part) => {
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

/** The destinations that `text` names, each once. */
export function readParts(text: string, read: (part: string) => Address): Address[] {
  const addresses = splitComposite(text).map((part) => read(text.length > MAX_NAME_LENGTH ? detachedText(part) : part));
  return addresses.length === 1 ? addresses : [...new Map(addresses.map((one) => [one.full, one])).values()];
}
