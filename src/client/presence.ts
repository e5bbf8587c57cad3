import type { Connection } from './connection.ts';
import { ClientError } from './errors.ts';
import type { Frame, Headers } from './frames.ts';
import { Message } from './message.ts';
import { Subscription } from './subscription.ts';

export interface Presence {
  /** How many are there, anonymous clients included. */
  count: number;
  /** Who is there, or `undefined` while the broker gives no names. */
  users: string[] | undefined;
  /** How `users` differs from the last list that the handler was given. */
  joined: string[];
  left: string[];
}

export interface Watcher {
  stop(): Promise<void>;
}

/** The body of a MESSAGE from `/presence/…`. */
interface Change {
  count: number;
  joined?: string[];
  left?: string[];
}

const TOPIC_PREFIX = /^\/(topic|presence)\//;

/** Adds the broker's snapshots and changes up to one list, which stays right across reconnects. */
export class PresenceWatcher extends Subscription implements Watcher {
  private users = new Set<string>();

  constructor(
    connection: Connection,
    topic: string,
    private readonly handler: (presence: Presence) => unknown,
  ) {
    if (!TOPIC_PREFIX.test(topic)) {
      throw new ClientError('bad-option', `${topic} has no presence. Give a topic, such as /topic/room.7.`);
    }
    super(connection, topic.replace(TOPIC_PREFIX, '/presence/'), {});
  }

  protected ownHeaders(): Headers {
    return { ack: 'auto' };
  }

  protected receive(frame: Frame): void {
    if (!this.isStopped) this.runHandler((message) => this.handler(this.apply(message)), new Message(frame));
  }

  private apply(message: Message): Presence {
    const { count, joined, left = [] } = message.json<Change>();
    if (!joined) return { count, users: undefined, joined: [], left: [] };
    const before = this.users;
    const now = new Set(message.headers.snapshot === 'true' ? joined : [...before, ...joined]);
    for (const user of left) now.delete(user);
    this.users = now;
    return { count, users: [...now], joined: missingFrom(before, now), left: missingFrom(now, before) };
  }
}

function missingFrom(set: Set<string>, users: Set<string>): string[] {
  return [...users].filter((user) => !set.has(user));
}
