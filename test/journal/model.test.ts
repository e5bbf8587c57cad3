import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeNumber, END, encodeNumber } from '../../src/journal/keys.ts';
import { Bench, PREFIX } from './support.ts';

const suffix = fc.nat(11);
const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ kind: fc.constant('set'), suffix }) },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('delete'), suffix }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('page'), suffix, count: fc.integer({ min: 1, max: 5 }) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('lookUp'), suffix }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('flush') }) },
  { weight: 5, arbitrary: fc.record({ kind: fc.constant('wait'), ms: fc.constantFrom(0, 1, 5, 40, 3000) }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('crash'), unflushed: fc.constantFrom('forget', 'keep') }) },
);
const delay = fc.constantFrom(0, 3, 50, 4000);
const delays = fc.tuple(delay, delay, delay);

const inOrder = (model: Map<number, string>) => [...model].sort(([a], [b]) => a - b);

test('reads agree with a map however slow the disk, and a crash leaves a moment no older than the last receipt', async () => {
  const steps = fc.array(step, { minLength: 20, maxLength: 80 });
  const property = fc.asyncProperty(steps, delays, fc.boolean(), async (script, [readMs, writeMs, saveMs], hasLog) => {
    const bench = await Bench.open({ hasLog });
    const slowDown = (isSlow: boolean) => {
      bench.disk.reads.delayMs = () => (isSlow ? readMs : 0);
      bench.disk.writes.delayMs = () => (isSlow ? writeMs : 0);
      bench.disk.checkpoints.delayMs = () => (isSlow ? saveMs : 0);
    };
    let model = new Map<number, string>();
    let moments = [inOrder(model)];
    let confirmed = 0;
    let answers: (() => void)[] = [];
    slowDown(true);

    for (const [index, next] of script.entries()) {
      const { journal } = bench;
      if (next.kind === 'set') {
        if (model.has(next.suffix) || index % 3 === 0) bench.put(next.suffix, `text ${index}`);
        else bench.add(next.suffix, `text ${index}`);
        moments.push(inOrder(model.set(next.suffix, `text ${index}`)));
      } else if (next.kind === 'delete') {
        bench.delete(next.suffix);
        model.delete(next.suffix);
        moments.push(inOrder(model));
      } else if (next.kind === 'page') {
        const from = encodeNumber(next.suffix);
        void journal.reader.page(PREFIX, from, END, { count: next.count, bytes: 1000 }).then((take) =>
          answers.push(() => {
            const { entries, next: to = END } = take();
            const expected = inOrder(model).filter(([at]) => encodeNumber(at) >= from && encodeNumber(at) < to);
            expect(entries.map(([at, value]) => [decodeNumber(at), String(value)])).toEqual(expected);
            expect(entries.length).toBeLessThanOrEqual(next.count);
            expect(to > from).toBe(true);
          }),
        );
      } else if (next.kind === 'lookUp') {
        const key = [PREFIX, encodeNumber(next.suffix)] as const;
        void journal.reader.lookUp([key]).then((lookUp) => {
          answers.push(() => expect(lookUp(...key)?.toString()).toBe(model.get(next.suffix)));
        });
      } else if (next.kind === 'flush') {
        const moment = moments.length - 1;
        journal.afterFlush(() => {
          confirmed = moment;
        });
      } else if (next.kind === 'wait') {
        await bench.clock.advance(next.ms);
      } else if (next.kind === 'crash') {
        slowDown(false);
        await bench.crash(next.unflushed);
        const texts = await bench.texts({ count: 3, bytes: 1000 });
        const found = moments
          .slice(confirmed)
          .find((moment) => String(moment.map(([, text]) => text)) === String(texts));
        expect(found).toBeDefined();
        model = new Map(found);
        [moments, confirmed, answers] = [[inOrder(model)], 0, []];
        slowDown(true);
      }
      // An answer holds however much later it is taken.
      if (index % 7 < 3) for (const check of answers.splice(0)) check();
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 200 });
});
