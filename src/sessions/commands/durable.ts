import { durableNameIn, rabbitMqDurableNameIn } from '../../connections/dialects.ts';
import type { Client } from '../../connections/session-port.ts';
import type { Durable, DurableKey, Queue } from '../../core/core.ts';
import type { Frame } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { isPresence, MAX_NAME_LENGTH } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Selection } from '../../selectors/selector.ts';

export function checkCanBeDurable(addresses: Address[]): void {
  const other = addresses.find((one) => one.kind !== 'topic' || one.scope === 'temporary' || isPresence(one));
  if (!other) return;
  const named = `${isPresence(other) ? 'the presence' : 'the queue'} ${quote(other.full)}`;
  const what = other.scope === 'temporary' ? 'a temporary destination' : named;
  throw new StompError('bad-destination', `A durable subscription cannot take from ${what}. Subscribe to that apart.`);
}

/** The durable subscription that a frame names, as ActiveMQ, Artemis or RabbitMQ would have it. */
export function durableKeyIn(frame: Frame, { identity: { user }, clientId }: Client): DurableKey | undefined {
  const name = durableNameIn(frame.headers);
  if (name && clientId === undefined) {
    throw new StompError('missing-header', 'A durable subscription needs a client-id header on CONNECT. Add one.');
  }
  if (name) return { user, clientId, name };
  const queueName = rabbitMqDurableNameIn(frame);
  return queueName === undefined ? undefined : { user, clientId, name: queueName };
}

/** For one that this connection is using. To change it would silently end what the first SUBSCRIBE asked for. */
export function checkUnchanged({ definition }: Queue, addresses: Address[], selection: Selection): void {
  const { name, topics, selector } = definition.durable as Durable;
  const hasSameTopics = topics.length === addresses.length && addresses.every(({ full }) => topics.includes(full));
  if (hasSameTopics && selector === selection.text) return;
  const message = `This connection uses the durable name ${quote(name)} for ${quote(topics.join())}${hasSameTopics ? ' with another selector' : ''}. Give each subscription a name of its own.`;
  throw new StompError('duplicate-subscription', message);
}

// Each of its dead letters carries the whole name.
export function checkLengths({ user, clientId, name }: DurableKey): void {
  if ([user, clientId, name].every((part = '') => part.length <= MAX_NAME_LENGTH)) return;
  const message = `A durable subscription's user, client-id and name may each have ${MAX_NAME_LENGTH} characters. Shorten them.`;
  throw new StompError('bad-header', message);
}
