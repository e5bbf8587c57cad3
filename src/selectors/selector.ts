import { Parser } from './parser.ts';
import type { Fields, Need } from './terms.ts';

const BASE_BYTES = 600;

export interface Selector {
  readonly selects: (fields: Fields) => boolean;
  /** It selects nothing that fails one of these. */
  readonly needs: readonly Need[];
  /** About what it takes in memory, with its place in a SelectorIndex. */
  readonly memoryBytes: number;
}

/** Compiles a JMS selector, or throws a StompError that points at the mistake. As in JMS, a blank one selects all. */
export function compileSelector(text: string): Selector {
  if (text.trim() === '') return { selects: () => true, needs: [], memoryBytes: 0 };
  const { condition, needs = [], compiledBytes } = new Parser(text).parse();
  return {
    selects: (fields) => condition(fields) === true,
    needs,
    memoryBytes: BASE_BYTES + 2 * text.length + compiledBytes,
  };
}
