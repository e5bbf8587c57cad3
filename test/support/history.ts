import { bodies, type Fields } from './client.ts';
import { NEWS, type World } from './world.ts';

export const RETROACTIVE = { 'activemq.retroactive': true };

/** Subscribes and leaves again. `last` is the id to come back with. */
export async function visit(world: World, after?: string, topic = NEWS, fields: Fields = {}) {
  const page = await world.connect({ login: 'ann' });
  const { recovered, position } = (await page.subscribe(topic, { 'last-message-id': after, ...fields })).headers;
  await world.settle();
  await page.disconnect();
  return { recovered, position, got: bodies(page.inbox), last: page.inbox.at(-1)?.headers['message-id'] ?? position };
}
