import { detachedText } from '../frames/frame.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { Parser } from './parser.ts';
import type { Equality, Fields } from './terms.ts';

const BASE_BYTES = 600;
// An index chooses among this many of a selector's equalities. Any of them will do, so the rest are not kept.
const MOST_EQUALITIES = 8;

export interface Selector {
  readonly selects: (fields: Fields) => boolean;
  /** A message that fails any of these is not selected. */
  readonly equalities: readonly Equality[];
  /** About what it takes in memory, with its entry in a SelectorIndex. */
  readonly memoryBytes: number;
  /** How many times it may search a whole header. The rest of its work does not grow with a message's size. */
  readonly searches: number;
}

/** Compiles a JMS selector, or throws a StompError that points at the mistake. As in JMS, a blank one selects all. */
export function compileSelector(text: string): Selector {
  if (text.trim() === '') return { selects: () => true, equalities: [], memoryBytes: 0, searches: 0 };
  const { condition, equalities = [], compiledBytes, searches } = new Parser(text).parse();
  return {
    selects: (fields) => condition(fields) === true,
    equalities: equalities.slice(0, MOST_EQUALITIES),
    memoryBytes: BASE_BYTES + 2 * text.length + compiledBytes,
    searches,
  };
}

/** A selector with its text. A queue's consumers that have the same text form one selector group. */
export interface Selection extends Selector {
  readonly text: string;
}

export const EVERYTHING: Selection = { text: '', ...compileSelector('') };

export function readSelection(text: string | undefined, maxSelectorBytes = Infinity): Selection {
  if (!text?.trim()) return EVERYTHING;
  if (Buffer.byteLength(text) > maxSelectorBytes) {
    const limit = `limits.maxSelectorBytes is ${maxSelectorBytes}`;
    throw new StompError('selector-too-large', `The selector ${quote(text)} is too long: ${limit}. Shorten it.`);
  }
  const own = detachedText(text);
  return { text: own, ...compileSelector(own) };
}
