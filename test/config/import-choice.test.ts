import fc from 'fast-check';
import { expect, test } from 'vitest';
import { imported, within } from './xml.ts';

const namesUpTo = (depth) =>
  depth === 0 ? [] : [...'a1z'].flatMap((word) => [word, ...namesUpTo(depth - 1).map((rest) => `${word}.${rest}`)]);
const NAMES = namesUpTo(4);

function matches([step, ...steps], [word, ...words]) {
  if (step === undefined || step === '>') return step === '>' || word === undefined;
  return word !== undefined && (step === '*' || step === word) && matches(steps, words);
}

const namesOf = (pattern) => NAMES.filter((name) => matches(pattern.split('.'), name.split('.')));

const pattern = fc
  .tuple(fc.array(fc.constantFrom(...'a1**'), { maxLength: 2 }), fc.constantFrom(...'a1*>>'))
  .map(([start, end]) => [...start, end].join('.'));
const map = (fields) =>
  fc.record({
    parts: fc.uniqueArray(fc.tuple(pattern, fc.nat(5)), { selector: ([name]) => name, maxLength: 7, size: 'max' }),
    values: fc.array(fc.record(fields, { requiredKeys: [] }), { minLength: 6, maxLength: 6 }),
    fallback: fc.option(fc.record(fields, { requiredKeys: [] }), { nil: undefined, freq: 2 }),
  });
const attributes = (fields) =>
  Object.entries(fields)
    .map(([name, value]) => `${name}="${value}"`)
    .join(' ');

/** Parts that share a value become one composite entry. */
function xmlOf({ parts, values, fallback }, listName, entryOf) {
  const entries = values.map((value, index) => {
    const names = parts.filter(([, at]) => at === index).map(([name]) => name);
    return names.length > 0 ? entryOf(`queue="${names}"`, value) : '';
  });
  return within(listName, entries.join('')) + (fallback ? within('defaultEntry', entryOf('', fallback)) : '');
}

function allowedBy({ parts, values, fallback }) {
  const known = parts.map(([pattern, at]) => ({ names: namesOf(pattern), value: values[at] }));
  return (name) => {
    const matching = known.filter(({ names }) => names.includes(name));
    return matching.length === 0 ? [fallback] : matching.map(({ value }) => value);
  };
}

// Which entry that is, test/interop/policy-map.test.ts asks ActiveMQ itself.
test('every name gets one of the entries that match it, whole, and nothing from the others', async () => {
  const strategies = map({
    expiration: fc.nat(3),
    processExpired: fc.boolean(),
    queuePrefix: fc.constantFrom('X.', 'Y.'),
  });
  const retries = map({ maximumRedeliveries: fc.nat(3), redeliveryDelay: fc.nat(3) });
  const strategyEntry = (name, fields) =>
    `<policyEntry ${name}>${within('deadLetterStrategy', `<${fields.queuePrefix ? 'individual' : 'shared'}DeadLetterStrategy ${attributes(fields)}/>`)}</policyEntry>`;
  const retryEntry = (name, fields) => `<redeliveryPolicy ${name} ${attributes(fields)}/>`;

  const holds = async (strategyMap, retryMap) => {
    const xml =
      within('destinationPolicy policyMap', xmlOf(strategyMap, 'policyEntries', strategyEntry)) +
      within(
        'plugins redeliveryPlugin redeliveryPolicyMap redeliveryPolicyMap',
        xmlOf(retryMap, 'redeliveryPolicyEntries', retryEntry),
      );
    const { policyFor } = await imported(within('broker', xml));
    const [strategiesFor, retriesFor] = [allowedBy(strategyMap), allowedBy(retryMap)];
    for (const name of NAMES) {
      const { deadLetter, redelivery } = policyFor(name);
      const prefix = deadLetter.strategy === 'individual' ? deadLetter.queuePrefix : undefined;
      expect(
        strategiesFor(name).map((won) => [won?.queuePrefix, won?.expiration ?? 0, won?.processExpired ?? true].join()),
      ).toContain([prefix, deadLetter.expiration, deadLetter.processExpired].join());
      expect(
        retriesFor(name).map((won) =>
          (won ? [won.maximumRedeliveries ?? 6, won.redeliveryDelay ?? 1000] : [0, redelivery.redeliveryDelay]).join(),
        ),
      ).toContain([redelivery.maximumRedeliveries, redelivery.redeliveryDelay].join());
    }
  };
  await fc.assert(fc.asyncProperty(strategies, retries, holds), { seed: 1, numRuns: 150 });
});

test.each([
  ['the name itself', ['a.b', 'a.*', '>'], 'a.b', false],
  ['the narrower', ['a.>', '>'], 'a.>', false],
  ['the first by its text, of two that overlap', ['a.*', '*.b'], '*.b', false],
  ['a pattern, if the text of a composite sorts after it', ['c,a.b', 'a.*'], 'a.*', false],
  ['a composite, if its text sorts first', ['a.b,c', 'a.*'], 'a.b,c', false],
  ['the narrower, where ActiveMQ leaves it to chance', ['a.*', 'a.>'], 'a.*', true],
  ['the narrower, wherever it is in the file', ['a.>', 'a.*'], 'a.*', true],
])('a.b goes to %s', async (_, names, winner, isChance) => {
  const entries = names.map((name, at) => `<redeliveryPolicy queue="${name}" maximumRedeliveries="${at}"/>`);
  const path = 'broker plugins redeliveryPlugin redeliveryPolicyMap redeliveryPolicyMap redeliveryPolicyEntries';
  const { policyFor, notes } = await imported(within(path, entries.join('')));
  expect(names[policyFor('a.b').redelivery.maximumRedeliveries]).toBe(winner);
  expect(notes.includes('by chance')).toBe(isChance);
});
