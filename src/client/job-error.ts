import { checkOptions, FLAG, NUMBER, type Rules } from './checks.ts';
import { ClientError, reasonOf } from './errors.ts';
import { encoder, frameOf, type Outgoing } from './frames.ts';

export interface JobErrorOptions {
  /** `false` skips the remaining retries. */
  retry?: boolean;
  /** Replaces the next wait, in milliseconds. */
  delay?: number;
  /** With `delay`: the job has not failed, and comes again after that long with no retry spent. */
  defer?: boolean;
  cause?: unknown;
}

const RULES: Rules<JobErrorOptions> = {
  retry: FLAG,
  delay: NUMBER,
  defer: FLAG,
  cause: { wanted: 'anything', fits: () => true },
};
/** As much as the broker keeps. */
const MOST_STACK_BYTES = 4096;
const MOST_CAUSES = 4;

/** Any throw fails a job. This one also says what should happen next. */
export class JobError extends Error {
  override readonly name = 'JobError';

  constructor(
    reason: string,
    readonly next: JobErrorOptions = {},
  ) {
    checkOptions('JobError', next, RULES);
    if (next.defer && (next.delay === undefined || next.retry === false)) {
      throw new ClientError('bad-option', 'defer needs a delay, and cannot go with retry: false.');
    }
    super(reason, next);
  }
}

export function isDeferral(thrown: unknown): boolean {
  return thrown instanceof JobError && thrown.next.defer === true;
}

/** The NACK of the delivery `id`, whose handler threw. */
export function nackFrame(id: string, thrown: unknown): Outgoing {
  const { retry, delay, defer } = thrown instanceof JobError ? thrown.next : {};
  const headers = {
    id,
    reason: reasonOf(thrown),
    requeue: retry === false ? false : undefined,
    defer: defer || undefined,
    delay: delay && Math.min(Math.max(0, Math.round(delay)), Number.MAX_SAFE_INTEGER),
  };
  return frameOf('NACK', headers, defer ? '' : stackOf(thrown));
}

function stackOf(thrown: unknown): Uint8Array {
  const stacks: string[] = [];
  let error = thrown as Error | undefined;
  for (; typeof error?.stack === 'string' && stacks.length <= MOST_CAUSES; error = error.cause as Error | undefined) {
    stacks.push(error.stack);
  }
  const bytes = new Uint8Array(MOST_STACK_BYTES);
  return bytes.subarray(0, encoder.encodeInto(stacks.join('\nCaused by: '), bytes).written);
}
