import { Address, type Kind } from '../../names/address.ts';
import { OperatorError } from '../../runtime/errors.ts';
import { problemWithMatch } from '../schema/values.ts';
import type { Element } from './element.ts';

const MAX_OVERLAPS = 5000;

export const EVERYWHERE = [Address.of('queue', '>'), Address.of('topic', '>')];

export function kindOf(entry: Element): Kind {
  return entry.raw('topic') === undefined ? 'queue' : 'topic';
}

/** What an entry's `queue` or `topic` names: several patterns, if it is a composite. */
export function patternsOf(entry: Element): Address[] {
  const kind = kindOf(entry);
  if (!entry.raw(kind)?.trim()) entry.note('names no queue or topic, and is left out.');
  return entry.list(kind).flatMap((part) => {
    const [, ownKind = kind, name = part] = /^(queue|topic):\/\/(.*)/s.exec(part) ?? [];
    const pattern = Address.of(ownKind as Kind, name);
    const problem = problemWithMatch(pattern.full);
    if (problem) entry.note(`is left out for one name, which ${problem}`);
    return problem ? [] : pattern;
  });
}

/** The patterns, and one more for each set of them that some name can match at once. Wider ones come first. */
export function withOverlaps(patterns: Address[]): Address[] {
  const given = new Map(patterns.map((pattern) => [pattern.full, pattern]));
  const wild = [...given.values()].filter(({ isPattern }) => isPattern);
  const found = new Map(given);
  // A Map's iterator also visits what is added on the way.
  for (const pattern of found.values()) {
    for (const other of wild) {
      const both = overlap(pattern, other);
      if (both && !found.has(both.full)) found.set(both.full, both);
    }
    if (found.size - given.size > MAX_OVERLAPS) {
      throw new OperatorError(
        `The entries' patterns overlap in over ${MAX_OVERLAPS} ways. Remove some and import again.`,
      );
    }
  }
  const depthOf = (pattern: Address): number =>
    wild.filter((other) => other.covers(pattern)).length + Number(!pattern.isPattern);
  return [...found.values()]
    .map((pattern) => ({ pattern, depth: depthOf(pattern) }))
    .sort((one, other) => one.pattern.kind.localeCompare(other.pattern.kind) || one.depth - other.depth)
    .map(({ pattern }) => pattern);
}

/** The pattern that matches just the names that both match. */
function overlap(one: Address, other: Address): Address | undefined {
  if (one.kind !== other.kind) return undefined;
  const shared: string[] = [];
  for (let at = 0; at < one.segments.length || at < other.segments.length; at++) {
    const [mine, theirs] = [one.segments[at], other.segments[at]];
    if (mine === '>' || theirs === '>') {
      shared.push(...(mine === '>' ? other : one).segments.slice(at));
      break;
    }
    if (mine === undefined || theirs === undefined || (mine !== theirs && mine !== '*' && theirs !== '*'))
      return undefined;
    shared.push(mine === '*' ? theirs : mine);
  }
  return Address.of(one.kind, shared.join('.'));
}
