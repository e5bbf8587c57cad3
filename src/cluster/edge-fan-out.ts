import { StompError } from '../runtime/errors.ts';
import { MOST_RUN_BYTES, type Publication, type Topics } from '../topics/topics.ts';
import { BadRecord } from './records.ts';
import type { Stream } from './stream.ts';

// After this many deliveries the edge lets its sockets be written and read.
const DELIVERIES_A_TURN = 65_536;

/** Gives the leader's publications to an edge's subscribers. Those that come in a row to one topic go out together. */
export class EdgeFanOut {
  private run: Publication[] = [];
  private bytes = 0;
  private subscribers = 0;
  private yieldAtDelivered = DELIVERIES_A_TURN;

  constructor(
    private readonly topics: Topics,
    private readonly stream: Pick<Stream, 'yieldTurn'>,
  ) {}

  /** It counts on `finish` before anything else happens. */
  add(publication: Publication): void {
    const { address, message } = publication;
    if (this.run[0]?.address.full !== address.full) {
      this.finish();
      this.subscribers = this.topics.countSubscribers(address);
    }
    this.bytes += message.size;
    if (this.run.push(publication) * this.subscribers >= DELIVERIES_A_TURN || this.bytes >= MOST_RUN_BYTES)
      this.finish();
  }

  finish(): void {
    const { run, topics } = this;
    const { counters } = topics.context;
    if (!run[0]) return;
    this.run = [];
    this.bytes = 0;
    try {
      topics.fanOutAll(run[0].address, run);
    } catch (cause) {
      // Its headers are parsed only here, for a selector or an older version of STOMP.
      throw cause instanceof StompError ? new BadRecord("A message's headers cannot be read.", { cause }) : cause;
    }
    if (counters.delivered < this.yieldAtDelivered) return;
    this.yieldAtDelivered = counters.delivered + DELIVERIES_A_TURN;
    this.stream.yieldTurn();
  }
}
