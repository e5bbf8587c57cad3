import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';
import { sign } from './support.ts';

const { publicKey, privateKey } = generateKeyPairSync('ed25519');

/** A signer whose key set has the ids in `kids`. */
export async function startKeyServer() {
  const unanswered: ServerResponse[] = [];
  const answer = (response: ServerResponse) => {
    const keys = signer.kids.map((kid) => ({ ...publicKey.export({ format: 'jwk' }), kid }));
    response.writeHead(signer.state === 'down' ? 503 : 200).end(JSON.stringify({ keys }));
  };
  const server = createServer((_, response) => {
    signer.fetches++;
    if (signer.state === 'hanging') unanswered.push(response);
    else answer(response);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');

  const signer = {
    jwt: { jwksUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/keys`, audience: 'push' },
    kids: ['a'],
    state: 'up' as 'up' | 'down' | 'hanging',
    fetches: 0,
    nextFetch: () => once(server, 'request'),
    /** Ends the fetches that hang. */
    become(state: 'up' | 'down') {
      signer.state = state;
      for (const response of unanswered.splice(0)) answer(response);
    },
    sign: (kid: string, claims = {}) => sign({ sub: 'ann', aud: 'push', ...claims }, privateKey, { alg: 'EdDSA', kid }),
  };
  return signer;
}
