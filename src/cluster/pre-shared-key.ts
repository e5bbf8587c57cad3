// TLS between brokers, in which both ends prove that they have one of the leader's keys.
import { constants, createHash, createHmac } from 'node:crypto';
import type { Socket } from 'node:net';
import { connect, createServer, type Server } from 'node:tls';
import type { Contact } from '../journal/store.ts';

// In TLS 1.3 a server may ignore the key and show a certificate instead. This one suite of TLS 1.2 has no place for a
// certificate, and its traffic stays secret even if the key is later found (RFC 5489, RFC 7905).
const ONLY_BY_KEY = {
  minVersion: 'TLSv1.2',
  maxVersion: 'TLSv1.2',
  ciphers: 'ECDHE-PSK-CHACHA20-POLY1305',
  secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
} as const;

/** The identity is sent in the clear, and tells the server which key is meant. */
function credentialsOf(key: string): { identity: string; psk: Buffer } {
  const psk = createHmac('sha256', key).update('hoofbeat link').digest();
  return { identity: createHash('sha256').update(psk).digest('hex').slice(0, 16), psk };
}

/** A server that emits `secureConnection` only for a peer that has one of the `keys` of that moment. */
export function createKeyedServer(keys: () => Iterable<string>): Server {
  return createServer({
    ...ONLY_BY_KEY,
    noDelay: true,
    pskCallback: (_, identity) =>
      Array.from(keys(), credentialsOf).find((one) => one.identity === identity)?.psk ?? null,
  });
}

/** Nothing that is written to the socket is sent before the server has shown that it has the key. */
export function connectWithKey({ host, port, key }: Contact): Socket {
  const credentials = credentialsOf(key);
  return connect({
    ...ONLY_BY_KEY,
    host,
    port,
    pskCallback: () => credentials,
    // There is no certificate to have a name.
    checkServerIdentity: () => undefined,
  }).setNoDelay();
}
