import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Identity } from '../access/identity.ts';
import { StompError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import { clientAddress } from '../transports/guards.ts';
import { answerJson } from '../transports/http-server.ts';
import type { Problem } from './api/router.ts';
import type { AdminBrokerView } from './context.ts';
import { refusalFor, statusOf } from './errors.ts';
import { logIn } from './login.ts';

// A client that is still sending may miss the refusal if its connection is closed at once.
const DRAIN_MS = 500;

export const CHALLENGE = 'Basic realm="Hoofbeat", charset="UTF-8"';

/** How every request to the API is let in or refused. */
export class ApiGuard {
  private readonly refusals: RefusalLog;

  constructor(private readonly broker: Pick<AdminBrokerView, 'access' | 'log' | 'clock'>) {
    this.refusals = new RefusalLog(broker);
  }

  admit(request: IncomingMessage, response: ServerResponse): Identity | Promise<Identity> {
    response.setHeader('Cache-Control', 'no-store').setHeader('X-Content-Type-Options', 'nosniff');
    if (isEmbeddedElsewhere(request)) {
      throw new StompError('forbidden', "Another site's page may not lead to the API. Open the address yourself.");
    }
    return logIn(this.broker.access, request);
  }

  /** Logs the refusal if it is worth that, and gives the body and the status to answer with. */
  refuse(error: unknown, request: IncomingMessage, response: ServerResponse): [Problem, ContentfulStatusCode] {
    const refusal = refusalFor(error, this.broker.log);
    const { code, message } = refusal;
    const status = statusOf(refusal);
    // A first request often comes with no credentials, only to learn that it needs some.
    if (status === 403 || (status === 401 && request.headers.authorization))
      this.refusals.note(message, clientAddress(request), { code });
    if (status === 401 && !request.headers['x-requested-with']) response.setHeader('WWW-Authenticate', CHALLENGE);
    return [{ code, message }, status];
  }

  /** For the requests that do not go through hono. */
  answerRefusal(error: unknown, request: IncomingMessage, response: ServerResponse): void {
    answerJson(response, ...this.refuse(error, request, response));
    if (request.resume().complete) return;
    setTimeout(() => request.complete || request.socket.destroySoon(), DRAIN_MS).unref();
  }
}

/** Links, images and frames send no Origin. They may lead to our pages, but not make a visitor call the API. */
function isEmbeddedElsewhere({ headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  return headers.origin === undefined && (site === 'cross-site' || site === 'same-site');
}
