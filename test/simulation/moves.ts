import type { Fields } from '../support/wire.ts';
import { sequenceOf } from './checks/sequences.ts';
import type { Peer } from './peer.ts';
import {
  DURABLES,
  INBOX,
  LONGEST_WAIT_MS,
  NEWS_TOPICS,
  SELECTORS,
  SHARED_DEAD_LETTERS,
  TEMPORARY_QUEUE,
  TICKS,
  VIRTUAL_QUEUES,
  VIRTUAL_TOPIC,
  WORK_QUEUES,
} from './plan.ts';
import { bodyOf } from './stream.ts';
import type { World } from './world.ts';

// What a client can do. Each move writes frames, and waits for nothing.

type Move = (peer: Peer, world: World) => void;

const TARGETS = [...WORK_QUEUES, ...NEWS_TOPICS, VIRTUAL_TOPIC, INBOX.sentTo];
const WIDE = ['/queue/work.*', '/queue/work.>', '/queue/work.a,/queue/work.b', '/topic/news.*'];
const SOURCES = [...WORK_QUEUES, ...VIRTUAL_QUEUES, ...Object.keys(DURABLES), ...WIDE, NEWS_TOPICS[0]];
const MOST_SUBSCRIPTIONS = 3;
export const CRON = { destination: TICKS, 'schedule-key': 'cron' };

function write(peer: Peer, { random }: World, command: string, fields: Fields, body?: Buffer): void {
  if (random.chance(0.7)) peer.confirm(command, fields, body);
  else peer.write(command, fields, body);
}

function someTransaction({ witness }: Peer, { random }: World): string | undefined {
  return random.chance(0.7) ? random.pick([...witness.transactions.keys()]) : undefined;
}

function destinationOf({ plan, random, history }: World): string {
  if (history.replyAddresses.size > 0 && random.chance(0.1)) return random.pick([...history.replyAddresses.keys()]);
  const parts = plan.uses('composite', 0.15) ? random.between(2, 3) : 1;
  return [...new Set(Array.from({ length: parts }, () => plan.among(TARGETS)))].join();
}

function sendOptions({ plan, random, clock }: World, destination: string): Fields {
  const some = (name: string, chance: number, fields: Fields) => (plan.uses(name, chance) ? fields : {});
  const lifeMs = random.between(1, LONGEST_WAIT_MS);
  const delayMs = random.between(1, LONGEST_WAIT_MS);
  const ordinary = {
    ...some('priority', 0.25, { priority: random.pick([0, 4, 7, 9]) }),
    ...some('group', 0.2, { JMSXGroupID: random.pick(['x', 'y', 'z']) }),
    ...some('reply', 0.15, { 'reply-to': TEMPORARY_QUEUE }),
  };
  // Of two sends with one key, the checker can tell which was kept only if neither can vanish for another reason.
  const isForWork = destination.split(',').every((part) => WORK_QUEUES.includes(part));
  if (isForWork && plan.uses('key', 0.2)) {
    return { ...ordinary, [random.pick(['idempotency-key', '_AMQ_DUPL_ID'])]: `k${random.between(1, 8)}` };
  }
  if (isForWork && plan.uses('schedule key', 0.2)) {
    const what = random.weighted<Fields>([
      [6, { AMQ_SCHEDULED_DELAY: delayMs }],
      [1, { 'schedule-cancel': true }],
      [1, {}],
    ]);
    return { ...ordinary, 'schedule-key': random.pick(['p', 'q']), ...what };
  }
  // A repeat waits while any of its queues is full, and the checker cannot tell when that was.
  const repeats = random.between(1, 2) * Number(plan.maxMessages === 0);
  const schedules = [
    { AMQ_SCHEDULED_DELAY: delayMs },
    { AMQ_SCHEDULED_TIME: clock.now() + delayMs },
    { AMQ_SCHEDULED_DELAY: delayMs, AMQ_SCHEDULED_PERIOD: 400, AMQ_SCHEDULED_REPEAT: repeats },
  ];
  return {
    ...ordinary,
    ...some('transient', 0.2, { persistent: false }),
    ...some('expiry', 0.15, random.pick([{ expiration: lifeMs }, { expires: clock.now() + lifeMs }])),
    ...some('schedule', 0.1, random.pick(schedules)),
  };
}

function sizeOf({ plan, random }: World): number {
  if (plan.settings.limits.memoryBytes > 2 ** 20 && plan.uses('huge', 0.02)) return random.between(30_000, 100_000);
  return plan.uses('large', 0.06) ? random.between(2000, 24_000) : random.between(0, 400);
}

function sendMany(peer: Peer, world: World, count: number): void {
  const { random, history } = world;
  const destination = destinationOf(world);
  const transaction = someTransaction(peer, world);
  for (let sent = 0; sent < count; sent++) {
    const label = history.sends.length;
    const bytes = sizeOf(world);
    const fields = { destination, transaction, label, n: random.between(0, 9), ...sendOptions(world, destination) };
    write(peer, world, 'SEND', fields, bodyOf(label, bytes));
  }
}

/** The next number of a producer that all connections share, or a resend of one of its last few. */
const sendInSequence: Move = (peer, world) => {
  const { random, history } = world;
  const id = random.pick(['p', 'q']);
  const earlier = history.sends.filter((send) => sequenceOf(send)?.[0] === id);
  const highest = Math.max(0, ...earlier.map((send) => sequenceOf(send)[1]));
  const number = Math.max(1, highest + random.pick([1, 1, 1, 0, 0, -1, -3]));
  const label = history.sends.length;
  const destination = WORK_QUEUES[number % WORK_QUEUES.length];
  peer.deserves.add('out-of-sequence');
  const fields = { destination, label, n: random.between(0, 9), 'producer-sequence': `${id}.${number}` };
  write(peer, world, 'SEND', fields, bodyOf(label, sizeOf(world)));
};

/** The headers that name a queue, a topic or one of the durable subscriptions. */
export function sourceFields(source: string): Fields {
  if (!(source in DURABLES)) return { destination: source };
  const { destination, selector } = DURABLES[source];
  return { destination, selector, 'activemq.subscriptionName': source };
}

/** A position or a message's id that an earlier subscription to these topics was given. */
function someIdFrom(source: string, { history, random }: World): string | undefined {
  const earlier = history.subscriptions.filter(({ kind, fields }) => kind === 'topic' && fields.destination === source);
  const { receipt, deliveries = [] } = random.pick(earlier.slice(-3)) ?? {};
  return random.pick([receipt?.position, ...deliveries.slice(-3).map(({ headers }) => headers['message-id'])]);
}

const subscribe: Move = (peer, world) => {
  const { plan, random } = world;
  const open = [...peer.witness.subscriptions.values()].filter(({ unsubscribe }) => !unsubscribe);
  if (open.length >= MOST_SUBSCRIPTIONS) return;
  const source = plan.among([...SOURCES, INBOX.readAs, SHARED_DEAD_LETTERS, TEMPORARY_QUEUE]);
  const isQueue = source.startsWith('/queue/');
  peer.confirm('SUBSCRIBE', {
    id: world.name('s'),
    ack: plan.among(['auto', 'client', 'client-individual', 'client-individual']),
    'activemq.prefetchSize': random.pick([1, 2, 5, undefined]),
    selector: plan.uses('selector', 0.25) ? random.pick(Object.keys(SELECTORS)) : undefined,
    browser: (WORK_QUEUES.includes(source) && plan.uses('browser', 0.1)) || undefined,
    'activemq.exclusive': (isQueue && plan.uses('exclusive', 0.08)) || undefined,
    'activemq.noLocal': (source.startsWith('/topic/') && plan.uses('no local', 0.2)) || undefined,
    'activemq.retroactive': (source.startsWith('/topic/') && plan.uses('retroactive', 0.3)) || undefined,
    'last-message-id': plan.uses('resume', 0.5) ? someIdFrom(source, world) : undefined,
    'jms.redeliveryPolicy.maximumRedeliveries': plan.uses('declared', 0.1) ? random.between(0, 2) : undefined,
    ...sourceFields(source),
  });
};

const unsubscribe: Move = (peer, world) => {
  const subscription = world.random.pick([...peer.witness.subscriptions.values()]);
  if (subscription) write(peer, world, 'UNSUBSCRIBE', { id: subscription.id });
};

const deleteDurable: Move = (peer, world) => {
  const name = world.random.pick(Object.keys(DURABLES));
  if (world.plan.weight('prepare', 1) > 0) peer.deserves.add('destination-prepared');
  write(peer, world, 'UNSUBSCRIBE', { id: 'none', 'activemq.subscriptionName': name });
};

function settle(peer: Peer, world: World, verb: 'ACK' | 'NACK', options: Fields = {}, body?: Buffer): void {
  const { random, plan } = world;
  const { unsettled } = peer.witness;
  const { headers } = (random.chance(0.6) ? unsettled[0] : random.pick(unsettled)) ?? {};
  if (!headers) return;
  // After a time-out, a message's id could name a delivery that is still on its way to the client.
  const name =
    plan.ackTimeout === 0 && random.chance(0.2)
      ? { 'message-id': headers['message-id'], subscription: headers.subscription }
      : { id: headers.ack };
  const transaction = someTransaction(peer, world);
  if (transaction && plan.ackTimeout > 0) peer.deserves.add('delivery-not-held');
  write(peer, world, verb, { ...name, transaction, ...options }, body);
}

const nack: Move = (peer, world) => {
  const { random } = world;
  const options = [{}, {}, { reason: 'no: good' }, { delay: random.between(0, 900) }, { requeue: false }];
  settle(peer, world, 'NACK', random.pick(options), Buffer.alloc(random.pick([0, 0, 300]), 'stack '));
};

const defer: Move = (peer, world) => settle(peer, world, 'NACK', { defer: true, delay: world.random.between(0, 900) });

const touch: Move = (peer) => {
  const [oldest] = peer.witness.unsettled;
  if (oldest) peer.confirm('SEND', { destination: '/ack/touch', id: oldest.headers.ack });
};

const declareCron: Move = (peer) => {
  peer.confirm('SEND', { ...CRON, AMQ_SCHEDULED_CRON: '* * * * * *', 'schedule-timezone': 'Asia/Kathmandu' });
};

const ackAgain: Move = (peer, world) => {
  const delivered = [...peer.witness.subscriptions.values()].flatMap(({ deliveries }) => deliveries);
  const done = world.random.pick(delivered.filter(({ settlement }) => settlement?.unit.commit));
  if (done) write(peer, world, world.random.pick(['ACK', 'NACK']), { id: done.headers.ack });
};

const begin: Move = (peer, world) => {
  if (peer.witness.transactions.size < 2) write(peer, world, 'BEGIN', { transaction: world.name('t') });
};

const finish =
  (verb: string): Move =>
  (peer, world) => {
    const transaction = someTransaction(peer, world);
    if (transaction) write(peer, world, verb, { transaction });
  };

const prepare: Move = (peer, world) => {
  const transaction = someTransaction(peer, world);
  if (!transaction) return;
  // It may have used a temporary queue.
  peer.deserves.add('bad-destination');
  write(peer, world, 'SEND', { destination: '/xa/prepare', transaction, xid: world.name('x') });
};

/** Any connection may decide, also too early, again, or against an earlier decision. */
const decide: Move = (peer, world) => {
  const xid = world.random.pick([...world.history.prepared.keys()].slice(-4));
  if (xid) decideAtRandom(peer, world, xid);
};

export function decideAtRandom(peer: Peer, { random }: World, xid: string): void {
  peer.confirm('SEND', { destination: random.chance(0.7) ? '/xa/commit' : '/xa/rollback', xid });
}

const blunder: Move = (peer) => {
  peer.deserves.add('unknown-command');
  peer.leaving = peer.write('SHOUT');
};

/** Moves that every seed has. */
export const STAPLES: [weight: number, Move][] = [
  [20, (peer, world) => sendMany(peer, world, 1)],
  [9, subscribe],
  [14, (peer, world) => settle(peer, world, 'ACK')],
];

export const EXTRAS: [name: string, weight: number, Move][] = [
  ['burst', 0.8, (peer, world) => sendMany(peer, world, world.random.between(5, 40))],
  ['sequence', 6, sendInSequence],
  ['nack', 7, nack],
  ['defer', 3, defer],
  ['touch', 3, touch],
  ['cron', 1.5, declareCron],
  ['ack again', 1, ackAgain],
  ['begin', 5, begin],
  ['begin', 6, finish('COMMIT')],
  ['prepare', 4, prepare],
  ['prepare', 2, decide],
  ['abort', 2, finish('ABORT')],
  ['unsubscribe', 2, unsubscribe],
  ['delete', 0.3, deleteDurable],
  ['stall', 0.7, (peer) => peer.socket.stall()],
  ['stall', 1.5, (peer) => peer.socket.unstall()],
  ['drop', 1.2, (peer) => peer.drop()],
  ['goodbye', 0.7, (peer) => peer.sayGoodbye()],
  ['half-close', 0.4, (peer) => peer.halfClose()],
  ['blunder', 0.3, blunder],
];
