export const OFFERS = '/topic/shopping-discount';
export const ALERTS = '/user/topic/alerts';
export const ORDERS = '/queue/demo.orders';
export const DEAD_LETTERS = '/queue/ActiveMQ.DLQ';

/** Tells this tab's subscription and orders from those of any other. */
export const TAB = crypto.getRandomValues(new Uint32Array(2)).join('-');

export function alertsFor(user: string): string {
  return `/user/${user}/topic/alerts`;
}

export async function findBroker(): Promise<string> {
  const { wsPort, secure, path = '' } = await (await fetch('config.json')).json();
  if (!wsPort) throw new Error('This broker has no WebSocket port.');
  return `${secure ? 'wss' : 'ws'}://${location.hostname}:${wsPort}${path}`;
}
