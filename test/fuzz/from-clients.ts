import assert from 'node:assert/strict';
import { Decoder } from '../../src/frames/decoder.ts';
import type { Frame, Version } from '../../src/frames/frame.ts';
import { readHeaders, writeHeaders } from '../../src/frames/headers.ts';
import { parseAddress, parseSubscribed, splitComposite } from '../../src/names/address.ts';
import { PatternTree } from '../../src/names/pattern-tree.ts';
import { StompError } from '../../src/runtime/errors.ts';
import { compileSelector } from '../../src/selectors/selector.ts';
import { WebSocketReader } from '../../src/transports/websocket-frames.ts';
import type { Target } from './fuzz.ts';

const LIMITS = { maxFrameBytes: 8192, maxHeaderBytes: 2048 };
const VERSIONS: Version[] = ['1.0', '1.1', '1.2'];

const bytesOf = (...texts: string[]) => texts.map((text) => Buffer.from(text));

function decode(chunks: Buffer[], version: Version) {
  const decoder = new Decoder(LIMITS);
  decoder.version = version;
  const frames: Frame[] = [];
  try {
    for (const chunk of chunks) {
      decoder.push(chunk);
      for (let frame = decoder.next(); frame; frame = decoder.next()) frames.push(frame);
      assert(decoder.heldBytes <= LIMITS.maxFrameBytes, 'It holds more than a frame.');
    }
  } catch (error) {
    if (error instanceof StompError) return { frames, error };
    throw error;
  }
  return { frames };
}

/** Where the stream is cut changes nothing, and no header can become two on its way to another client. */
export const frames: Target = {
  samples: bytesOf(
    'CONNECT\naccept-version:1.1,1.2\nheart-beat:0,0\n\n\0\n',
    'SEND\r\ndestination:/queue/é\r\ncontent-length:3\r\n\r\na\0b\0',
    'SEND\nnote\\c:one\\ntwo\\\\\nnote: again \n\nbody\0\n\nACK\nid:7\n\n\0',
  ),
  words: ['\n', '\r\n', '\0', ':', '\\', '\\n', '\\r', 'content-length:', '9', '-1', '1e3', ' ', '\xc3', 'a:b\n'],
  refusals: [StompError],
  read(input, random) {
    const version = random.pick(VERSIONS);
    const at = random.between(0, input.length);
    const whole = decode([input], version);
    const cut = decode([input.subarray(0, at), input.subarray(at, at + 1), input.subarray(at + 1)], version);
    assert.deepEqual(cut.frames, whole.frames);
    assert.equal(Boolean(cut.error), Boolean(whole.error));
    for (const { headers } of whole.frames) {
      const theirs = random.pick(VERSIONS);
      const lines = writeHeaders(headers, theirs);
      assert(!lines.includes('\0') && readHeaders(`${lines}\n`, theirs).size <= headers.size);
    }
    if (whole.error) throw whole.error;
  },
};

function unwrap(chunks: Buffer[]) {
  const heard = { text: '', binary: '', controls: [] as string[], isBroken: false };
  const reader = new WebSocketReader({
    data(bytes, isBinary) {
      assert(!heard.isBroken);
      heard[isBinary ? 'binary' : 'text'] += bytes.toString('latin1');
    },
    receivePing: (payload) => heard.controls.push(`ping ${payload.toString('latin1')}`),
    receivePong: (payload) => heard.controls.push(`pong ${payload.toString('latin1')}`),
    closing: (code) => heard.controls.push(`close ${code}`),
    protocolError: () => Object.assign(heard, { isBroken: true }),
  });
  // It overwrites what it reads.
  for (const chunk of chunks) reader.read(Buffer.from(chunk));
  return heard;
}

/** Where the stream is cut changes nothing. */
export const webSocketFrames: Target = {
  samples: [
    '\x81\x85maskhello\x82\xfe\0\x03maskabc\x88\x82mask\x03\xe8',
    '\x01\x83maskone\x89\x84maskping\0\x80mask\x80\xff\0\0\0\0\0\0\0\x09masktwo three',
  ].map((text) => Buffer.from(text, 'latin1')),
  words: ['\x81\x80mask', '\x8a\x80mask', '\x80', '\xfe', '\xff', '\xff\xff\xff\xff', '\0'],
  refusals: [StompError],
  read(input, random) {
    const at = random.between(0, input.length);
    const whole = unwrap([input]);
    assert.deepEqual(unwrap([input.subarray(0, at), input.subarray(at, at + 1), input.subarray(at + 1)]), whole);
    if (whole.isBroken) throw new StompError('bad-frame', 'It is not WebSocket.');
  },
};

/** One that compiles gives an answer, whatever the headers hold. */
export const selectors: Target = {
  samples: bytesOf(
    "region = 'eu' AND (n + 2) * -3.5e1 > 0x1F",
    "name NOT LIKE 'a!%_%z' ESCAPE '!' OR \"odd name\" IS NOT NULL",
    "JMSPriority BETWEEN 1 AND 9L AND kind IN ('a', 'it''s') AND NOT done",
    'n / m % 7 <> 9223372036854775807 OR flag = TRUE',
  ),
  words: [
    '(',
    ')',
    "'",
    '"',
    ' NOT ',
    ' AND a',
    ' OR ',
    '-',
    '+1',
    '%',
    '_',
    '%a',
    ',',
    '0',
    '.',
    'e9',
    ' LIKE ',
    '\xf0\x9f\x90\x8e',
  ],
  refusals: [StompError],
  read(input, random) {
    const { selects } = compileSelector(input.toString());
    const values = [undefined, '', '0', '-1', '1e999', '9223372036854775808', 'true', 'eu', 'a'.repeat(2000)];
    assert.equal(typeof selects({ header: () => random.pick(values) }), 'boolean');
  },
};

/** A name has one meaning, reaches no other user's inbox, and is found by just the patterns that cover it. */
export const names: Target = {
  samples: bytesOf(
    '/queue/orders.eu.>',
    '/topic/news.*.uk, plain',
    '/user/b%2Fob/queue/inbox',
    '/user/topic/a.b',
    '/temp-queue/1',
  ),
  words: ['.', '*', '>', ',', '/', '%', '%2F', '%ff', '/user/', '/queue/', '/topic/', '/remote-temp-topic/', ' ', '.a'],
  refusals: [StompError],
  read(input, random) {
    const isSubscribing = random.chance(0.5);
    for (const part of splitComposite(input.toString())) {
      const address = isSubscribing ? parseSubscribed(part, 'ann') : parseAddress(part);
      assert.deepEqual(parseAddress(address.full), address);
      if (isSubscribing && address.scope === 'user') assert(address.full.startsWith('/user/ann/'));
      const other = parseAddress(random.pick(['/queue/orders.eu', '/queue/orders.*.a', '/topic/news.a.uk']));
      const tree = new PatternTree<true>();
      tree.add(address, true);
      assert.equal(tree.find(address).length, 1);
      assert.equal(tree.find(other).length > 0, address.covers(other));
    }
  },
};
