import type { Address, Kind } from '../../names/address.ts';
import { quote } from '../../runtime/errors.ts';
import type { Element } from './element.ts';
import { kindOf, patternsOf } from './patterns.ts';

interface Entry<Value> {
  element: Element;
  kind: Kind;
  /** As written. ActiveMQ ranks a composite, such as `a,b.>`, by this whole text and not by the part that matched. */
  name: string;
  patterns: Address[];
  value: Value;
}

/**
 * Chooses the one entry that applies to a destination, as ActiveMQ's `DestinationMap.chooseValue` does.
 * test/interop/policy-map.test.ts compares the two.
 */
export class DestinationMap<Value> {
  private readonly entries: Entry<Value>[];
  private readonly fallback: Value | undefined;
  private readonly noted = new Set<Entry<Value>>();

  constructor(elements: Element[], defaultEntry: Element | undefined, read: (entry: Element) => Value) {
    this.fallback = defaultEntry && read(defaultEntry);
    this.entries = elements.map((element) => {
      const kind = kindOf(element);
      const name = element.raw(kind)?.trim() ?? '';
      return { element, kind, name, patterns: patternsOf(element), value: read(element) };
    });
  }

  get patterns(): Address[] {
    return this.entries.flatMap(({ patterns }) => patterns);
  }

  /** For a pattern, the choice is for those of its names that no narrower pattern matches. */
  choose(address: Address): Value | undefined {
    const matching = this.entries.filter(({ patterns }) => patterns.some((pattern) => pattern.covers(address)));
    const exact = address.isPattern ? [] : matching.filter(({ name }) => name === address.name);
    const rivals = exact.length > 0 ? exact : matching;

    // ActiveMQ's order has ties, such as `a.*` and `a.>`, and circles. It then takes whichever entry a HashSet yields
    // first, which is chance. Of those that it could take, we take the narrowest, and then the last in the file.
    const leaders = fewest(rivals, (entry) => rivals.filter((rival) => ranksBefore(rival, entry)).length);
    const winner = fewest(leaders, (entry) => leaders.filter((rival) => covers(entry, rival)).length).at(-1);
    if (!winner) return this.fallback;
    const tied = rivals.find((rival) => rival !== winner && !ranksBefore(winner, rival));
    if (tied) this.noteTie(winner, tied, address);
    return winner.value;
  }

  private noteTie(winner: Entry<Value>, rival: Entry<Value>, address: Address): void {
    if (this.noted.has(winner)) return;
    this.noted.add(winner);
    const other = `${quote(rival.name)} on line ${rival.element.line}`;
    winner.element.note(
      `${quote(winner.name)} applies to ${quote(address.full)} here. ActiveMQ may have chosen ${other}, by chance.`,
    );
  }
}

function fewest<Item>(items: Item[], countOf: (item: Item) => number): Item[] {
  const counts = items.map(countOf);
  const least = counts.reduce((one, other) => Math.min(one, other), Number.POSITIVE_INFINITY);
  return items.filter((_, at) => counts[at] === least);
}

function covers(wide: Entry<unknown>, narrow: Entry<unknown>): boolean {
  return narrow.patterns.every((part) => wide.patterns.some((pattern) => pattern.covers(part)));
}

/** `ActiveMQDestination.compare`: a pattern goes after a name that it matches, and otherwise the text decides. */
function ranksBefore(one: Entry<unknown>, other: Entry<unknown>): boolean {
  if (one.kind !== other.kind) return one.kind === 'queue';
  if (matchesText(one.name, other.name)) return false;
  return matchesText(other.name, one.name) || one.name < other.name;
}

/**
 * Whether ActiveMQ's `DestinationFilter` for `pattern` accepts another entry's name, whose `>` it reads as an ordinary
 * segment. A composite is never a pattern to ActiveMQ.
 */
function matchesText(pattern: string, text: string): boolean {
  if (pattern.includes(',') || !/[*>]/.test(pattern)) return false;
  const [steps, words] = [pattern.split('.'), text.split('.')];
  if (steps.at(-1) !== '>') {
    return steps.length === words.length && steps.every((step, at) => step === '*' || step === words[at]);
  }
  // `PrefixDestinationFilter` takes a `*` on either side as a match.
  const start = steps.slice(0, -1);
  return (
    words.length >= start.length && start.every((step, at) => [step, words[at]].includes('*') || step === words[at])
  );
}
