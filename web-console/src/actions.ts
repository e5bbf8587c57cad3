// All that the console can change. Each asks first if it destroys, tells how it went, and says whether it was done.
import { counted, whole } from './format.ts';
import {
  type Closed,
  type Connection,
  type Destination,
  get,
  type Job,
  request,
  type TopicHistory,
} from './live/api.ts';
import { refresh } from './live/poll.ts';
import { confirmed, type Question } from './parts/confirm.tsx';
import { dismiss, notify } from './parts/notices.tsx';

/** Some of a queue's messages or, with only `destination`, all. */
export type Choice = {
  destination: string;
  id?: string;
  position?: string;
  selector?: string;
  origin?: string;
  cause?: string;
};

const JOB_POLL_MS = 250;
const FOR_GOOD = 'This cannot be undone.';
const RETURNS = 'Unacknowledged messages return to their queues. The client is free to connect again.';

export function depthOf({ ready, inFlight, delayed }: Destination): number {
  return ready + inFlight + delayed;
}

export function setPaused(destination: string, paused: boolean): Promise<boolean> {
  return attempt(async () => {
    await request('POST', paused ? '/pause' : '/resume', { destination });
    return paused ? 'Paused.' : 'Resumed.';
  });
}

/** `count` is how many there are now, if that is known. */
export function purge(choice: Choice, count?: number): Promise<boolean> {
  return attempt(() => runJob('purge', choice), {
    title: `Delete ${amount(count, 'message')}?`,
    subject: subjectOf(choice),
    consequence: choice.id ? FOR_GOOD : `Any that arrive before you confirm go too. ${FOR_GOOD}`,
    verb: 'Delete',
  });
}

export function replay(choice: Choice, count?: number): Promise<boolean> {
  const question = {
    title: `Replay ${amount(count, 'dead letter')}?`,
    subject: subjectOf(choice),
    consequence: 'Each goes back to where it came from, with all its retries and no expiry.',
    verb: 'Replay',
    harmless: true,
  };
  return attempt(() => runJob('replay', choice), choice.id ? undefined : question);
}

export function deleteDestination(destination: Destination): Promise<boolean> {
  const noun = destination.kind === 'subscription' ? 'subscription' : 'queue';
  return attempt(() => request('DELETE', '/destination', { destination: destination.name }).then(() => 'Deleted.'), {
    title: `Delete this ${noun}?`,
    subject: { Name: destination.name, Holds: counted(depthOf(destination), 'message') },
    consequence: `Its messages are deleted with it. ${FOR_GOOD}`,
    verb: 'Delete',
  });
}

export function cancelScheduled({ id, destination }: { id: string; destination: string }): Promise<boolean> {
  return attempt(() => request('DELETE', `/scheduled/${encodeURIComponent(id)}`).then(() => 'Deleted.'), {
    title: 'Delete this scheduled message?',
    subject: { To: destination, Message: id },
    consequence: `It is never delivered, and nor are its repeats. ${FOR_GOOD}`,
    verb: 'Delete',
  });
}

export function purgeHistory({ topic, messages }: Pick<TopicHistory, 'topic' | 'messages'>): Promise<boolean> {
  return attempt(() => request('DELETE', '/history', { destination: topic }).then(() => 'Purged.'), {
    title: "Purge this topic's history?",
    subject: { Topic: topic, Messages: whole(messages) },
    consequence: `Subscribers that had not seen them all are told of a gap when they resume. ${FOR_GOOD}`,
    verb: 'Purge',
  });
}

export function closeConnection({ id, user }: Pick<Connection, 'id' | 'user'>): Promise<boolean> {
  return attempt(() => request('DELETE', `/connections/${encodeURIComponent(id)}`).then(howManyClosed), {
    title: 'Close this connection?',
    subject: { User: user ?? undefined, Connection: id },
    consequence: RETURNS,
    verb: 'Close it',
  });
}

export function closeUser(user: string): Promise<boolean> {
  return attempt(() => request('DELETE', '/connections', { user }).then(howManyClosed), {
    title: "Close all this user's connections?",
    subject: { User: user },
    consequence: RETURNS,
    verb: 'Close them',
  });
}

/** `work` gives the good news, or nothing if it has told its own. */
export async function attempt(work: () => Promise<string | undefined>, question?: Question): Promise<boolean> {
  if (question && !(await confirmed(question))) return false;
  try {
    const text = await work();
    if (text) notify({ text, tone: 'good' });
    return true;
  } catch (error) {
    notify({ text: (error as Error).message, tone: 'bad' });
    return false;
  } finally {
    refresh();
  }
}

async function runJob(action: 'replay' | 'purge', choice: Choice): Promise<undefined> {
  let job: Job = await (await request('POST', `/${action}`, { ...choice, wait: 'false' })).json();
  const path = `/jobs/${encodeURIComponent(job.id)}`;
  const stop = (): unknown => attempt(() => request('DELETE', path).then(() => undefined));
  const soFar = (): string => `${action === 'replay' ? 'Replayed' : 'Deleted'} ${counted(job.affected, 'message')}`;
  let notice: number | undefined;
  try {
    while (job.state === 'running') {
      const progress = { share: job.examined / Math.max(job.total, 1), stop };
      notice = notify({ text: `${soFar()} so far…`, tone: 'plain', progress }, notice);
      await new Promise((resolve) => setTimeout(resolve, JOB_POLL_MS));
      job = await get<Job>(path);
    }
  } finally {
    if (notice) dismiss(notice);
  }
  const caveats = [
    ...(job.state === 'cancelled' ? ['It was stopped before the end.'] : []),
    ...job.skipped.map(({ count, message }) => `${whole(count)} stayed: ${message}`),
    ...(job.error ? [job.error] : []),
  ];
  const tone = job.error ? 'bad' : caveats.length > 0 || job.affected === 0 ? 'warn' : 'good';
  notify({ text: [`${soFar()}.`, ...caveats].join(' '), tone });
}

async function howManyClosed(response: Response): Promise<string> {
  return `Closed ${counted(((await response.json()) as Closed).closed, 'connection')}.`;
}

function amount(count: number | undefined, noun: string): string {
  return count === undefined ? `every matching ${noun}` : counted(count, noun);
}

function subjectOf({ destination, id, selector, origin, cause }: Choice): Question['subject'] {
  return { In: destination, Message: id, Selector: selector, Origin: origin, Cause: cause };
}
