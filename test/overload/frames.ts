// The names and frames that a plan's actions stand for.
import { randomBytes } from 'node:crypto';
import type { Headers } from '../../bench/stomp/frame.ts';
import { type Family, KIB, MIB, type Send, type Subscribe } from './plan.ts';

export type Outgoing = [command: string, headers: Headers, body?: string];

const HOUR_MS = 3_600_000;
// Random, so that the store cannot compress it.
const FILLER = randomBytes(12 * MIB).toString('base64');
const LONG_CONDITION = Array.from({ length: KIB }, (_, n) => `n = ${-1 - n}`).join(' OR ');

const PREFIXES = {
  queue: '/queue/load.',
  topic: '/topic/load.',
  'virtual-topic': '/topic/VirtualTopic.',
  'inbox-queue': '/user/queue/',
  'inbox-topic': '/user/topic/',
  'temp-queue': '/temp-queue/',
  'temp-topic': '/temp-topic/',
};

export const visitorName = (user: number) => `visitor-${user}`;
export const patternOf = ({ kind, name }: Family) => `${PREFIXES[kind]}${name}.>`;
const nameOf = ({ kind, name, width }: Family, n: number) => `${PREFIXES[kind]}${name}.${n % width}`;

/** The name by which a sender reaches the family's `n`th destination. Each inbox is another visitor's. */
export function targetOf(family: Family, n: number): string {
  return nameOf(family, n).replace('/user/', `/user/${visitorName(n % family.width)}/`);
}

export function filler(size: number, n = 0): string {
  const start = (n * 4099) % (FILLER.length - size);
  return FILLER.slice(start, start + size);
}

function sourceOf({ family, wildcard, count }: Subscribe, connection: number, index: number): string {
  if (wildcard === 'all' || (wildcard === 'after names' && index >= 0.7 * count)) return patternOf(family);
  const name = nameOf(family, connection + index);
  return name.replace('/topic/VirtualTopic.', `/queue/Consumer.c${connection}-${index}.VirtualTopic.`);
}

export function* subscribeFrames(action: Subscribe, connection: number): Generator<Outgoing> {
  for (let index = 0; index < action.count; index++) {
    // No two are alike, so that the broker cannot share them. Most match.
    const short = `n <> ${connection * action.count + index}`;
    yield [
      'SUBSCRIBE',
      {
        id: index,
        destination: sourceOf(action, connection, index),
        ack: action.ack,
        selector: { none: undefined, short, long: `${LONG_CONDITION} OR ${short}` }[action.selector],
        'activemq.subscriptionName': action.durable ? `durable-${index}` : undefined,
        'activemq.retroactive': action.retroactive || undefined,
        padding: filler(action.padding, index) || undefined,
      },
    ];
  }
}

/** Messages that fall due together do so at `dueAt`, and those that expire together do so a little later. */
export function* sendFrames(action: Send, connection: number, dueAt: number): Generator<Outgoing> {
  const { family, count, parts, perTransaction } = action;
  const schedule = {
    none: {},
    together: { AMQ_SCHEDULED_TIME: dueAt },
    repeated: { AMQ_SCHEDULED_DELAY: 100, AMQ_SCHEDULED_PERIOD: 100, AMQ_SCHEDULED_REPEAT: 3 },
    distant: { AMQ_SCHEDULED_DELAY: HOUR_MS },
  }[action.schedule];
  const expires = { none: undefined, together: dueAt + 300, distant: dueAt + 2 * HOUR_MS }[action.expiry];

  for (let index = 0; index < count; index++) {
    const n = connection * count + index;
    const transaction = action.transaction === 'none' ? undefined : `t${Math.floor(index / perTransaction)}`;
    if (transaction && index % perTransaction === 0) yield ['BEGIN', { transaction }];
    const extra = {
      none: {},
      groups: { JMSXGroupID: `group-${n >> 1}` },
      priorities: { priority: n % 10 },
      keys: { 'idempotency-key': `${dueAt}-${n}` },
      'schedule-keys': { 'schedule-key': `${dueAt}-${n}` },
      'reply-to': { 'reply-to': `/temp-queue/reply-${n}` },
    }[action.extra];
    const headers = {
      destination: Array.from({ length: parts }, (_, part) => targetOf(family, n + part)).join(),
      persistent: action.persistent,
      padding: filler(action.padding, n) || undefined,
    };
    yield ['SEND', { ...headers, n, transaction, expires, ...schedule, ...extra }, filler(action.size, n)];
    const isLast = index === count - 1 || (index + 1) % perTransaction === 0;
    if (!transaction || !isLast || action.transaction === 'open') continue;
    if (action.transaction === 'prepare') {
      const xid = `${dueAt}-${family.name}-${n}`;
      yield ['SEND', { destination: '/xa/prepare', transaction, xid }];
      if (Math.floor(index / perTransaction) % 2 === 1) yield ['SEND', { destination: '/xa/commit', xid }];
    } else {
      yield [action.transaction.toUpperCase(), { transaction }];
    }
  }
}
