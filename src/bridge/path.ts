// A topic's message carries the topic's name and then the addresses of the brokers that it has been on.

export const PATH_HEADER = 'bridge-path';

/**
 * The header for a message on its way from `from` to `to`, or undefined if it may have been there already.
 * The last address in a path is that of the broker which the message is on. If that is not `from`, the bridge before
 * had other names for the brokers, and so `to` may be in the path under another name.
 */
export function extendPath(path: string | undefined, topic: string, from: string, to: string): string | undefined {
  // A program that passes a message's headers on to another topic has made a new message.
  if (!path?.startsWith(`${topic} `)) return `${topic} ${from} ${to}`;
  const brokers = path.slice(topic.length + 1).split(' ');
  return brokers.at(-1) === from && !brokers.includes(to) ? `${path} ${to}` : undefined;
}
