import { expect, test } from 'vitest';
import { NO_BYTES } from '../../src/frames/frame.ts';
import { HeadWithValue } from '../../src/frames/head.ts';
import { Payload } from '../../src/frames/payload.ts';
import { Batch, UnsentFrame } from '../../src/transports/batch.ts';
import { writeBinaryHeader, writeFrameHeader } from '../../src/transports/websocket-frames.ts';

const [A, B] = [Buffer.from('a'), Buffer.from('b')];
const textOf = ({ buffer, ends }: Batch) => buffer.toString('latin1', 0, ends.at(-1));

/** What waits for each subscriber once the messages have been fanned out. */
function broadcast(bodies: string[], heads: Buffer[]): UnsentFrame[][] {
  const waiting = heads.map((): UnsentFrame[] => []);
  for (const body of bodies) {
    const payload = new Payload(Buffer.from(body), 0, NO_BYTES, true);
    for (const [n, head] of heads.entries()) waiting[n].push(UnsentFrame.of(head, payload, undefined));
  }
  return waiting;
}

test('subscribers with the same head and framing share one encoding', () => {
  const [first, , second] = broadcast(['1', '2'], [A, B, A]);
  const batch = Batch.of(first, undefined);
  expect(textOf(batch)).toBe('a1\0\na2\0\n');
  expect(Batch.of(second, undefined)).toBe(batch);
});

test('a subscriber that differs in its head, its framing or its messages gets its own', () => {
  const [a, b] = broadcast(['1', '2'], [A, B, A, B]);
  const after = (frames: UnsentFrame[], framing?: typeof writeFrameHeader) => {
    Batch.of(a, writeFrameHeader);
    return textOf(Batch.of(frames, framing));
  };
  expect(after(b, writeFrameHeader)).toBe('\x81\x03b1\0\x81\x03b2\0');
  expect(after(a, writeBinaryHeader)).toBe('\x82\x03a1\0\x82\x03a2\0');
  expect(after(a)).toBe('a1\0\na2\0\n');
  expect(after(a.slice(0, 1), writeFrameHeader)).toBe('\x81\x03a1\0');
  expect(after([a[0], b[1]], writeFrameHeader)).toBe('\x81\x03a1\0\x81\x03b2\0');
});

test('a shared encoding is not used again once its buffer has been, and a kept buffer is left alone', () => {
  const [a] = broadcast(['1'], [A, A]);
  const other = [UnsentFrame.of('xy', undefined, undefined)];
  Batch.of(a, undefined);
  Batch.of(other, undefined);
  const kept = Batch.of(a, undefined);
  kept.keepBuffer();
  Batch.of(other, undefined);
  expect(textOf(kept)).toBe('a1\0\n');
});

test.each([0, 9, 10, 99, 100, 2 ** 32, 2 ** 48 - 1, 'r-7'])('a head writes the value %s', (value) => {
  const frame = UnsentFrame.of(new HeadWithValue(A, value, '\n'), undefined, undefined);
  expect([textOf(Batch.of([frame], undefined)), frame.size]).toEqual([`a${value}\n\0\n`, `${value}`.length + 3]);
});
