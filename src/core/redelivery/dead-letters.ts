import { ADVISORIES, type Address, parseAddress } from '../../names/address.ts';
import { LogLimit } from '../../runtime/log-limit.ts';
import type { Advisories } from '../advisories.ts';
import type { Publisher } from '../commit/publisher.ts';
import type { Uses } from '../context.ts';
import type { DEAD_LETTER_HEADERS } from '../messages/draft.ts';
import type { FailureLog } from '../messages/failure-log.ts';
import type { Message } from '../messages/message.ts';
import type { Queue, QueueEntry } from '../queues/queue.ts';
import type { Queues } from '../queues/queues.ts';
import type { Temporaries } from '../queues/temporaries.ts';
import { MOST_CAUSE_BYTES, shortened } from './failures.ts';

export type Replayed = 'replayed' | 'no-origin' | 'origin-gone';

/** Moves messages to their dead-letter queues, and back or onward. Each move is one commit. */
export class DeadLetters {
  private lastOrigin: Address | undefined = undefined;
  private readonly logLimit = new LogLimit();

  constructor(
    private readonly context: Uses<'commit' | 'bodies' | 'failures' | 'counters' | 'now' | 'clock' | 'log'>,
    private readonly queues: Pick<Queues, 'open' | 'find'>,
    private readonly temporaries: Pick<Temporaries, 'nameForReceivers'>,
    private readonly publisher: Pick<Publisher, 'forward'>,
    private readonly advisories: Pick<Advisories, 'isWanted' | 'publish'>,
  ) {}

  /** `failureLog` replaces the message's own, if it has just failed once more. */
  deadLetter(
    entry: QueueEntry,
    { to, livesMs }: { to: Address; livesMs: number },
    cause: string,
    failureLog = entry.message.failureLog,
  ): void {
    const { message, queue, source } = entry;
    const { durable } = queue.definition;
    const headers = {
      destination: to.full,
      persistent: 'true',
      expires: String(livesMs > 0 ? this.context.now() + livesMs : 0),
      'original-destination': source.full,
      'original-subscription': durable && `${durable.clientId ?? ''}/${durable.name}`,
      originalExpiration: message.expires > 0 ? String(message.expires) : undefined,
      dlqDeliveryFailureCause: shortened(cause, MOST_CAUSE_BYTES),
    };
    const letter = message.restarted(headers, queue.name);
    if (durable?.storedBytes !== undefined) letter.countInUsersQuota();
    if (to.kind === 'queue') this.transfer(entry, this.queues.open(to), letter, failureLog);
    else this.broadcast(entry, to, letter, failureLog);
    this.report(message, source, to, headers.dlqDeliveryFailureCause);
  }

  /** For an entry that is waiting. */
  replay(entry: QueueEntry): Replayed {
    const { message } = entry;
    const { origin } = message;
    const sentTo = message.header('original-destination');
    if (origin === '' || sentTo === undefined) return 'no-origin';
    const { queues } = this;
    // Neighbours mostly share an origin, and reading a name is a large part of a replay.
    if (this.lastOrigin?.full !== sentTo) this.lastOrigin = parseAddress(sentTo);
    const address = this.lastOrigin;
    const destination = this.temporaries.nameForReceivers(address);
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

  /** Moves an entry that is waiting to another queue, with its delivery count reset. */
  move(entry: QueueEntry, to: Address): void {
    this.transfer(entry, this.queues.open(to), entry.message.restarted({ destination: to.generic.full }));
  }

  /** Counts a dead letter, logs it, and tells those who subscribe to the advisory. */
  private report(message: Message, source: Address, to: Address, cause: string): void {
    const { counters, clock, log } = this.context;
    counters.deadLetter(publicNameOf(source));
    const toLog = this.logLimit.admit(source.full, clock);
    // A subscriber that fails every advisory would otherwise get a new one for each, for ever.
    const isAdvised = source.full !== ADVISORIES.deadLetter.full && this.advisories.isWanted(ADVISORIES.deadLetter);
    if (!toLog && !isAdvised) return;
    const fields = { id: message.id, origin: source.full, destination: to.full, cause };
    if (toLog) log.warn({ ...fields, ...toLog }, 'a message became a dead letter');
    if (isAdvised) this.advisories.publish(ADVISORIES.deadLetter, fields);
  }

  /** Replaces an entry by `message` in another queue, in one commit. Its failures follow it if it is stored there. */
  private transfer(entry: QueueEntry, to: Queue, message: Message, failureLog = entry.message.failureLog): void {
    const { commit, bodies, failures } = this.context;
    const isDurable = to.isDurable(message);
    const moved = failureLog && isDurable ? message.withFailureLog(failureLog) : message;
    commit.run(() => {
      entry.queue.remove(entry, true);
      if (isDurable) bodies.makeDurable(message);
      if (failureLog && isDurable) failures.makeDurable(failureLog);
      else if (failureLog) failures.delete(failureLog);
      to.add(moved);
    });
  }

  /** Replaces an entry by `letter` on a topic, in one commit. Its copies there start with no failures. */
  private broadcast(entry: QueueEntry, to: Address, letter: Message, failureLog: FailureLog | undefined): void {
    const { commit, failures } = this.context;
    commit.run(() => {
      entry.queue.remove(entry, true);
      if (failureLog) failures.delete(failureLog);
      this.publisher.forward(to, letter);
    });
  }
}

/** The metrics need no login, so they name only queues that are no user's own. */
function publicNameOf({ scope, kind, full }: Address): string {
  if (scope === 'public') return kind === 'queue' ? full : '/topic/>';
  return scope === 'user' ? `/user/${kind}/>` : `/temp-${kind}/>`;
}
