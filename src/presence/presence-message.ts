import { detached } from '../frames/frame.ts';
import { writeHeaders } from '../frames/headers.ts';
import { Payload } from '../frames/payload.ts';
import type { TopicMessage } from '../topics/topics.ts';

/** The JSON of a presence message. It has both lists or neither. */
export interface Report {
  joined?: string[];
  left?: string[];
  count: number;
}

/** A MESSAGE from `/presence/X`. It is never stored. */
export class PresenceMessage implements TopicMessage {
  readonly failures = 0;
  readonly isRedelivered = false;
  readonly payload: Payload;
  private readonly headers: Map<string, string>;

  constructor(
    readonly id: string,
    destination: string,
    report: Report,
    isSnapshot: boolean,
    now: number,
  ) {
    const body = detached(Buffer.from(JSON.stringify(report)));
    this.headers = new Map([
      ['destination', destination],
      ['message-id', id],
      ['timestamp', String(now)],
      ['expires', '0'],
      ['priority', '4'],
      ['content-length', String(body.length)],
      ['content-type', 'application/json'],
    ]);
    if (isSnapshot) this.headers.set('snapshot', 'true');
    const head = detached(Buffer.from(`${writeHeaders(this.headers, '1.2')}\n`));
    this.payload = new Payload(head, head.length, body, true);
  }

  get size(): number {
    return this.payload.size;
  }

  header(name: string): string | undefined {
    return this.headers.get(name);
  }

  hasExpired(): boolean {
    return false;
  }
}
