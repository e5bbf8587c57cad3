import { type Send, Violation } from '../history.ts';
import { nameOf } from './copies.ts';
import type { Evidence } from './evidence.ts';

/** A producer's id, and the send's number. */
export function sequenceOf({ fields }: Send): [id: string, number: number] | undefined {
  const [id, number] = fields['producer-sequence']?.toString().split('.') ?? [];
  return id ? [id, Number(number)] : undefined;
}

/** A producer's sends are stored in the order of their numbers, whichever connections they came on. */
export function checkSequences({ copies }: Evidence): void {
  // A message's id ends in a number that rises with each message that is stored.
  const storedAs = (id: string) => Number(id.split('-').at(-1));
  const stored = copies.filter(({ id, send }) => id && sequenceOf(send));
  const highest = new Map<string, number>();
  for (const copy of stored.sort((one, other) => storedAs(one.id) - storedAs(other.id))) {
    const [producer, number] = sequenceOf(copy.send);
    if (number <= (highest.get(producer) ?? 0)) {
      throw new Violation('order', `${nameOf(copy)} was stored after a later number of its producer`);
    }
    highest.set(producer, number);
  }
}
