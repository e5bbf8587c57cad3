import type { RedeliveryPolicy } from '../config/settings.ts';
import { badHeader, parseBoolean, wholeNumber } from '../frames/frame.ts';
import { quote, StompError } from '../runtime/errors.ts';

/** The fields of the redelivery policy that a client has set for itself. */
export type RetryOverrides = Partial<Omit<RedeliveryPolicy, 'nonBlockingRedelivery'>>;

const PREFIX = 'jms.redeliveryPolicy.';

type Reader = (name: string, value: string) => number | boolean;

const between =
  (least: number, most: number, wanted: string): Reader =>
  (name, value) => {
    const number = /^\s*\d*\.?\d+\s*$/.test(value) ? Number(value) : Number.NaN;
    if (number >= least && number <= most) return number;
    throw badHeader(name, value, wanted);
  };
const orNoLimit: Reader = (name, value) => wholeNumber(name, value, -1);

const READERS = new Map(
  Object.entries({
    maximumRedeliveries: orNoLimit,
    initialRedeliveryDelay: wholeNumber,
    redeliveryDelay: wholeNumber,
    useExponentialBackOff: parseBoolean,
    backOffMultiplier: between(1, Number.MAX_VALUE, 'a number, 1 or more'),
    maximumRedeliveryDelay: orNoLimit,
    useCollisionAvoidance: parseBoolean,
    collisionAvoidanceFactor: between(0, 1, 'a number from 0 to 1'),
  } satisfies Record<keyof RetryOverrides, Reader>),
);

/** Reads each `jms.redeliveryPolicy.*` among headers or query parameters. A field that is not there stays as in `before`. */
export function readRetryOverrides(
  before: RetryOverrides | undefined,
  fields: Iterable<[string, string]>,
): RetryOverrides | undefined {
  let overrides = before;
  for (const [name, value] of fields) {
    if (!name.startsWith(PREFIX)) continue;
    const field = name.slice(PREFIX.length);
    const read = READERS.get(field);
    if (!read) {
      const known = [...READERS.keys()].join(', ');
      throw new StompError('bad-header', `A client cannot declare ${quote(name)}. The fields are ${known}.`);
    }
    overrides = { ...overrides, [field]: read(name, value) };
  }
  return overrides;
}
