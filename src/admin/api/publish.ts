import type { IncomingMessage } from 'node:http';
import { createRoute, z } from '@hono/zod-openapi';
import { QuotaError } from '../../access/quotas.ts';
import { logIgnoredClaims } from '../../connections/login.ts';
import { logRefusal, QuotaAccount } from '../../connections/quota-account.ts';
import type { Core } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { checkBodySize, noRoomForBody, Publishing } from '../../sessions/publish.ts';
import { clientAddress } from '../../transports/guards.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { type Api, bytes, destinationParameter, done } from './router.ts';

// curl sends this Content-Type by default, so it says nothing about the body.
const UNSTATED_TYPE = 'application/x-www-form-urlencoded';

// Running out of memory closes STOMP connections, so uploads that stall must not be able to fill it.
const UPLOADS_SHARE = 0.25;

/** All the bodies that are being read or stored. */
interface Uploads {
  bytes: number;
}

const publish = createRoute({
  operationId: 'publishMessage',
  tags: ['Messages'],
  method: 'post',
  path: '/messages',
  summary: 'Publish a message',
  description:
    'As SEND, and under the same rules. Every other query parameter becomes a header, as does `Content-Type`.',
  request: { query: z.object({ destination: destinationParameter }), body: bytes('The body, of any type.', '*/*') },
  responses: done,
});

export function addPublishRoute(api: Api, context: Pick<AdminContext, 'engine'>): void {
  const uploads: Uploads = { bytes: 0 };
  api.openapi(publish, async (c) => {
    const { engine } = context;
    const { core, connections } = engine;
    const shared = connections.context;
    const { identity } = c.var;
    const { destination } = c.req.valid('query');
    const publishing = new Publishing(engine, identity, destination, headersOf(c.env.incoming));
    logIgnoredClaims(shared.refusals, identity);
    const account = new QuotaAccount(shared, identity, shared.access);
    try {
      account.checkRates();
      account.reserveFrame(c.env.incoming.url?.length ?? 0);
      // Someone who may not send is refused before their body takes any memory.
      await publishing.checkRights();
      await withBody(c.env.incoming, core, account, uploads, (body) => publishing.send(body, account));
    } catch (error) {
      if (error instanceof QuotaError)
        logRefusal(shared, error, error.message, clientAddress(c.env.incoming), { user: identity.user });
      throw error;
    } finally {
      account.close();
    }
    return c.body(null, 204);
  });
}

function headersOf({ url = '', headers: { 'content-type': type } }: IncomingMessage): Headers {
  const headers: Headers = new Map();
  for (const [name, value] of new URLSearchParams(url.slice(url.indexOf('?')))) {
    if (!headers.has(name)) headers.set(name, value);
  }
  if (type && type !== UNSTATED_TYPE && !headers.has('content-type')) headers.set('content-type', type);
  return headers;
}

/** The body counts against `limits.memoryBytes` from its first byte until `use` is done with it. */
async function withBody(
  request: IncomingMessage,
  core: Core,
  account: QuotaAccount,
  uploads: Uploads,
  use: (body: Buffer) => Promise<void>,
): Promise<void> {
  const { memory } = core;
  const chunks: Buffer[] = [];
  let bytes = 0;
  checkSize(Number(request.headers['content-length'] ?? 0), core, account);
  try {
    // Destroying the request would take with it the socket that the refusal must go out on.
    for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      checkSize(bytes + chunk.length, core, account);
      account.checkMemory(chunk.length);
      checkRoom(chunk.length, uploads.bytes - bytes, core);
      chunks.push(chunk);
      bytes += chunk.length;
      uploads.bytes += chunk.length;
      memory.charge(chunk.length);
      account.hold(chunk.length);
      account.reserveBytes(chunk.length);
    }
    await use(Buffer.concat(chunks.splice(0)));
  } catch (error) {
    throw error === request.errored ? new HttpError('bad-request', 'The body was cut off. Send it again.') : error;
  } finally {
    uploads.bytes -= bytes;
    memory.charge(-bytes);
  }
}

function checkSize(bytes: number, { limits }: Core, account: QuotaAccount): void {
  account.checkFrame(bytes);
  checkBodySize(bytes, limits);
}

function checkRoom(bytes: number, otherUploadsBytes: number, { memory: { freeBytes, limitBytes } }: Core): void {
  if (bytes > freeBytes || otherUploadsBytes > limitBytes * UPLOADS_SHARE) throw noRoomForBody(limitBytes);
}
