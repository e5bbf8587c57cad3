// The topics' history and presence are built into a broker that has no auth: see src/policy/demo.ts.
export const OFFERS = '/topic/shopping-discount';
export const VISITORS = '/topic/demo.visitors';
export const INBOX = '/user/queue/demo.inbox';
export const RECEIVED = '/user/topic/demo.received';
export const ORDERS = '/queue/demo.orders';
export const ORDER_EVENTS = '/topic/demo.order-events';
export const DEAD_LETTERS = '/queue/ActiveMQ.DLQ';
export const NEW_DEAD_LETTERS = '/topic/Hoofbeat.Advisory.dead-letter';

export const CUSTOMERS = { ann: 'Ann', bob: 'Bob' };
export type User = keyof typeof CUSTOMERS;

/** A user subscribes to `/user/queue/x`, and others reach it as `/user/ann/queue/x`. */
export function addressOf(user: User, destination: string): string {
  return destination.replace('/user/', `/user/${user}/`);
}

export async function findBroker(): Promise<string> {
  const { wsPort, secure, isShared, path = '' } = await (await fetch('config.json')).json();
  if (isShared) return location.origin.replace('http', 'ws');
  if (!wsPort) throw new Error('This broker has no WebSocket port.');
  return `${secure ? 'wss' : 'ws'}://${location.hostname}:${wsPort}${path}`;
}
