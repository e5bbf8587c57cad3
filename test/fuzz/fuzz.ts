import { Random } from '../simulation/random.ts';

export interface Target {
  /** Sound inputs, to be spoiled. */
  samples: Buffer[];
  /** Pieces that mean something to the reader. */
  words?: string[];
  /** The kinds of error with which it may refuse an input. */
  refusals: (new (
    ...args: never[]
  ) => Error)[];
  /** Reads an input, and asserts what must hold of the result. */
  read(input: Buffer, random: Random): unknown;
}

const MOST_INPUT_BYTES = 1 << 16;
const EDGES = [0, 1, 10, 13, 127, 128, 255];

type Mutation = (input: Buffer, at: number, random: Random, target: Target) => Buffer;

const spliced = (input: Buffer, at: number, dropped: number, added: Uint8Array = Buffer.alloc(0)) =>
  Buffer.concat([input.subarray(0, at), added, input.subarray(at + dropped)]);

const wordOf = (random: Random, { words = ['\xff\xff\xff\xff', '\0\0\0\0'] }: Target) =>
  Buffer.from(random.pick(words), 'latin1');

const MUTATIONS: [weight: number, Mutation][] = [
  [20, (input, at, random) => spliced(input, at, 1, Buffer.of(input[at] ^ (1 << random.between(0, 7))))],
  [10, (input, at, random) => spliced(input, at, random.between(0, 1), Buffer.of(random.pick(EDGES)))],
  [15, (input, at, random) => spliced(input, at, random.between(1, 8))],
  [5, (input, at) => input.subarray(0, at)],
  [30, (input, at, random, target) => spliced(input, at, random.between(0, 4), wordOf(random, target))],
  [10, (input, at, random, { samples }) => spliced(input, at, 0, random.pick(samples).subarray(random.between(0, 40)))],
  // Long runs are what find deep recursion and quadratic time.
  [
    1,
    (input, at, random, target) =>
      spliced(input, at, 0, Buffer.alloc(random.between(1, 16_000), wordOf(random, target))),
  ],
];

/** Feeds a target its inputs numbered `from` on. Each depends only on its number, so a failure can be replayed. */
export async function fuzz(target: Target, count: number, from = 0) {
  const outcome = { read: 0, refused: 0, slowestMs: 0 };
  for (let number = from; number < from + count; number++) {
    const random = new Random(number);
    let input = random.pick(target.samples);
    for (let left = random.pick([1, 1, 2, 3, 8]); left > 0; left--) {
      const mutate = random.weighted(MUTATIONS);
      input = mutate(input, random.between(0, input.length), random, target).subarray(0, MOST_INPUT_BYTES);
    }
    const startedAt = performance.now();
    try {
      await target.read(input, random);
      outcome.read++;
    } catch (cause) {
      if (!target.refusals.some((kind) => cause instanceof kind)) {
        throw new Error(`Input ${number} fails: ${JSON.stringify(input.toString('latin1', 0, 400))}`, { cause });
      }
      outcome.refused++;
    }
    outcome.slowestMs = Math.max(outcome.slowestMs, performance.now() - startedAt);
  }
  return outcome;
}
