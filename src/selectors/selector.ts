import { Parser } from './parser.ts';
import type { Fields, Need } from './terms.ts';

export interface Selector {
  readonly selects: (fields: Fields) => boolean;
  /** It selects nothing that fails one of these. */
  readonly needs: readonly Need[];
}

/** Compiles a JMS selector, or throws a StompError that points at the mistake. As in JMS, a blank one selects all. */
export function compileSelector(text: string): Selector {
  if (text.trim() === '') return { selects: () => true, needs: [] };
  const { condition, needs = [] } = new Parser(text).parse();
  return { selects: (fields) => condition(fields) === true, needs };
}
