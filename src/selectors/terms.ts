import { plainDigits } from '../frames/frame.ts';

export interface Fields {
  header(name: string): string | undefined;
}

/** `undefined` is SQL's NULL, and for a condition, UNKNOWN. */
export type Reader<Value> = (fields: Fields) => Value | undefined;

export type Condition = Reader<boolean>;

export type EqualityValue = string | number;

/** A test such as `a = 1` or `a IN (1, 2)` that a selector requires. SelectorIndex looks selectors up by these. */
export interface Equality {
  /** The header and its type. Equalities with the same `field` have equivalent readers. */
  field: string;
  read: Reader<EqualityValue>;
  values: EqualityValue[];
}

/** A compiled part of a selector, with a reader for each type that it may be used as. */
export interface Term {
  at: number;
  text?: Reader<string>;
  number?: Reader<Numeric>;
  condition?: Condition;
  /** For a header, its name as it was written. */
  header?: string;
  literal?: string | Numeric;
  /** For a condition, what must hold for it to be true. */
  equalities?: Equality[] | undefined;
}

export type Type = 'text' | 'number' | 'condition';

const JMS_FIELDS = new Map<string, Reader<string>>([
  ['JMSPriority', (fields) => fields.header('priority') ?? '4'],
  // ActiveMQ lets a STOMP sender set these two under either name.
  ['JMSType', (fields) => fields.header('type') ?? fields.header('JMSType')],
  ['JMSCorrelationID', (fields) => fields.header('correlation-id') ?? fields.header('JMSCorrelationID')],
  [
    'JMSDestination',
    (fields) => asJmsDestination(fields.header('original-destination') ?? fields.header('destination')),
  ],
  ['JMSReplyTo', (fields) => asJmsDestination(fields.header('reply-to') ?? fields.header('JMSReplyTo'))],
  ['JMSTimestamp', (fields) => fields.header('timestamp')],
  ['JMSMessageID', (fields) => fields.header('message-id')],
  ['JMSExpiration', (fields) => fields.header('expires') ?? '0'],
  ['JMSDeliveryMode', (fields) => (fields.header('persistent') === 'true' ? 'PERSISTENT' : 'NON_PERSISTENT')],
  ['JMSRedelivered', (fields) => fields.header('redelivered') ?? 'false'],
]);

/** STOMP headers are all text, so a header takes the type of whatever it is compared with. */
export function headerTerm(at: number, name: string, quoted: boolean): Term {
  const text = (quoted ? undefined : JMS_FIELDS.get(name)) ?? ((fields: Fields) => fields.header(name));
  const header = quoted ? `"${name}"` : name;
  return { at, header, text, number: mapped(text, numberInHeader), condition: mapped(text, booleanInHeader) };
}

/** The equality for `term` being one of `values`, which are of one type. There is none unless `term` is a header. */
export function equalitiesOf({ header, text, number }: Term, values: (string | Numeric | undefined)[]): Equality[] {
  if (header === undefined || !text || !number || values[0] === undefined) return [];
  if (typeof values[0] === 'string') return [{ field: `text ${header}`, read: text, values: values.map(String) }];
  // Rounded on both sides, so that a bigint and the number that it equals are one key of a Map.
  return [{ field: `number ${header}`, read: mapped(number, Number), values: values.map(Number) }];
}

/** NULL in gives NULL out. */
export function mapped<From, To>(read: Reader<From>, change: (value: From) => To | undefined): Reader<To> {
  return (fields) => {
    const value = read(fields);
    return value === undefined ? undefined : change(value);
  };
}

/** ActiveMQ compares a destination as Java prints it, such as `queue://orders`. */
function asJmsDestination(name: string | undefined): string | undefined {
  if (name === undefined || name.startsWith('/user/')) return name;
  const [prefix = '', kind = 'queue'] = /^\/(?:remote-)?((?:temp-)?(?:queue|topic))\//.exec(name) ?? [];
  return `${kind}://${name.slice(prefix.length)}`;
}

function booleanInHeader(text: string): boolean | undefined {
  if (/^true$/i.test(text)) return true;
  return /^false$/i.test(text) ? false : undefined;
}

export type Value = string | Numeric | boolean;

const COMPARISONS = {
  '=': equal,
  '<>': (left: Value, right: Value): boolean => !equal(left, right),
  '<': (left: Value, right: Value): boolean => left < right,
  '<=': (left: Value, right: Value): boolean => left <= right,
  '>': (left: Value, right: Value): boolean => left > right,
  '>=': (left: Value, right: Value): boolean => left >= right,
};

export const ARITHMETIC = {
  '+': (left: number, right: number): number => left + right,
  '-': (left: number, right: number): number => left - right,
  '*': (left: number, right: number): number => left * right,
  '/': (left: number, right: number): number => left / right,
  '%': (left: number, right: number): number => left % right,
};

export interface ArithmeticStep {
  apply: (left: number, right: number) => number;
  operand: Reader<Numeric>;
}

function equal(left: Value, right: Value): boolean {
  // biome-ignore lint/suspicious/noDoubleEquals: both sides have one type, but a number may meet a bigint
  return left == right;
}

export function compare(left: Reader<Value>, sign: keyof typeof COMPARISONS, right: Reader<Value>): Condition {
  const holds = COMPARISONS[sign];
  return (fields) => {
    const one = left(fields);
    if (one === undefined) return undefined;
    const other = right(fields);
    return other === undefined ? undefined : holds(one, other);
  };
}

export function not(condition: Condition): Condition {
  return mapped(condition, (truth) => !truth);
}

/** A chain of ANDs or ORs is one loop, not nested closures, so that a long one cannot overflow the stack. */
export function join(sign: 'AND' | 'OR', conditions: Condition[]): Condition {
  const decisive = sign === 'OR';
  return (fields) => {
    let result: boolean | undefined = !decisive;
    for (const condition of conditions) {
      const truth = condition(fields);
      if (truth === decisive) return decisive;
      if (truth === undefined) result = undefined;
    }
    return result;
  };
}

export function calculate(first: Reader<Numeric>, steps: ArithmeticStep[]): Reader<Numeric> {
  return (fields) => {
    let result = first(fields);
    for (const { apply, operand } of steps) {
      const value = operand(fields);
      if (result === undefined || value === undefined) return undefined;
      result = apply(Number(result), Number(value));
    }
    return result;
  };
}

/** A bigint only for a whole number that a double would round, so that 64-bit ids compare exactly. */
export type Numeric = number | bigint;

const DECIMAL = /^ *[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)? *$/i;
const WHOLE = /^ *(?:[+-]?\d+|0x[\da-f]+|0o[0-7]+) *$/i;
const OCTAL = /^0([0-7]+)l?$/i;
const MAX_NUMBER_LENGTH = 100;

/** NaN for text that is no number, which is then neither equal to, above nor below anything. */
function numberInHeader(text: string): Numeric {
  return plainDigits(text) ?? (text.length <= MAX_NUMBER_LENGTH && DECIMAL.test(text) ? exactly(text) : Number.NaN);
}

/** Reads a literal as Java writes it: 57, 57L, 0x39, 071, 5.7e1 or 57f. */
export function numberInSelector(literal: string): Numeric {
  const plain = literal.startsWith('0') ? undefined : plainDigits(literal);
  if (plain !== undefined) return plain;
  const suffix = /^0x/i.test(literal) ? /l$/i : /[lfd]$/i;
  return exactly(literal.replace(OCTAL, '0o$1').replace(suffix, ''));
}

function exactly(text: string): Numeric {
  const number = Number(text);
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && WHOLE.test(text) ? BigInt(text) : number;
}
