// Says where a config is wrong, and how to put it right.
import type { z } from 'zod';
import { OperatorError } from '../runtime/errors.ts';
import { jsonSchema, keysIn } from './schema/json-schema.ts';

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

function keyName(path: KeyPath): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return steps.join('').replace(/^\./, '') || 'the config';
}

type Issue = z.core.$ZodIssue;

const KEY_LIKE = /^[\w$.-]{1,64}$/;

/** Reports just one of zod's issues. An unknown key goes first, since a misspelling also makes the right key go missing. */
export function explain(source: Source, issues: Issue[]): OperatorError {
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as Issue);
  if (issue.code === 'unrecognized_keys') {
    const key = issue.keys[0] as string;
    return unknownKey(source, issue.path, key, issue.input?.[key]);
  }
  if (issue.code === 'invalid_type' && issue.input === undefined)
    return mistake(source, issue.path, 'is missing. Add it.');
  return mistake(source, issue.path, issue.input === null ? 'has no value. Give it one, or remove it.' : issue.message);
}

function unknownKey(source: Source, section: KeyPath, key: string, value: unknown): OperatorError {
  const parent = section.filter((step) => typeof step === 'string').join('.');
  const paths = keysIn(jsonSchema()).map(({ path }) => path);
  const siblings = paths.filter((path) => path.slice(0, -1).join('.') === parent).flatMap((path) => path.slice(-1));
  const homes = paths.filter((path) => path.at(-1) === key || path.join('.') === key);
  const near = nearest(key, siblings);
  // In { password: a,b } and { password:ab }, YAML takes some of the secret for a key.
  if (!KEY_LIKE.test(key) || (value === null && !near && homes.length === 0)) {
    const cure = "Put a space after each colon, and 'quotes' around a value that holds a comma.";
    return new OperatorError(
      `${source.locate([...section, key])}: ${keyName(section)} has text that is no setting. ${cure}`,
    );
  }
  const cure =
    homes.length > 0
      ? `It belongs at ${homes.map((path) => path.join(' > ')).join(', or ')}.`
      : near
        ? `Did you mean ${near}?`
        : `The settings here are ${siblings.join(', ')}.`;
  return mistake(source, [...section, key], `is not a setting. ${cure}`);
}

function nearest(key: string, known: string[]): string | undefined {
  const ranked = known.map((name) => ({ name, edits: editsBetween(key.toLowerCase(), name.toLowerCase()) }));
  const [best] = ranked.sort((one, other) => one.edits - other.edits);
  return best && best.edits <= Math.max(2, best.name.length / 3) ? best.name : undefined;
}

/** Levenshtein's distance. */
function editsBetween(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, at) => at);
  for (const letter of from) {
    let left = Number.POSITIVE_INFINITY;
    row = row.map((above, at, last) => {
      const diagonal = (last[at - 1] ?? Number.POSITIVE_INFINITY) + Number(letter !== to[at - 1]);
      left = Math.min(left + 1, above + 1, diagonal);
      return left;
    });
  }
  return row[to.length] as number;
}
