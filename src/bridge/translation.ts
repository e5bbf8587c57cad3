import { isUtf8 } from 'node:buffer';
import type { Frame, Headers } from '../frames/frame.ts';
import type { Product } from './broker-link.ts';

/** These tell of one delivery, and differ when the same message comes again. */
export const DELIVERY_HEADERS: ReadonlySet<string> = new Set([
  ...['subscription', 'ack', 'redelivered', 'JMSXDeliveryCount', 'JMSXGroupFirstForConsumer'],
  ...['x-delivery-count', 'x-acquired-count'],
]);

const LEFT_OUT = new Set([
  ...DELIVERY_HEADERS,
  ...['message-id', 'receipt', 'transaction', 'content-length', 'expires', 'expiration'],
  // The message has had its wait. At the target these would delay it again.
  ...['DELAY', 'TIME', 'PERIOD', 'REPEAT', 'CRON'].map((part) => `AMQ_SCHEDULED_${part}`),
]);

const TEXT_TYPE = /^text\/|^application\/(.*\+)?(json|xml)\b/i;
/** ActiveMQ gives a STOMP connection's producer the session number -1. */
const SENT_OVER_STOMP = /:-1:\d+:\d+$/;

/** A message that the source has delivered. */
export interface Delivery {
  message: Frame;
  source: Product;
  /** Where it is to go. */
  destination: string;
  /** The same whenever this message is delivered, and different for any other. */
  key: string;
  /** An epoch time. */
  receivedAt: number;
}

/** The headers of the SEND that gives `target` the same message. */
export function sendHeaders(delivery: Delivery, target: Product, now: number): Headers {
  const { message, source, destination } = delivery;
  const headers: Headers = new Map();
  const carry = (name: string, as: string): void => {
    const value = message.headers.get(name);
    if (value !== undefined) headers.set(as, value);
  };
  for (const [name, value] of message.headers) if (!LEFT_OUT.has(name)) headers.set(name, value);
  headers.set('destination', destination);
  carry('message-id', 'original-message-id');
  // The known brokers leave the header out to mean false. With any other, storing is the safe guess.
  if (!headers.has('persistent')) headers.set('persistent', String(source === 'other'));

  const expires = expiryOf(delivery);
  if (expires > 0) headers.set('expires', String(expires));
  if (expires > 0 && target === 'rabbitmq') headers.set('expiration', String(Math.max(0, expires - now)));
  // Elsewhere it is the application's own header, which Hoofbeat and RabbitMQ would take for a time to live.
  if (source !== 'rabbitmq') {
    carry('expiration', target === 'hoofbeat' || target === 'rabbitmq' ? 'original-expiration' : 'expiration');
  }
  if (target === 'hoofbeat') {
    // At the source these are the application's own, and Hoofbeat would act on them.
    for (const name of ['schedule-key', 'schedule-cancel', 'schedule-timezone']) {
      carry(name, `original-${name}`);
      headers.delete(name);
    }
    // The producer's key will not do: the source may hold several messages that have it.
    carry('idempotency-key', 'original-idempotency-key');
    headers.set('idempotency-key', delivery.key);
  }
  // ActiveMQ makes a TextMessage of a frame with no length, and a BytesMessage of any other.
  if (target !== 'activemq' || !isText(delivery)) headers.set('content-length', String(message.body.length));
  return headers;
}

/** ActiveMQ shows a Java program's MapMessage, ObjectMessage or StreamMessage just as it shows empty text. */
export function mayHideItsBody({ headers, body }: Frame, source: Product): boolean {
  if (source !== 'activemq' || body.length > 0 || headers.has('content-length')) return false;
  return !SENT_OVER_STOMP.test(headers.get('scheduledJobId') ?? headers.get('message-id') ?? '');
}

/** An epoch time, or 0 for never. */
function expiryOf({ message: { headers }, source, receivedAt }: Delivery): number {
  const isNumber = (text: string | undefined): text is string => /^\d{1,15}$/.test(text ?? '');
  const [expires, lifetime] = [headers.get('expires'), headers.get('expiration')];
  if (isNumber(expires) && Number(expires) > 0) return Number(expires);
  return source === 'rabbitmq' && isNumber(lifetime) ? receivedAt + Number(lifetime) : 0;
}

function isText({ message: { headers, body }, source }: Delivery): boolean {
  // Only ActiveMQ tells text from bytes by the length. The others give one with every message.
  const isMeantAsText =
    !headers.has('content-length') || (source !== 'activemq' && TEXT_TYPE.test(headers.get('content-type') ?? ''));
  return isMeantAsText && !body.includes(0) && isUtf8(body);
}
