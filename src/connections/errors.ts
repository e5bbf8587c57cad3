import type { Headers, Version } from '../frames/frame.ts';
import { VERSIONS } from '../frames/frame.ts';
import { writeFrame } from '../frames/headers.ts';
import type { ErrorCode } from '../runtime/errors.ts';
import { quote, StompError } from '../runtime/errors.ts';
import type { Ending } from './link.ts';
import type { Client } from './session-port.ts';

const NOT_THE_CLIENTS_FAULT = new Set<ErrorCode>([
  'login-unavailable',
  'authorization-unavailable',
  'token-expired',
  'too-many-destinations',
  'memory-full',
  'disk-full',
  'destination-full',
  'out-of-sequence',
  'destination-deleted',
  'destination-prepared',
  'closed-by-operator',
  'shutting-down',
  'store-unavailable',
]);

/** How a connection ends with this ERROR, and so whether the delivery that it was working on has failed. */
export function endingFor({ code }: StompError): Ending {
  return NOT_THE_CLIENTS_FAULT.has(code) ? 'by-broker' : 'lost';
}

// These are about the whole connection and not one frame, so they always end it.
const ENDS_CONNECTION = new Set<ErrorCode>([
  'bad-frame',
  'unknown-command',
  'not-connected',
  'already-connected',
  'shutting-down',
  'store-unavailable',
]);

/** Whether a client that connected with `refusals:receipt` can be told of it in a RECEIPT. */
export function mayGoInReceipt({ code }: StompError): boolean {
  return !ENDS_CONNECTION.has(code);
}

/** Ends a connection because one of its subscriptions cannot go on. Its deliveries return without having failed. */
export function refuseSubscription(client: Pick<Client, 'refuse'>, id: string, error: StompError): void {
  client.refuse(error, new Map([['subscription', id]]), 'by-broker');
}

export function unknownCommand(command: string): StompError {
  return new StompError('unknown-command', `${quote(command)} is not a STOMP command. Check its spelling and case.`);
}

export function notConnected(command: string): StompError {
  const cure = / HTTP\/[\d.]+$/.test(command) ? 'HTTP and WebSocket have other ports' : 'Send CONNECT first';
  return new StompError('not-connected', `${quote(command)} came before CONNECT. ${cure}.`);
}

/** STOMP 1.2, "ERROR": it has a `message`, and names the frame at fault, whose `headers` these are, by `receipt-id`. */
export function errorFrame({ code, message }: StompError, headers: Headers | undefined, version: Version): string {
  const body = `${message}\n`;
  const fields = {
    message,
    code,
    'receipt-id': headers?.get('receipt'),
    destination: headers?.get('destination'),
    subscription: headers?.get('subscription') ?? (headers?.has('destination') ? headers.get('id') : undefined),
    transaction: headers?.get('transaction'),
    // STOMP 1.2, "Protocol Negotiation": with no version in common, the ERROR lists those that the server has.
    version: code === 'unsupported-version' ? VERSIONS.join() : undefined,
    // The stompit client crashes on text/plain with no charset.
    'content-type': 'text/plain;charset=utf-8',
    'content-length': String(Buffer.byteLength(body)),
  };
  return writeFrame('ERROR', fields, version, body);
}
