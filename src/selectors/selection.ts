import { detachedText } from '../frames/frame.ts';
import { quote, StompError } from '../runtime/errors.ts';
import { compileSelector, type Selector } from './selector.ts';

/** A selector with its text, by which consumers that select the same share their reading. */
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
