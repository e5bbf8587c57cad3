// How an edge has its leader answer for it. It is loaded at start, so it must not import zod or hono.
import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import type { Identity } from '../access/identity.ts';
import type { Headers } from '../frames/frame.ts';
import { ERROR_CODES, StompError, storeUnavailable } from '../runtime/errors.ts';
import { THE_PROGRAM } from '../sessions/publish.ts';
import { type Forwarded, forwardedRequests } from '../transports/forwarded-requests.ts';
import type { AdminBrokerView } from './context.ts';
import { HttpError } from './errors.ts';
import type { EdgeProcess, Forwarder } from './processes.ts';

export function forwardedBy(broker: Pick<AdminBrokerView, 'identity'>, identity: Identity, address: string): Forwarded {
  return { address, login: { brokerId: broker.identity.id, identity } };
}

/** The other broker that a request came through, whose rules and quotas then apply. */
export function edgeThatTook(
  request: IncomingMessage,
  broker: Pick<AdminBrokerView, 'edges'>,
): EdgeProcess | undefined {
  const brokerId = forwardedRequests.get(request)?.login?.brokerId;
  if (brokerId === undefined) return undefined;
  const edge = broker.edges.find((one) => one.broker.id === brokerId && one.workerPid === undefined);
  if (edge) return edge;
  throw new HttpError('not-serving', 'This broker has lost its link to the leader. Try again shortly.');
}

/** For the program that embeds a broker which is an edge. */
export async function publishThrough(
  leader: Forwarder,
  broker: Pick<AdminBrokerView, 'identity'>,
  destination: string,
  headers: Headers,
  body: Buffer,
): Promise<void> {
  const query = new URLSearchParams([...headers]);
  query.set('destination', destination);
  const path = `/api/messages?${query}`;
  const unavailable = (): never => {
    throw storeUnavailable();
  };
  const answer = await leader.send('POST', path, forwardedBy(broker, THE_PROGRAM, ''), body).catch(unavailable);
  if (answer.statusCode === 204) return void answer.resume();
  const { code, message } = (await json(answer).catch(unavailable)) as { code: string; message: string };
  const known = code === 'bad-request' ? 'bad-destination' : ERROR_CODES.find((one) => one === code);
  throw known ? new StompError(known, message) : storeUnavailable();
}
