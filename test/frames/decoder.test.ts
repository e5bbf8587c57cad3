import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Decoder } from '../../src/frames/decoder.ts';
import type { Version } from '../../src/frames/frame.ts';
import { StompError } from '../../src/runtime/errors.ts';
import { encode } from '../support/wire.ts';

const ROOMY = { maxFrameBytes: 1 << 20, maxHeaderBytes: 1 << 16 };
const SEEDED = { seed: 61613, numRuns: 200 };

/** The frames in the chunks, and then the code of the error that ended them, if one did. */
function read(chunks: (string | Buffer)[], version: Version = '1.2', limits = ROOMY) {
  const decoder = new Decoder(limits);
  decoder.version = version;
  const found: unknown[] = [];
  try {
    for (const chunk of chunks) {
      decoder.push(Buffer.from(chunk));
      for (let frame = decoder.next(); frame; frame = decoder.next()) {
        found.push([frame.command, Object.fromEntries(frame.headers), frame.body.toString('latin1')]);
      }
    }
  } catch (error) {
    if (!(error instanceof StompError)) throw error;
    found.push(error.code);
  }
  return found;
}

function cut(input: Buffer, places: number[]) {
  const edges = [0, ...places.map((place) => place % (input.length + 1)).sort((a, b) => a - b), input.length];
  return edges.slice(1).map((end, n) => input.subarray(edges[n], end));
}

const valueIn = (line: string, version: Version) => read([`SEND\n${line}\n\n\0`], version)[0];

describe('however the input is cut', () => {
  test('every way of cutting a short stream gives the same frames', () => {
    const input = Buffer.from('\nA\r\né:\n\r\n\0B\n\n\0');
    const outcomes = new Set<string>();
    for (let way = 0; way < 2 ** (input.length - 1); way++) {
      const places = [...input.keys()].filter((at) => way & (1 << at)).map((at) => at + 1);
      outcomes.add(JSON.stringify(read(cut(input, places))));
    }
    expect([...outcomes]).toEqual(['[["A",{"é":""},""],["B",{},""]]']);
  });

  const awkward = fc.constantFrom('a', ':', '\\', '\n', '\r', ' ', 'c', 'n', 'é', '折', '🐎');
  const anyFrame = fc.record({
    headers: fc.dictionary(fc.string({ unit: awkward, minLength: 1 }), fc.string({ unit: awkward })),
    body: fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)),
    isCounted: fc.boolean(),
    gap: fc.constantFrom('', '\n', '\r\n', '\n\n\r\n'),
  });

  test('any frames come back as they were written', () => {
    const check = fc.property(fc.array(anyFrame, { maxLength: 4 }), fc.array(fc.nat()), (frames, places) => {
      const sent = frames.map(({ headers, body, isCounted, gap }) => ({
        headers: { ...headers, 'content-length': isCounted || body.includes(0) ? String(body.length) : undefined },
        body,
        gap: Buffer.from(gap),
      }));
      const input = Buffer.concat(sent.flatMap(({ headers, body, gap }) => [gap, encode('SEND', headers, body)]));
      const expected = sent.map(({ headers, body }) => ['SEND', headers, body.toString('latin1')]);
      expect(read(cut(input, places))).toEqual(expected);
      expect(read(cut(input, [...input.keys()]))).toEqual(expected);
    });
    fc.assert(check, SEEDED);
  });

  test('bad input meets the same end', () => {
    const piece = fc.constantFrom('SEND\n', '\n', '\r', '\0', 'a:b\n', 'content-length:2\n', ':', '\\', 'xy', 'é');
    const versions = fc.constantFrom<Version>('1.0', '1.1', '1.2');
    const ends = new Set<unknown>();
    const check = fc.property(
      fc.array(piece, { maxLength: 25 }),
      fc.array(fc.nat()),
      versions,
      (pieces, at, version) => {
        const input = Buffer.from(pieces.join(''));
        const found = read([input], version);
        expect(read(cut(input, at), version)).toEqual(found);
        ends.add(Array.isArray(found.at(-1)) ? 'a frame' : found.at(-1));
      },
    );
    fc.assert(check, { ...SEEDED, numRuns: 2000 });
    expect([...ends]).toEqual(expect.arrayContaining(['a frame', 'bad-frame']));
  });

  test('chunks may pile up before any is read', () => {
    const decoder = new Decoder(ROOMY);
    for (const chunk of ['A\n\nfi', '', 'rst\0B\n', '\nsecond\0']) decoder.push(Buffer.from(chunk));
    expect([decoder.next(), decoder.next(), decoder.next()].map((frame) => frame?.body.toString())).toEqual([
      'first',
      'second',
      undefined,
    ]);
    expect(decoder.heldBytes).toBe(0);
  });
});

describe('headers', () => {
  test('the first of a repeated header wins, for content-length too', () => {
    expect(read(['SEND\na:1\na:2\ncontent-length:1\ncontent-length:3\n\nx\0'])).toEqual([
      ['SEND', { a: '1', 'content-length': '1' }, 'x'],
    ]);
  });

  test.each<[Version, string, object]>([
    ['1.0', ' a : b ', { a: 'b' }],
    ['1.1', 'a: b ', { a: ' b ' }],
    ['1.2', 'a: b ', { a: ' b ' }],
    ['1.2', 'a:b:c', { a: 'b:c' }],
    ['1.2', 'a:', { a: '' }],
    ['1.0', 'a:\\n\\c\\\\', { a: '\\n\\c\\\\' }],
    ['1.1', 'a\\c:\\n\\c\\\\', { 'a:': '\n:\\' }],
    ['1.1', 'a:C:\\temp\\r\\', { a: 'C:\\temp\\r\\' }],
    ['1.2', 'a:\\r\\n\\c\\\\n', { a: '\r\n:\\n' }],
  ])('in %s, %j is %j', (version, line, headers) => {
    expect(valueIn(line, version)).toEqual(['SEND', headers, '']);
  });

  test.each(['a:\\t', 'a:b\\', 'a\\x:b', 'no colon', ':no name', 'a:\0'])('in 1.2, %j is an error', (line) => {
    expect(valueIn(line, '1.2')).toBe('bad-frame');
  });

  test.each(['-1', '1.5', '1e3', '0x10', 'ten', ''])('a content-length of %j is an error', (length) => {
    expect(valueIn(`content-length:${length}`, '1.2')).toBe('bad-header');
  });

  test('content-length counts bytes', () => {
    expect(read(['SEND\ncontent-length:2\n\n折扣\0'])).toEqual(['bad-frame']);
    expect(read(['SEND\ncontent-length:6\n\n折扣\0'])).toEqual([['SEND', expect.anything(), expect.any(String)]]);
  });
});

describe('limits', () => {
  const limits = { maxFrameBytes: 100, maxHeaderBytes: 40 };
  const wholeAndByBytes = (text: string) => [read([text], '1.2', limits), read([...text], '1.2', limits)].flat();
  const accepted = [expect.any(Array), expect.any(Array)];

  test('a frame may be just as large as the limit', () => {
    expect(wholeAndByBytes(`SEND\n\n${'x'.repeat(94)}\0`)).toEqual(accepted);
    expect(wholeAndByBytes(`SEND\n\n${'x'.repeat(95)}`)).toEqual(['frame-too-large', 'frame-too-large']);
  });

  test('so may its headers', () => {
    expect(wholeAndByBytes(`SEND\na:${'x'.repeat(31)}\n\n\0`)).toEqual(accepted);
    expect(wholeAndByBytes(`SEND\na:${'x'.repeat(34)}`)).toEqual(['headers-too-large', 'headers-too-large']);
  });

  test('a size is refused from content-length, before any of the body', () => {
    expect(wholeAndByBytes('SEND\ncontent-length:99\n\n')).toEqual(['frame-too-large', 'frame-too-large']);
  });

  test('heart-beats count towards no frame', () => {
    expect(wholeAndByBytes(`${'\n'.repeat(500)}SEND\n\n\0`)).toEqual(accepted);
  });

  test('announcing a large body claims no memory', () => {
    const decoder = new Decoder(ROOMY);
    decoder.push(Buffer.from('SEND\ncontent-length:1000000\n\nx'));
    expect(decoder.next()).toBeUndefined();
    expect(decoder.heldBytes).toBeLessThan(100);
  });
});
