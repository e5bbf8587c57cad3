import { type Numeric, numberInHeader } from './numbers.ts';

export interface Fields {
  header(name: string): string | undefined;
}

/** `undefined` is SQL's NULL, and for a condition, UNKNOWN. */
export type Reader<Value> = (fields: Fields) => Value | undefined;

export type Condition = Reader<boolean>;

/** A compiled part of a selector, with a reader for each type that it may be used as. */
export interface Term {
  at: number;
  text?: Reader<string>;
  number?: Reader<Numeric>;
  condition?: Condition;
}

export type Type = 'text' | 'number' | 'condition';

const JMS_FIELDS = new Map<string, Reader<string>>([
  ['JMSPriority', (fields) => fields.header('priority') ?? '4'],
  // ActiveMQ lets a STOMP sender set these two under either name.
  ['JMSType', (fields) => fields.header('type') ?? fields.header('JMSType')],
  ['JMSCorrelationID', (fields) => fields.header('correlation-id') ?? fields.header('JMSCorrelationID')],
  ['JMSTimestamp', (fields) => fields.header('timestamp')],
  ['JMSMessageID', (fields) => fields.header('message-id')],
  ['JMSExpiration', (fields) => fields.header('expires') ?? '0'],
  ['JMSDeliveryMode', (fields) => (fields.header('persistent') === 'true' ? 'PERSISTENT' : 'NON_PERSISTENT')],
  ['JMSRedelivered', (fields) => fields.header('redelivered') ?? 'false'],
]);

/** STOMP headers are all text, so a header takes the type of whatever it meets. */
export function headerTerm(at: number, name: string, quoted: boolean): Term {
  const text = (quoted ? undefined : JMS_FIELDS.get(name)) ?? ((fields: Fields) => fields.header(name));
  return { at, text, number: mapped(text, numberInHeader), condition: mapped(text, truthInHeader) };
}

/** NULL in gives NULL out. */
export function mapped<From, To>(read: Reader<From>, change: (value: From) => To | undefined): Reader<To> {
  return (fields) => {
    const value = read(fields);
    return value === undefined ? undefined : change(value);
  };
}

function truthInHeader(text: string): boolean | undefined {
  if (/^true$/i.test(text)) return true;
  return /^false$/i.test(text) ? false : undefined;
}
