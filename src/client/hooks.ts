import { ClientError, handlerFailed } from './errors.ts';
import type { Headers } from './frames.ts';
import type { Job } from './job.ts';

export interface Send {
  readonly destination: string;
  /** A copy, which the hook may change until it calls `next`. */
  headers: Headers;
}

/** `next` resolves once the broker has the message, or at once if that is to go with a job or a transaction. */
export type AroundSend = (send: Send, next: () => Promise<void>) => unknown;

/** `next` runs the handler, and settles as that does. */
export type AroundJob = (job: Job, next: () => Promise<void>) => unknown;

/**
 * Calls `act` inside the hook, and returns or throws what `act` does. So a hook can neither hide a refusal nor change
 * the order of sends.
 */
export function runAroundSend<Result extends Promise<void> | void>(
  hook: AroundSend,
  send: Send,
  act: (headers: Headers) => Result,
  onError: (error: ClientError) => void,
): Result {
  let outcome: { result: Result } | { thrown: unknown } | undefined;
  let sent: Promise<void> | undefined;
  let sendsError: unknown;
  const sendNow = async (): Promise<void> => {
    try {
      outcome ??= { result: act(send.headers) };
    } catch (thrown) {
      outcome = { thrown };
    }
    if ('thrown' in outcome) throw outcome.thrown;
    await outcome.result;
  };
  const next = (): Promise<void> => {
    sent ??= sendNow();
    sent.catch((error: unknown) => (sendsError = error));
    return sent;
  };
  new Promise((resolve) => resolve(hook(send, next))).catch((thrown: unknown) => {
    if (thrown !== sendsError) onError(handlerFailed('aroundSend', thrown));
  });
  outcome ??= {
    thrown: new ClientError('bad-option', 'aroundSend must call next before it awaits anything. Nothing was sent.'),
  };
  if ('thrown' in outcome) throw outcome.thrown;
  return outcome.result;
}

/** The handler inside the hook. The job fails if either throws, so a hook that swallows an error loses no job. */
export function withAroundJob<Given extends Job>(
  hook: AroundJob,
  handler: (job: Given) => unknown,
): (job: Given) => Promise<void> {
  return async (job) => {
    let handled: Promise<void> | undefined;
    const handle = async (): Promise<void> => void (await handler(job));
    const next = (): Promise<void> => {
      handled ??= handle();
      handled.catch(() => {});
      return handled;
    };
    try {
      await hook(job, next);
    } finally {
      // The handler counts as running until it ends, whatever the hook has done.
      await handled?.catch(() => {});
    }
    if (!handled)
      throw new ClientError('bad-option', 'aroundJob returned without calling next, so the job did not run.');
    await handled;
  };
}
