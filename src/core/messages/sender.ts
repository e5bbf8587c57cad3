import type { Quota } from '../../access/quotas.ts';
import { NO_QUOTA } from '../../access/quotas.ts';
import { detached } from '../../frames/frame.ts';
import type { Head } from '../../frames/head.ts';
import { escapedValue } from '../../frames/headers.ts';

export interface SendersAccount {
  readonly quota: Quota;
  readonly isVisitor: boolean;
  readonly isAdmin: boolean;
  /** Counts work towards the quota `bytesPerSecond`. */
  reserveBytes(bytes: number): void;
}

export const UNLIMITED: SendersAccount = { quota: NO_QUOTA, isVisitor: false, isAdmin: true, reserveBytes() {} };

/** Who sends a message. It keeps the first headers of its last one, since the next mostly has the same. */
export class Sender {
  readonly userLine: string;
  /** Whose quota its schedules count towards. Each anonymous connection is a user of its own. */
  readonly owner: string;
  /** The journal's round that has the last of what it has asked for. What it sends next becomes visible after that. */
  round = 0;
  private destination = '';
  private start: string | Buffer = '';

  /** `id` starts the id of each message that it sends. */
  constructor(
    readonly id: string,
    readonly user?: string,
    readonly account: SendersAccount = UNLIMITED,
  ) {
    this.owner = user ?? `\0${id}`;
    this.userLine = user === undefined ? '' : flat('JMSXUserID:', escapedValue(user, '1.2'), '\n');
  }

  /** The headers as far as the number that ends the `message-id`. */
  upToNumber(destination: string): Head {
    if (destination !== this.destination) {
      this.destination = destination;
      this.start = flat('destination:', escapedValue(destination, '1.2'), '\nmessage-id:', this.id, '-');
    } else if (typeof this.start === 'string') {
      // Bytes are quicker to copy, and slower to make.
      this.start = detached(Buffer.from(this.start));
    }
    return this.start;
  }
}

// V8 keeps a template's result as a tree of pieces, which each message would have to walk again. A join is flat.
function flat(...pieces: string[]): string {
  return pieces.join('');
}
