import assert from 'node:assert/strict';
import { createAccess } from '../../src/access/create-access.ts';
import { Edge } from '../../src/cluster/edge.ts';
import { Leader } from '../../src/cluster/leader.ts';
import { BOTH_WAYS, STREAM_VERSION, TO_EDGE, TO_LEADER } from '../../src/cluster/record-kinds.ts';
import { BadRecord, RecordReader, RecordWriter } from '../../src/cluster/records.ts';
import { withDefaults } from '../../src/config/defaults.ts';
import { Engine } from '../../src/sessions/engine.ts';
import { acceptTcp } from '../../src/transports/tcp.ts';
import { TestClock } from '../support/clock.ts';
import { MemoryDisk } from '../support/memory-store.ts';
import { socketPair } from '../support/socket-pair.ts';
import type { Target } from './fuzz.ts';

const clock = new TestClock();
const log = { debug() {}, info() {}, warn() {}, error: (_: object, message: string) => assert.fail(message) };
const settings = withDefaults({ destinations: [{ match: '/queue/>', maxMessages: 3 }] });
const WORDS = ['\xff\xff\xff\xff', '\0\0\0\0', '\0', '\x01', '"', 'null', '{}', '[]', '-1', '.>', '\n', '#sync\n\n\0'];

/** A stream from its start. */
function sample(write: (writer: RecordWriter) => void): Buffer {
  const writer = new RecordWriter().begin(BOTH_WAYS.hello, 0).count(STREAM_VERSION);
  write(writer);
  return Buffer.concat(writer.take());
}

const subscription = (record: RecordWriter, id: string, selector = '') =>
  record.text(id).text(selector).flag(false).count(1).text('/topic/news.>');

const OPENING = {
  id: 'a-1_1',
  version: '1.2',
  identity: { user: 'ann', groups: ['g'], isVisitor: true, claims: '{"a":1}', segments: [['a', ['1']]] },
  retryOverrides: { maximumRedeliveries: 1 },
  takesRefusalsInReceipts: true,
  remoteAddress: '::1',
  subscribesToReplies: true,
  answeredPing: 1,
};
const RULES = {
  rules: [{ match: '/topic/news.>', read: ['g'], write: ['g'] }],
  quotas: [{ group: 'g', subscriptions: 5 }],
  authorize: { match: ['/queue/>'], isNew: true },
};

const FROM_AN_EDGE = [
  sample((writer) => {
    writer.begin(TO_LEADER.rules, 0).json(null).begin(TO_LEADER.window, 0).number(4096);
    writer.begin(TO_LEADER.open, 1).json(OPENING);
    writer.begin(TO_LEADER.frames, 1).head('SUBSCRIBE\nid:1\ndestination:/queue/a\n\n\0');
    writer.head('SEND\ndestination:/queue/a\npersistent:false\nreceipt:r\n\nhello\0#sync\n\nnull\0');
    writer.begin(TO_LEADER.outcome, 1).number(1).byte(0).number(0).begin(TO_LEADER.credit, 1).number(50);
    writer.begin(TO_LEADER.pong, 1).number(2).begin(TO_LEADER.slowed, 1).number(5).begin(TO_LEADER.end, 1).byte(0);
  }),
  sample((writer) => {
    writer.begin(TO_LEADER.rules, 0).json(RULES).begin(TO_LEADER.online, 0).text('ann');
    subscription(writer.begin(TO_LEADER.open, 2).json(OPENING), 'é', 'n > 1');
    writer.begin(TO_LEADER.frames, 2).head(`#recheck\n\n${JSON.stringify(OPENING.identity)}\0`);
    writer.head('#refuse-frame\n\n{"code":"forbidden","message":"No.","command":"SEND","headers":[["receipt","r"]]}\0');
    writer
      .head('SEND\ndestination:/queue/a\n\n\0')
      .begin(TO_LEADER.answer, 0)
      .number(1)
      .flag(true)
      .json({ allow: true });
    writer.begin(TO_LEADER.unsubscribed, 0).flag(true).text('ann').text('/topic/news.>');
    writer.begin(TO_LEADER.offline, 0).text('ann');
  }),
  sample((writer) => {
    writer.begin(TO_LEADER.rules, 0).json(null).begin(TO_LEADER.open, 3).json(OPENING);
    writer.begin(TO_LEADER.frames, 3).head('SUBSCRIBE\nid:1\ndestination:/topic/a\n\n\0').begin(TO_LEADER.pack, 3);
  }),
];

const MESSAGE = Buffer.from('destination:/topic/news.a\nn:2\nnote:a\\cb\n\nhello');
const FROM_THE_LEADER = [
  sample((writer) => {
    subscription(writer.begin(TO_EDGE.subscribe, 1), 'one', 'n > 1');
    writer.begin(TO_EDGE.publication, 0).text('/topic/news.a').text('a-1').number(7).flag(true).count(0).flag(false);
    writer.flag(true).count(MESSAGE.length).bytes(MESSAGE);
    writer.begin(TO_EDGE.unpack, 0).text('/topic/news.>').begin(TO_EDGE.unsubscribe, 1).text('one');
    writer.begin(TO_EDGE.idle, 1).number(0).begin(TO_EDGE.question, 0).number(1).byte(1).json({ user: 'ann' });
  }),
  sample((writer) => {
    writer.begin(TO_EDGE.frame, 1).head('RECEIPT\nreceipt-id:r\n\n').begin(TO_EDGE.synced, 1);
    writer.begin(TO_EDGE.message, 1).byte(1).flag(true).count(MESSAGE.length).bytes(MESSAGE);
    writer.begin(TO_EDGE.credit, 1).number(10).number(8192).begin(TO_EDGE.debit, 1).byte(1).number(10);
    writer.begin(TO_EDGE.hold, 1).flag(true).begin(TO_EDGE.recall, 1).flag(true).number(1);
    writer.begin(TO_EDGE.dropMessages, 1).begin(TO_EDGE.close, 1).text('ERROR\n\n').begin(TO_EDGE.hold, 1).flag(false);
    writer.begin(TO_EDGE.farewell, 0).byte(1);
  }),
];
const HELLO_BYTES = sample(() => {}).length;

function recordsIn(chunks: Buffer[]) {
  const reader = new RecordReader(1 << 16);
  const records: unknown[] = [];
  for (const chunk of chunks) {
    reader.push(chunk);
    for (let record = reader.next(); record; record = reader.next())
      records.push([record.kind, record.channel, record.bytes().toString('latin1')]);
  }
  return records;
}

/** Where the stream is cut changes nothing. */
export const streamRecords: Target = {
  samples: [...FROM_AN_EDGE, ...FROM_THE_LEADER],
  refusals: [BadRecord],
  read(input, random) {
    const at = random.between(0, input.length);
    const whole = recordsIn([input]);
    assert.deepEqual(recordsIn([input.subarray(0, at), input.subarray(at, at + 1), input.subarray(at + 1)]), whole);
  },
};

let leading: Promise<{ engine: Engine; leader: Leader }> | undefined;

async function lead() {
  const access = await createAccess(settings, clock);
  const opening = Engine.open({ store: new MemoryDisk(clock).open(), settings, access, clock, random: () => 0.5, log });
  await clock.settle();
  const engine = await opening;
  return { engine, leader: new Leader(engine, log) };
}

/** Whatever an edge sends, the leader goes on, and keeps nothing of that edge once it has gone. */
export const streamToLeader: Target = {
  samples: FROM_AN_EDGE,
  words: WORDS,
  refusals: [BadRecord],
  async read(input) {
    leading ??= lead();
    const { engine, leader } = await leading;
    const { client, server } = socketPair();
    const linked = leader.accept(server, { isWorker: true });
    client.on('error', () => {}).resume();
    server.emit('data', input);
    await clock.settle();
    linked.drop('The input has ended.');
    await clock.settle();
    const reason = await linked.closed;
    const { memory, topics } = engine.core;
    assert.deepEqual(
      [linked.connections.size, topics.byName.size, memory.connections, memory.clients.bytes],
      [0, 0, 0, 0],
    );
    if (reason instanceof BadRecord) throw reason;
  },
};

/** Whatever the leader sends, an edge with a client goes on or fails in good order. */
export const streamToEdge: Target = {
  samples: FROM_THE_LEADER.map((stream) => stream.subarray(HELLO_BYTES)),
  words: WORDS,
  refusals: [BadRecord],
  async read(input, random) {
    const [{ client: stream, server }, page] = [socketPair(), socketPair()];
    const opening = Edge.open({ stream, settings, access: await createAccess(settings, clock), clock, log });
    for (const socket of [server, page.client]) socket.on('error', () => {}).resume();
    stream.emit(
      'data',
      sample((writer) => writer.begin(TO_EDGE.welcome, 0).text('a-1_')),
    );
    const edge = await opening;
    acceptTcp(edge.connections, page.server);
    page.server.emit('data', Buffer.from(`CONNECT\naccept-version:${random.pick(['1.0', '1.2'])}\n\n\0BEGIN\n\n\0`));
    stream.emit('data', input);
    await clock.settle();
    edge.stream.cut(new Error('The input has ended.'));
    const reason = await edge.failed;
    page.server.destroy();
    await clock.settle();
    assert.deepEqual([edge.connections.all.size, edge.topics.byName.size, edge.shared.memory.usedBytes], [0, 0, 0]);
    if (reason instanceof BadRecord) throw reason;
  },
};
