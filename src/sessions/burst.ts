import type { Core, Draft } from '../core/core.ts';
import { DELIVERIES_A_STEP, MOST_INLINE_BYTES } from '../core/core.ts';
import type { Address } from '../names/address.ts';
import { MOST_RUN_BYTES } from '../topics/topics.ts';

const LEAST_SUBSCRIBERS = 16;
// About what the broker's headers add to each.
const FRAME_BYTES = 200;

/**
 * Publishes a connection's sends. Those that come in a row to a topic with many subscribers are gathered into one commit,
 * which fans out several times as fast. Only what nothing stores is gathered, since that cannot be refused later.
 */
export class Burst {
  private addresses: readonly Address[] | undefined = undefined;
  /** How many may be gathered. It is worked out at the second send in a row. */
  private mostDrafts: number | undefined = undefined;
  private drafts: Draft[] | undefined = undefined;
  private bytes = 0;

  constructor(private readonly core: Pick<Core, 'publish' | 'storesNothingFor' | 'topics'>) {}

  /** For a draft with no keys. Unless it publishes at once, it counts on `end` before anything else happens. */
  send(draft: Draft, mayWait: boolean): void {
    const isAlike = draft.addresses === this.addresses && !draft.timing && draft.body.length <= MOST_INLINE_BYTES;
    if (mayWait && isAlike) this.mostDrafts ??= this.mostDraftsFor(draft.addresses);
    else this.end();
    this.addresses = draft.addresses;
    if (!this.mostDrafts) {
      this.core.publish([draft]);
      return;
    }
    this.drafts ??= [];
    this.bytes += FRAME_BYTES + draft.lines.length + draft.body.length;
    if (this.drafts.push(draft) === this.mostDrafts || this.bytes >= MOST_RUN_BYTES) this.publish();
  }

  end(): void {
    this.addresses = undefined;
    this.mostDrafts = undefined;
    if (this.drafts) this.publish();
  }

  private publish(): void {
    const { drafts = [] } = this;
    this.drafts = undefined;
    this.bytes = 0;
    this.core.publish(drafts);
  }

  private mostDraftsFor([address, other]: readonly Address[]): number {
    if (other || address?.kind !== 'topic') return 0;
    const subscribers = this.core.topics.countSubscribers(address);
    if (subscribers < LEAST_SUBSCRIBERS || !this.core.storesNothingFor(address)) return 0;
    return Math.floor(DELIVERIES_A_STEP / subscribers);
  }
}
