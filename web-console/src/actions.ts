// Every change that the console can make. Each reports its outcome in a notice, and resolves to whether it was done.
// One that destroys something asks first. One that takes many things counts them, and the broker holds it to that count.
import { countAll } from '../../src/admin/counting.ts';
import { counted, duration, whole } from './format.ts';
import { startJob } from './jobs.ts';
import {
  type ApiError,
  type Closed,
  type Connection,
  type Count,
  type Destination,
  get,
  type Job,
  type OnlineUser,
  type Page,
  type PreparedTransaction,
  request,
  type ScheduledMessage,
  type TopicHistory,
} from './live/api.ts';
import { refresh } from './live/poll.ts';
import { type Counting, confirmed, type Question } from './parts/confirm.tsx';
import { notify } from './parts/notices.tsx';

/** Chooses some of a queue's messages. With only `destination`, it chooses all. */
export type MessageFilter = {
  destination: string;
  id?: string;
  position?: string;
  selector?: string;
  delayed?: 'true';
  origin?: string;
  subscription?: string;
  cause?: string;
  search?: string;
};

const CANNOT_BE_UNDONE = 'This cannot be undone.';
const MESSAGES_RETURN = 'Unacknowledged messages return to their queues. The client is free to connect again.';
const LATER_MESSAGES_STAY = 'Messages that arrive from now on stay.';
const DECISIONS = {
  commit: { verb: 'Commit', did: 'Committed.', effect: 'What it sends is delivered, and what it took is settled.' },
  rollback: {
    verb: 'Roll back',
    did: 'Rolled back.',
    effect: 'What it sends is dropped, and what it took counts as failed.',
  },
};

export function setPaused(destination: string, paused: boolean): Promise<boolean> {
  return attempt(async () => {
    await request('POST', paused ? '/pause' : '/resume', { destination });
    return paused ? 'Paused.' : 'Resumed.';
  });
}

export function purge(filter: MessageFilter): Promise<boolean> {
  return bulkAction('purge', filter, 'message', { verb: 'Delete', consequence: CANNOT_BE_UNDONE });
}

export function replay(filter: MessageFilter): Promise<boolean> {
  if (filter.id) return attempt(() => startJob('replay', filter));
  return bulkAction('replay', filter, 'dead letter', {
    verb: 'Replay',
    consequence: 'Each goes back to where it came from, with all its retries and no expiry.',
    harmless: true,
  });
}

export function move(filter: MessageFilter): Promise<boolean> {
  return bulkAction('move', filter, 'message', {
    verb: 'Move',
    consequence: 'Each keeps its id and headers, and gets all its retries again.',
    harmless: true,
    field: { label: 'To the queue', placeholder: '/queue/parked' },
  });
}

export function retryNow(filter: MessageFilter): Promise<boolean> {
  const { destination, id, position } = filter;
  if (id)
    return attempt(() =>
      request('POST', '/message/retry', { destination, id, position }).then(() => 'It is ready for its next try.'),
    );
  return bulkAction('retry', { ...filter, delayed: 'true' }, 'waiting message', {
    verb: 'Retry',
    consequence: 'Each is ready at once for its next try, which counts as any other does.',
    harmless: true,
  });
}

function bulkAction(
  action: Job['action'],
  filter: MessageFilter,
  noun: string,
  wording: Pick<Question, 'verb' | 'consequence' | 'harmless' | 'field'>,
): Promise<boolean> {
  return askFirst(async (signal, onProgress) => {
    const { count, inFlight, asOf } = await countAll(
      (from) => get<Count>('/count', { ...filter, ...from }, signal),
      onProgress,
    );
    const subject = subjectOf(filter);
    if (count === 0) return nothingToDo(`There is no such ${noun}`, subject);
    const held =
      inFlight > 0 && `A consumer holds ${whole(inFlight)} of them, and what it still holds when you confirm stays.`;
    return {
      ...wording,
      title: `${wording.verb} ${counted(count, noun)}?`,
      subject: { ...subject, Which: isNarrowed(filter) ? undefined : 'All that it holds' },
      consequence: [wording.consequence, held, !filter.id && LATER_MESSAGES_STAY].filter(Boolean).join(' '),
      act: (to) => startJob(action, { ...filter, to: wording.field && to, asOf, max: count }),
    };
  });
}

export function isNarrowed({ destination, ...conditions }: Partial<MessageFilter>): boolean {
  return Object.values(conditions).some((value) => value !== undefined);
}

export function subjectOf(filter: Partial<MessageFilter>): Question['subject'] {
  const { destination, id, selector, origin, subscription, cause, search } = filter;
  return {
    In: destination,
    Message: id,
    Selector: selector,
    Origin: origin,
    Subscription: subscription || undefined,
    Cause: cause,
    'Origin or cause has': search,
  };
}

/** If more messages arrive before the answer, it deletes nothing and asks again. */
export async function deleteDestination(queue: Destination, hasGrown = false): Promise<boolean> {
  const { name: destination, kind } = queue;
  // The subscription of a busy topic grows during every question, and could otherwise never be deleted.
  const takesLaterOnes = hasGrown && kind === 'subscription';
  let isOutdated = false;
  const isDone = await askFirst(async (signal) => {
    const { count } = await get<Count>('/count', { destination }, signal);
    return {
      title: `Delete this ${kind === 'subscription' ? kind : 'queue'}?`,
      subject: { Name: destination, Holds: counted(count, 'message') },
      consequence: [
        hasGrown ? 'More messages have arrived, so nothing was deleted yet.' : '',
        `Its messages are deleted with it${takesLaterOnes ? ', and this time so are any that arrive before you confirm' : ''}.`,
        kind === 'queue' ? 'Any schedule that sends to it stays, and brings it back.' : '',
        CANNOT_BE_UNDONE,
      ].join(' '),
      verb: 'Delete',
      act: () =>
        request('DELETE', '/destination', { destination, max: takesLaterOnes ? undefined : count }).then(
          () => 'Deleted.',
          (error: ApiError) => {
            isOutdated = error.code === 'count-outdated';
            return isOutdated ? undefined : Promise.reject(error);
          },
        ),
    };
  });
  return isOutdated ? deleteDestination(queue, true) : isDone;
}

export function cancelScheduled({ id, destination, key }: ScheduledMessage): Promise<boolean> {
  return askFirst({
    title: 'Delete this scheduled message?',
    subject: { To: destination, Key: key ?? undefined, Message: id },
    consequence: `It is never delivered, and nor are its repeats. ${CANNOT_BE_UNDONE}`,
    verb: 'Delete',
    act: () => request('DELETE', `/scheduled/${encodeURIComponent(id)}`).then(() => 'Deleted.'),
  });
}

export function decidePrepared(transaction: PreparedTransaction, decision: 'commit' | 'rollback'): Promise<boolean> {
  const { id, xid, user, ageMs, sends, acknowledgements } = transaction;
  const { verb, did, effect } = DECISIONS[decision];
  return askFirst({
    title: `${verb} this transaction?`,
    subject: {
      Xid: xid,
      User: user ?? undefined,
      Age: duration(ageMs),
      Sends: counted(sends, 'message'),
      Settles: counted(acknowledgements, 'message'),
    },
    consequence: `${effect} Look in the application's database first: the opposite of its decision loses or repeats work. ${CANNOT_BE_UNDONE}`,
    verb,
    act: () => request('POST', `/prepared/${encodeURIComponent(id)}/${decision}`).then(() => did),
  });
}

export function purgeHistory({ topic: destination }: Pick<TopicHistory, 'topic'>): Promise<boolean> {
  return askFirst(async (signal) => {
    const { count, asOf } = await get<Count>('/history/count', { destination }, signal);
    return {
      title: "Purge this topic's history?",
      subject: { Topic: destination, Messages: whole(count) },
      consequence: `${LATER_MESSAGES_STAY} Subscribers that had not seen them all are told of a gap when they resume. ${CANNOT_BE_UNDONE}`,
      verb: 'Purge',
      act: () => request('DELETE', '/history', { destination, asOf }).then(() => 'Purged.'),
    };
  });
}

export function closeConnection({ id, user }: Pick<Connection, 'id' | 'user'>): Promise<boolean> {
  return askFirst({
    title: 'Close this connection?',
    subject: { User: user ?? undefined, Connection: id },
    consequence: MESSAGES_RETURN,
    verb: 'Close it',
    act: () => request('DELETE', `/connections/${encodeURIComponent(id)}`).then(howManyClosed),
  });
}

export function closeUser(user: string): Promise<boolean> {
  return askFirst(async (signal) => {
    const [online] = (await get<Page<OnlineUser>>('/users', { user }, signal)).items;
    if (!online) return nothingToDo('This user is not online', { User: user });
    return {
      title: `Close ${counted(online.connections, 'connection')}?`,
      subject: { User: user },
      consequence: `${MESSAGES_RETURN} Any that it opens from now on stay.`,
      verb: 'Close them',
      act: () => request('DELETE', '/connections', { user, until: online.latest }).then(howManyClosed),
    };
  });
}

/** Runs `work`, and shows the text that it resolves to, if any, or its error. */
export async function attempt(work: () => Promise<string | undefined>): Promise<boolean> {
  try {
    const text = await work();
    if (text) notify({ text, tone: 'good' });
    return true;
  } catch (error) {
    return reportFailure(error as Error);
  } finally {
    refresh();
  }
}

async function askFirst(question: Question | Counting): Promise<boolean> {
  const work = await confirmed(question).catch(reportFailure);
  return work ? attempt(work) : false;
}

function reportFailure({ message }: Error): false {
  notify({ text: message, tone: 'bad' });
  return false;
}

function nothingToDo(title: string, subject: Question['subject']): Question {
  return { title, subject, consequence: 'There is nothing to do.', act: async () => undefined };
}

async function howManyClosed(response: Response): Promise<string> {
  return `Closed ${counted(((await response.json()) as Closed).closed, 'connection')}.`;
}
