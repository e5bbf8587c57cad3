import { expect, test } from 'vitest';
import { SendWindow } from '../../src/client/send-window.ts';

/** How many frames are under way after many have gone to a broker that reads one every `everyMs`. */
function settledWidth(everyMs: number, roundTripMs: number, frameBytes = 100) {
  const window = new SendWindow();
  const underWay: { writtenAt: number; answeredAt: number }[] = [];
  let [now, lastAnswerAt] = [0, 0];
  for (let answers = 0; answers < 20_000; answers++) {
    while (window.hasRoom) {
      window.add(frameBytes);
      lastAnswerAt = Math.max(now + roundTripMs, lastAnswerAt + everyMs);
      underWay.push({ writtenAt: now, answeredAt: lastAnswerAt });
    }
    const { writtenAt, answeredAt } = underWay.shift();
    now = answeredAt;
    window.answered(now - writtenAt);
    window.remove(frameBytes);
  }
  return underWay.length + 1;
}

test('a quick broker has 2,000 frames under way, however far off it is', () => {
  expect([settledWidth(0.01, 1), settledWidth(0.01, 600)]).toEqual([2000, 2000]);
});

test('at 200 frames a second, no more than half a second of them is under way', () => {
  expect(settledWidth(5, 1)).toBeLessThanOrEqual(100);
});

test('large frames are held to 8 MiB, and a larger one still goes', () => {
  expect([settledWidth(1, 1, 2 ** 20), settledWidth(1, 1, 2 ** 24)]).toEqual([8, 1]);
});
