import { Parser } from './parser.ts';
import type { Fields } from './terms.ts';

export type Selector = (fields: Fields) => boolean;

/** Compiles a JMS selector, or throws a StompError that points at the mistake. As in JMS, a blank one selects all. */
export function compileSelector(text: string): Selector {
  if (text.trim() === '') return () => true;
  const condition = new Parser(text).parse();
  return (fields) => condition(fields) === true;
}
