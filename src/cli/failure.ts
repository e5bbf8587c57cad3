import { OperatorError } from '../runtime/errors.ts';

export const EXIT = { failed: 1, usage: 2, unreachable: 3, denied: 4, partial: 5 } as const;

/** An OperatorError that a script can tell from others by its exit code. */
export class Failure extends OperatorError {
  constructor(
    readonly kind: keyof typeof EXIT,
    message: string,
  ) {
    super(message);
  }
}
