import { type Address, parseAddress } from '../../names/address.ts';
import { Change } from '../commit/change.ts';
import type { CoreContext } from '../context.ts';
import type { Destinations } from '../core.ts';
import type { DEAD_LETTER_HEADERS } from '../messages/draft.ts';
import type { Message } from '../messages/message.ts';
import type { Queue } from '../queues/queue.ts';
import type { QueueEntry } from '../queues/queue-entry.ts';
import { copyFor } from '../queues/topic-bindings.ts';

export const MOST_CAUSE_BYTES = 500;

export type Replayed = 'replayed' | 'no-origin' | 'origin-gone';

/** Moves messages to their dead-letter queues, and back or onward. Each move is one atomic change. */
export class DeadLetters {
  private lastOrigin: Address | undefined = undefined;

  constructor(
    private readonly destinations: Destinations,
    private readonly context: CoreContext,
  ) {}

  deadLetter(entry: QueueEntry, to: Address, livesMs: number, cause: string): void {
    const { message, queue } = entry;
    const { durable } = queue.definition;
    const headers = {
      destination: to.full,
      persistent: 'true',
      expires: String(livesMs > 0 ? this.context.now() + livesMs : 0),
      'original-destination': entry.source.full,
      'original-subscription': durable && `${durable.clientId ?? ''}/${durable.name}`,
      originalExpiration: message.expires > 0 ? String(message.expires) : undefined,
      dlqDeliveryFailureCause: shortened(cause),
    };
    const letter = message.restarted(headers, queue.name);
    if (durable?.storedBytes !== undefined) letter.countInUsersQuota();
    this.context.counters.deadLettered++;
    if (to.kind === 'queue') this.transfer(entry, this.destinations.queues.open(to), letter);
    else this.publish(entry, to, letter);
  }

  /** For an entry that is waiting. */
  replay(entry: QueueEntry): Replayed {
    const { message } = entry;
    const { origin } = message;
    const sentTo = message.header('original-destination');
    if (origin === '' || sentTo === undefined) return 'no-origin';
    const { queues } = this.destinations;
    // Neighbours mostly share an origin, and reading a name is a large part of a replay.
    if (this.lastOrigin?.full !== sentTo) this.lastOrigin = parseAddress(sentTo);
    const address = this.lastOrigin;
    const destination = this.destinations.nameForReceivers(address);
    if (destination === undefined) return 'origin-gone';
    const queue = address.kind === 'queue' ? queues.open(address) : queues.find(origin);
    if (!queue) return 'origin-gone';
    const headers: Record<'destination' | 'expires' | (typeof DEAD_LETTER_HEADERS)[number], string | undefined> = {
      destination,
      expires: '0',
      'original-destination': undefined,
      'original-subscription': undefined,
      originalExpiration: undefined,
      dlqDeliveryFailureCause: undefined,
    };
    this.transfer(entry, queue, message.restarted(headers, ''));
    return 'replayed';
  }

  /** Moves an entry that is waiting to another queue, as it is but for a fresh count. */
  move(entry: QueueEntry, to: Address): void {
    this.transfer(entry, this.destinations.queues.open(to), entry.message.restarted({ destination: to.generic.full }));
  }

  private transfer(entry: QueueEntry, to: Queue, message: Message): void {
    const change = new Change(this.destinations.stage);
    if (to.isDurable(message)) this.context.bodies.makeDurable(message);
    change.remove(entry, true);
    change.add(to, message);
    change.show();
  }

  private publish(entry: QueueEntry, topic: Address, letter: Message): void {
    const { stage, queues } = this.destinations;
    const { bodies, journal } = this.context;
    const change = new Change(stage);
    // As a shared body it outlives the entry for long enough to be read, even if no queue takes it.
    if (letter.bodyId > 0) {
      letter.storeBodyAs(letter.bodyId, true);
      bodies.makeDurable(letter);
      bodies.sweepSoon(letter);
    }
    change.remove(entry, true);
    for (const queue of queues.bindings.queuesFor(topic, letter)) change.add(queue, copyFor(queue, topic, letter));
    if (letter.lacksBody) journal.background(this.publishOnceLoaded(topic, letter));
    else change.publish(topic, letter, stage.nextNumber());
    change.show();
  }

  private async publishOnceLoaded(topic: Address, letter: Message): Promise<void> {
    const [whole] = await this.context.bodies.load([letter]);
    if (!whole) return;
    const { stage } = this.destinations;
    const change = new Change(stage);
    change.publish(topic, whole, stage.nextNumber());
    change.showOnlyAfterFlush();
    change.show();
  }
}

function shortened(text: string): string {
  const room = new Uint8Array(MOST_CAUSE_BYTES);
  return text.length * 3 <= room.length ? text : text.slice(0, new TextEncoder().encodeInto(text, room).read);
}
