import { type Headers, VERSIONS, type Version } from '../frames/frame.ts';
import { writeFrame } from '../frames/headers.ts';
import type { StompError } from '../runtime/errors.ts';

/** `headers` are those of the frame at fault. */
export function errorFrame({ code, message }: StompError, headers: Headers | undefined, version: Version): string {
  const body = `${message}\n`;
  const fields = {
    message,
    code,
    'receipt-id': headers?.get('receipt'),
    destination: headers?.get('destination'),
    subscription: headers?.get('subscription') ?? (headers?.has('destination') ? headers.get('id') : undefined),
    transaction: headers?.get('transaction'),
    version: code === 'unsupported-version' ? VERSIONS.join() : undefined,
    // Plain text/plain crashes stompit.
    'content-type': 'text/plain;charset=utf-8',
    'content-length': String(Buffer.byteLength(body)),
  };
  return writeFrame('ERROR', fields, version, body);
}
