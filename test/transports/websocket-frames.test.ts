import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Sender } from 'ws';
import { WebSocketReader } from '../../src/transports/websocket-frames.ts';

const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 };

/** A client's frame, as the ws library writes it. */
function frame(opcode: number, payload: Buffer, fin = true, mask = Uint8Array.of(1, 2, 3, 4)): Buffer {
  const generateMask = (into: Buffer) => into.set(mask);
  return Buffer.concat(Sender.frame(payload, { opcode, fin, mask: true, readOnly: true, generateMask }));
}

type Event = [kind: 'text' | 'binary' | 'ping' | 'pong' | 'close' | 'broken', hex: string];

/** Joins neighbouring data of one type, since it may be handed over in any pieces. */
function note(events: Event[], kind: Event[0], bytes: Buffer): void {
  const last = events.at(-1);
  if (last?.[0] === kind && (kind === 'text' || kind === 'binary')) last[1] += bytes.toString('hex');
  else if (bytes.length > 0 || (kind !== 'text' && kind !== 'binary')) events.push([kind, bytes.toString('hex')]);
}

/** Reads `stream` in pieces of these sizes, over and over. What is handed over is looked at only at the end. */
function eventsOf(stream: Buffer, sizes: number[]): Event[] {
  const handed: [Event[0], Buffer][] = [];
  const reader = new WebSocketReader({
    data: (bytes, isBinary) => handed.push([isBinary ? 'binary' : 'text', bytes]),
    receivePing: (bytes) => handed.push(['ping', bytes]),
    receivePong: (bytes) => handed.push(['pong', bytes]),
    closing: (code) => handed.push(['close', Buffer.from(String(code))]),
    protocolError: () => handed.push(['broken', Buffer.of()]),
  });
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    const from = at;
    at += sizes[turn % sizes.length];
    reader.read(Buffer.from(stream.subarray(from, at)));
  }
  const events: Event[] = [];
  for (const [kind, bytes] of handed) note(events, kind, bytes);
  return events;
}

const mask = fc.uint8Array({ minLength: 4, maxLength: 4 });
const payload = (size: fc.Arbitrary<number>) =>
  fc.tuple(size, fc.uint8Array({ minLength: 1 })).map(([length, pattern]) => Buffer.alloc(length, pattern));
const control = fc.record({
  kind: fc.constantFrom('ping' as const, 'pong' as const),
  bytes: payload(fc.nat(125)),
  key: mask,
});
const fragment = fc.record({
  bytes: payload(fc.oneof({ arbitrary: fc.nat(20), weight: 5 }, fc.constantFrom(125, 126, 127, 65_535, 65_536))),
  key: mask,
  after: fc.array(control, { maxLength: 2 }),
});
const message = fc.record({
  kind: fc.constantFrom('text' as const, 'binary' as const),
  fragments: fc.array(fragment, { minLength: 1, maxLength: 3 }),
});
const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 16 }), fc.integer({ min: 1, max: 200_000 })), {
  minLength: 1,
});

test('messages and control frames come out in order, however they are fragmented and cut', () => {
  const property = fc.property(fc.array(message, { maxLength: 5 }), sizes, (messages, cuts) => {
    const [frames, expected] = [[] as Buffer[], [] as Event[]];
    for (const { kind, fragments } of messages) {
      for (const [n, { bytes, key, after }] of fragments.entries()) {
        frames.push(
          frame(n > 0 ? OPCODE.continuation : OPCODE[kind], bytes, n === fragments.length - 1, key),
          ...after.map((one) => frame(OPCODE[one.kind], one.bytes, true, one.key)),
        );
        note(expected, kind, bytes);
        for (const each of after) note(expected, each.kind, each.bytes);
      }
    }
    expect(eventsOf(Buffer.concat(frames), cuts)).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

const [NOTHING, HELLO] = [Buffer.of(), Buffer.from('hello')];

test.each<[string, Buffer[]]>([
  ['no mask', [Buffer.of(0x81, 1, 65)]],
  ...[0x40, 0x20, 0x10].map((bit) => [`the reserved bit ${bit}`, [Buffer.of(0x81 | bit, 0x80, 0, 0, 0, 0)]]),
  ['a fragment of a ping', [frame(OPCODE.ping, HELLO, false)]],
  ...[3, 7, 11, 15].map((opcode) => [`the opcode ${opcode}`, [frame(opcode, HELLO)]]),
  ['a continuation of nothing', [frame(OPCODE.continuation, HELLO)]],
  ['a message inside another', [frame(OPCODE.text, NOTHING, false), frame(OPCODE.text, HELLO)]],
  ['a control frame of over 125 bytes', [frame(OPCODE.ping, Buffer.alloc(126))]],
  ['half a close code', [frame(OPCODE.close, Buffer.of(3))]],
  ...[999, 1004, 1005, 1006, 1015, 2999, 5000].map((code) => [
    `the close code ${code}`,
    [frame(OPCODE.close, Buffer.of(code >> 8, code))],
  ]),
  ['a reason for closing that is not UTF-8', [frame(OPCODE.close, Buffer.of(3, 232, 255))]],
])('after a frame with %s, nothing more is read', (_, illegal) => {
  const stream = Buffer.concat([frame(OPCODE.text, HELLO), ...illegal, frame(OPCODE.text, HELLO)]);
  for (const size of [1, 2, 3, 12, 1000]) {
    expect(eventsOf(stream, [size])).toEqual([
      ['text', HELLO.toString('hex')],
      ['broken', ''],
    ]);
  }
});

test.each([
  [1001, Buffer.of(3, 233, 65)],
  [undefined, NOTHING],
  [4999, Buffer.of(19, 135)],
])('after a close frame whose code reads as %s, nothing more is read', (code, body) => {
  const stream = Buffer.concat([frame(OPCODE.close, body), frame(OPCODE.pong, HELLO), frame(OPCODE.text, HELLO)]);
  for (const size of [1, 3, 1000]) {
    expect(eventsOf(stream, [size])).toEqual([['close', Buffer.from(String(code)).toString('hex')]]);
  }
});
