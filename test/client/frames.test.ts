import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Frame, FrameReader } from '../../src/client/frames.ts';
import { Message } from '../../src/client/message.ts';

test('frames are read whole, wherever the stream is cut', () => {
  const bodies = fc.array(fc.uint8Array({ max: 12, maxLength: 20 }), { minLength: 1, maxLength: 5 });
  const property = fc.property(bodies, fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }), (sent, sizes) => {
    const stream = Buffer.concat(
      sent.flatMap((body) => [
        Buffer.from(`MESSAGE\nx-content-length:9\ncontent-length:${body.length}\n\n`),
        body,
        Buffer.from('\0\n\nRECEIPT\nreceipt-id:é\n\n\0'),
      ]),
    );
    const read: unknown[] = [];
    const reader = new FrameReader((frame) => read.push(frame.header('receipt-id') ?? frame.body));
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      const end = at + sizes[turn % sizes.length];
      reader.read(new Uint8Array(stream.subarray(at, end)).buffer);
      at = end;
    }
    expect(read).toEqual(sent.flatMap((body) => [body, 'é']));
  });
  fc.assert(property, { seed: 1 });
});

test('a header is found only by its whole name, and the first of two wins', () => {
  const frame = new Frame('MESSAGE\nnack:1\nacks:2\nnote:\\nack\\c3\nack:a\\\\b\nack:5\n__proto__:x\n\n', '');
  expect([frame.header('ack'), frame.header('id')]).toEqual(['a\\b', undefined]);
  expect(Object.entries(frame.headers()).sort()).toEqual([
    ['__proto__', 'x'],
    ['ack', 'a\\b'],
    ['acks', '2'],
    ['nack', '1'],
    ['note', '\nack:3'],
  ]);
});

test('a message that is logged shows its headers and body', () => {
  const message = new Message(new Frame('MESSAGE\na:1\n\n', 'text'));
  expect([JSON.stringify(message), inspect(message)]).toEqual([
    '{"headers":{"a":"1"},"body":"text"}',
    "{ headers: { a: '1' }, body: 'text' }",
  ]);
});
