import { type Numeric, numberInHeader } from './numbers.ts';

export interface Fields {
  header(name: string): string | undefined;
}

/** `undefined` is SQL's NULL, and for a condition, UNKNOWN. */
export type Reader<Value> = (fields: Fields) => Value | undefined;

export type Condition = Reader<boolean>;

export type NeededValue = string | number;

/** That a field has one of some values. */
export interface Need {
  /** Needs with the same field read it in the same way. */
  field: string;
  read: Reader<NeededValue>;
  values: NeededValue[];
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
  needs?: Need[];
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

/** STOMP headers are all text, so a header takes the type of whatever it meets. */
export function headerTerm(at: number, name: string, quoted: boolean): Term {
  const text = (quoted ? undefined : JMS_FIELDS.get(name)) ?? ((fields: Fields) => fields.header(name));
  const header = quoted ? `"${name}"` : name;
  return { at, header, text, number: mapped(text, numberInHeader), condition: mapped(text, truthInHeader) };
}

/** What it takes for `term` to equal one of `values`, which are of one type. Nothing, unless it is a header. */
export function needsOf({ header, text, number }: Term, values: (string | Numeric | undefined)[]): Need[] {
  if (header === undefined || !text || !number || values[0] === undefined) return [];
  if (typeof values[0] === 'string') return [{ field: `text ${header}`, read: text, values: values.map(String) }];
  // Rounded on both sides, so that a bigint meets the number that it equals.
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

function truthInHeader(text: string): boolean | undefined {
  if (/^true$/i.test(text)) return true;
  return /^false$/i.test(text) ? false : undefined;
}
