// All that the console can change. Each asks first if it destroys, tells how it went, and says whether it was done.
// One that takes many things counts them first, and the broker holds it to that count.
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
  type TopicHistory,
} from './live/api.ts';
import { refresh } from './live/poll.ts';
import { type Counting, confirmed, type Question } from './parts/confirm.tsx';
import { notify } from './parts/notices.tsx';

/** Some of a queue's messages or, with only `destination`, all. */
export type Choice = {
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

const FOR_GOOD = 'This cannot be undone.';
const RETURNS = 'Unacknowledged messages return to their queues. The client is free to connect again.';
const LATER_STAY = 'Messages that arrive from now on stay.';
const DECISIONS = {
  commit: { verb: 'Commit', did: 'Committed.', effect: 'What it sends is delivered, and what it took is settled.' },
  rollback: {
    verb: 'Roll back',
    did: 'Rolled back.',
    effect: 'What it sends is dropped, and what it took counts as failed.',
  },
};

export function depthOf({ ready, inFlight, delayed }: Destination): number {
  return ready + inFlight + delayed;
}

export function setPaused(destination: string, paused: boolean): Promise<boolean> {
  return attempt(async () => {
    await request('POST', paused ? '/pause' : '/resume', { destination });
    return paused ? 'Paused.' : 'Resumed.';
  });
}

export function purge(choice: Choice): Promise<boolean> {
  return bulkAction('purge', choice, 'message', { verb: 'Delete', consequence: FOR_GOOD });
}

export function replay(choice: Choice): Promise<boolean> {
  if (choice.id) return attempt(() => startJob('replay', choice));
  return bulkAction('replay', choice, 'dead letter', {
    verb: 'Replay',
    consequence: 'Each goes back to where it came from, with all its retries and no expiry.',
    harmless: true,
  });
}

export function move(choice: Choice): Promise<boolean> {
  return bulkAction('move', choice, 'message', {
    verb: 'Move',
    consequence: 'Each keeps its id and headers, and gets all its retries again.',
    harmless: true,
    field: { label: 'To the queue', placeholder: '/queue/parked' },
  });
}

export function retryNow(choice: Choice): Promise<boolean> {
  const { destination, id, position } = choice;
  if (id)
    return attempt(() =>
      request('POST', '/message/retry', { destination, id, position }).then(() => 'It is ready for its next try.'),
    );
  return bulkAction('retry', { ...choice, delayed: 'true' }, 'waiting message', {
    verb: 'Retry',
    consequence: 'Each is ready at once for its next try, which counts as any other does.',
    harmless: true,
  });
}

function bulkAction(
  action: Job['action'],
  choice: Choice,
  noun: string,
  wording: Pick<Question, 'verb' | 'consequence' | 'harmless' | 'field'>,
): Promise<boolean> {
  return askFirst(async (signal, onProgress) => {
    const { count, inFlight, asOf } = await countAll(
      (from) => get<Count>('/count', { ...choice, ...from }, signal),
      onProgress,
    );
    const subject = subjectOf(choice);
    if (count === 0) return nothingToDo(`There is no such ${noun}`, subject);
    const held =
      inFlight > 0 && `A consumer holds ${whole(inFlight)} of them, and what it still holds when you confirm stays.`;
    return {
      ...wording,
      title: `${wording.verb} ${counted(count, noun)}?`,
      subject: { ...subject, Which: isNarrowed(choice) ? undefined : 'All that it holds' },
      consequence: [wording.consequence, held, !choice.id && LATER_STAY].filter(Boolean).join(' '),
      act: (to) => startJob(action, { ...choice, to: wording.field && to, asOf, max: count }),
    };
  });
}

export function isNarrowed({ destination, ...filter }: Partial<Choice>): boolean {
  return Object.values(filter).some((value) => value !== undefined);
}

export function subjectOf(choice: Partial<Choice>): Question['subject'] {
  const { destination, id, selector, origin, subscription, cause, search } = choice;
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
        FOR_GOOD,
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

export function cancelScheduled({
  id,
  destination,
  key,
}: {
  id: string;
  destination: string;
  key?: string | null;
}): Promise<boolean> {
  return askFirst({
    title: 'Delete this scheduled message?',
    subject: { To: destination, Key: key ?? undefined, Message: id },
    consequence: `It is never delivered, and nor are its repeats. ${FOR_GOOD}`,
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
    consequence: `${effect} Look in the application's database first: the opposite of its decision loses or repeats work. ${FOR_GOOD}`,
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
      consequence: `${LATER_STAY} Subscribers that had not seen them all are told of a gap when they resume. ${FOR_GOOD}`,
      verb: 'Purge',
      act: () => request('DELETE', '/history', { destination, asOf }).then(() => 'Purged.'),
    };
  });
}

export function closeConnection({ id, user }: Pick<Connection, 'id' | 'user'>): Promise<boolean> {
  return askFirst({
    title: 'Close this connection?',
    subject: { User: user ?? undefined, Connection: id },
    consequence: RETURNS,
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
      consequence: `${RETURNS} Any that it opens from now on stay.`,
      verb: 'Close them',
      act: () => request('DELETE', '/connections', { user, until: online.latest }).then(howManyClosed),
    };
  });
}

/** `work` gives the good news, or nothing if it has told its own. */
export async function attempt(work: () => Promise<string | undefined>): Promise<boolean> {
  try {
    const text = await work();
    if (text) notify({ text, tone: 'good' });
    return true;
  } catch (error) {
    return tellOf(error as Error);
  } finally {
    refresh();
  }
}

async function askFirst(question: Question | Counting): Promise<boolean> {
  const work = await confirmed(question).catch(tellOf);
  return work ? attempt(work) : false;
}

function tellOf({ message }: Error): false {
  notify({ text: message, tone: 'bad' });
  return false;
}

function nothingToDo(title: string, subject: Question['subject']): Question {
  return { title, subject, consequence: 'There is nothing to do.', act: async () => undefined };
}

async function howManyClosed(response: Response): Promise<string> {
  return `Closed ${counted(((await response.json()) as Closed).closed, 'connection')}.`;
}
