import { forbidden } from '../../connections/rights.ts';
import type { Client } from '../../connections/session-port.ts';
import type { DurableKey, Queue } from '../../core/core.ts';
import { durableName } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { flagHeader } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { MAX_NAME_LENGTH, parseAddress } from '../../names/address.ts';
import { StompError } from '../../runtime/errors.ts';
import type { SessionParts } from './parts.ts';

export function canBeDurable({ kind, scope }: Address): boolean {
  return kind === 'topic' && scope !== 'temporary';
}

/** The durable subscription that a frame names, as ActiveMQ, Artemis or RabbitMQ would have it. */
export function durableKeyIn(headers: Headers, { identity: { user }, clientId }: Client): DurableKey | undefined {
  const name = headers.get('activemq.subscriptionName') || headers.get('durable-subscription-name');
  if (name && clientId === undefined) {
    throw new StompError('missing-header', 'A durable subscription needs a client-id header on CONNECT. Add one.');
  }
  if (name) return { user, clientId, name };
  const id = headers.get('id');
  const isRabbits = flagHeader(headers, 'durable') === true && flagHeader(headers, 'auto-delete') === false;
  return isRabbits && id !== undefined ? { user, clientId, name: id } : undefined;
}

/** Throws if its backlog may be from a topic that the user may no longer read. */
export function findDurable(
  { client, core, rights }: Pick<SessionParts, 'client' | 'core' | 'rights'>,
  key: DurableKey,
): Queue | undefined {
  const queue = core.queues.find(durableName(key));
  const topic = queue?.definition.durable?.topics.find((name) => !rights.mayRead(parseAddress(name)));
  if (topic) throw forbidden('resume a durable subscription to', topic, client.identity);
  return queue;
}

// Each of its dead letters carries the whole name.
export function checkLengths({ user, clientId, name }: DurableKey): void {
  if ([user, clientId, name].every((part = '') => part.length <= MAX_NAME_LENGTH)) return;
  const message = `A durable subscription's user, client-id and name may each have ${MAX_NAME_LENGTH} characters. Shorten them.`;
  throw new StompError('bad-header', message);
}
