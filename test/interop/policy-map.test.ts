import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { imported, within } from '../config/xml.ts';

// From Debian's libactivemq-java and what it depends on.
const JARS = ['activemq-client', 'activemq-broker', 'geronimo-jms_1.1_spec', 'hawtbuf', 'slf4j-api', 'slf4j-nop'];
const PROGRAM = fileURLToPath(new URL('Winners.java', import.meta.url));

const namesUpTo = (depth) =>
  depth === 0 ? [] : [...'a$z'].flatMap((word) => [word, ...namesUpTo(depth - 1).map((rest) => `${word}.${rest}`)]);
const NAMES = namesUpTo(3);

// `$` sorts before both wildcards, and `a` after them.
const pattern = fc
  .tuple(fc.array(fc.constantFrom(...'a$*'), { maxLength: 2 }), fc.constantFrom(...'a$*>>'))
  .map(([start, end]) => [...start, end].join('.'));
const composite = fc.uniqueArray(pattern, { minLength: 2, maxLength: 3 }).map(String);
const entries = fc.array(fc.oneof({ arbitrary: pattern, weight: 5 }, { arbitrary: composite, weight: 1 }), {
  minLength: 2,
  maxLength: 6,
});

/** For each map and each of NAMES, the positions of the entries that ActiveMQ chose. */
function winnersInActiveMq(maps: string[][]): number[][][] {
  const classPath = JARS.map((jar) => `/usr/share/java/${jar}.jar`).join(':');
  const input = maps.map((map) => map.join(' ')).join('\n');
  const output = execFileSync('java', ['-cp', classPath, PROGRAM, ...NAMES], { input, encoding: 'utf8' });
  return JSON.parse(`[${output.trim().split('\n')}]`);
}

/** Each entry is known by its `expiration`, which is its position plus one. */
async function importOf(map: string[]) {
  const xml = map.map(
    (name, at) =>
      `<policyEntry queue="${name}">${within('deadLetterStrategy', `<sharedDeadLetterStrategy expiration="${at + 1}"/>`)}</policyEntry>`,
  );
  const { policyFor, notes } = await imported(within('broker destinationPolicy policyMap policyEntries', xml.join('')));
  return { winnerOf: (name) => policyFor(name).deadLetter.expiration - 1, notes };
}

test("each queue gets an entry that ActiveMQ's PolicyMap gives it, and the import says where that is chance", async () => {
  const maps = fc.sample(entries, { seed: 1, numRuns: Number(process.env.MAPS ?? 400) });
  const theirs = winnersInActiveMq(maps);
  const wrong = [];
  for (const [index, map] of maps.entries()) {
    const { winnerOf, notes } = await importOf(map);
    for (const [at, name] of NAMES.entries()) {
      const [ours, allowed] = [winnerOf(name), theirs[index][at]];
      if (!allowed.includes(ours) || (allowed.length > 1 && !notes.includes('by chance')))
        wrong.push(`${map.join(' ')}: ${name} got ${ours}, ActiveMQ gave ${allowed}; ${notes}`);
    }
  }
  expect(wrong.slice(0, 10)).toEqual([]);
}, 600_000);

test('with a.* and a.>, ActiveMQ may give a.z to either', () => {
  const [winners] = winnersInActiveMq([['a.*', 'a.>']]);
  expect(winners[NAMES.indexOf('a.z')]).toEqual([0, 1]);
});
