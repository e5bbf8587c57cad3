// The API of a broker that is an edge. It logs the caller in itself, and has the leader do the rest.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Identity } from '../access/identity.ts';
import { clientAddress } from '../transports/guards.ts';
import { pathOf } from '../transports/http-server.ts';
import type { ApiGuard } from './api-guard.ts';
import type { AdminBrokerView } from './context.ts';
import { forwardedBy } from './forwarding.ts';
import { checkStillAdmin } from './login.ts';
import type { Forwarder } from './processes.ts';

const OWN_PATHS = ['/api/whoami', '/api/openapi.json'];
const TAIL_TYPE = 'application/x-ndjson';
const RECHECK_EVERY_MS = 250;

export function isForLeader(request: IncomingMessage): boolean {
  const path = pathOf(request);
  return path.startsWith('/api/') && !OWN_PATHS.includes(path);
}

export async function forwardToLeader(
  request: IncomingMessage,
  response: ServerResponse,
  leader: Forwarder,
  broker: AdminBrokerView,
  guard: ApiGuard,
): Promise<void> {
  try {
    const identity = await guard.admit(request, response);
    if (request.method === 'GET') watchTail(response, identity, broker);
    await leader.forward(request, response, forwardedBy(broker, identity, clientAddress(request)));
  } catch (error) {
    guard.answerRefusal(error, request, response);
  }
}

/** A tail goes on for as long as its caller may see it, and only the broker that logged them in can tell. */
function watchTail(response: ServerResponse, identity: Identity, broker: AdminBrokerView): void {
  const check = (): void => {
    try {
      if (response.getHeader('content-type') === TAIL_TYPE) checkStillAdmin(broker, identity);
      if (!response.closed) alarm = broker.clock.after(RECHECK_EVERY_MS, check);
    } catch {
      response.destroy();
    }
  };
  let alarm = broker.clock.after(RECHECK_EVERY_MS, check);
  response.on('close', () => alarm.cancel());
}
