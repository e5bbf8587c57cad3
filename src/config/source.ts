import { OperatorError } from '../runtime/errors.ts';

export type KeyPath = readonly PropertyKey[];

/** A config not yet checked, and where it came from. */
export interface Source {
  value: unknown;
  /** Where its relative paths start. */
  folder: string;
  /** Where a key was written, such as `hoofbeat.yaml:12`. */
  locate(path: KeyPath): string;
}

/** `problem` follows the key's name in a sentence, gives the cure, and never holds a value that may be secret. */
export function mistake(source: Source, path: KeyPath, problem: string): OperatorError {
  return new OperatorError(`${source.locate(path)}: ${keyName(path)} ${problem}`);
}

export function keyName(path: KeyPath): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return steps.join('').replace(/^\./, '') || 'the config';
}
