import { once, setMaxListeners } from 'node:events';
import {
  Agent,
  type ClientRequest,
  type ClientRequestArgs,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type ServerResponse,
  request as sendRequest,
} from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { HttpError } from '../admin/errors.ts';
import type { Forwarder } from '../admin/processes.ts';
import type { Forwarded } from '../transports/forwarded-requests.ts';
import { dial, type Peer } from './hello.ts';

/** Room for a token's claims, and for the headers of a program's message, which go in the query. */
export const MAX_FORWARDED_HEAD_BYTES = 4 << 20;

/** The header that has a request's `Forwarded`, as JSON in base64. */
export const FORWARDED = 'hoofbeat-forwarded';
const MAX_IDLE_SOCKETS = 16;
// RFC 9110, 7.6.1: these are about one connection, and a proxy does not pass them on.
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'upgrade', 'expect'];

function writeForwarded(forwarded: Forwarded): string {
  // An identity's segments are sets in a map.
  const json = JSON.stringify(forwarded, (_, value) =>
    value instanceof Map || value instanceof Set ? [...value] : value,
  );
  return Buffer.from(json).toString('base64');
}

/** Sends HTTP requests to a peer, over links of their own, so that a backup or a tail never holds up the stream. */
export class HttpForwarder extends Agent implements Forwarder {
  private readonly closing = new AbortController();

  constructor(private readonly peer: Peer) {
    super({ keepAlive: true, maxFreeSockets: MAX_IDLE_SOCKETS });
    setMaxListeners(0, this.closing.signal);
  }

  override createConnection(_: ClientRequestArgs, done: (error: Error | null, socket: Duplex) => void): undefined {
    dial(this.peer, { purpose: 'http' }, this.closing.signal).then(
      ([socket]) => done(null, socket.resume()),
      done as (error: Error) => void,
    );
  }

  async forward(request: IncomingMessage, response: ServerResponse, forwarded: Forwarded): Promise<void> {
    const headers = without(request.headers, forwarded.login ? [...HOP_BY_HOP, 'authorization'] : HOP_BY_HOP);
    const sent = this.begin(request.method, request.url, headers, forwarded);
    response.on('close', () => {
      if (!response.writableFinished || !request.complete) sent.destroy();
    });
    request.pipe(sent);
    // A refusal may come before the whole body. The rest is then read and dropped.
    sent.on('close', () => request.unpipe(sent).resume());
    const answer = await answerTo(sent);
    response.writeHead(answer.statusCode as number, without(answer.headers, [...HOP_BY_HOP, 'transfer-encoding']));
    if (!answer.headers['content-length']) response.flushHeaders();
    // A failure destroys the response, so a download that broke off cannot look complete.
    await pipeline(answer, response).catch(() => {});
  }

  send(method: string, path: string, forwarded: Forwarded, body?: Buffer): Promise<IncomingMessage> {
    return answerTo(this.begin(method, path, {}, forwarded).end(body));
  }

  /** Fails the requests that are under way. */
  close(): void {
    this.closing.abort();
  }

  private begin(
    method: string | undefined,
    path: string | undefined,
    headers: IncomingHttpHeaders,
    forwarded: Forwarded,
  ): ClientRequest {
    const all = { ...headers, [FORWARDED]: writeForwarded(forwarded) };
    return sendRequest({ agent: this, method, path, headers: all }).on('error', () => {});
  }
}

async function answerTo(sent: ClientRequest): Promise<IncomingMessage> {
  const [answer] = await once(sent, 'response').catch(() => {
    const cure = 'A change may or may not have been made. Try again shortly.';
    throw new HttpError('not-serving', `The link to the leader broke before it answered. ${cure}`);
  });
  return answer;
}

function without(headers: IncomingHttpHeaders, names: string[]): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}
