import type { IncomingMessage } from 'node:http';
import { createRoute, z } from '@hono/zod-openapi';
import { QuotaError } from '../../access/quota-error.ts';
import { noteRefusal, QuotaAccount } from '../../connections/quota-account.ts';
import { writable } from '../../connections/rights.ts';
import { type Core, readDraft, Sender } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import { StompError } from '../../runtime/errors.ts';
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
    const { core, connections } = context.engine;
    const shared = connections.context;
    const { identity } = c.var;
    const { destination } = c.req.valid('query');
    // Someone who may not send is refused before their body takes any memory.
    const addresses = writable(destination, identity, shared.access);
    const headers = headersOf(c.env.incoming, core);
    const account = new QuotaAccount(shared, identity, shared.access);
    const sender = new Sender(core.brokerId, identity.user, account);
    try {
      account.checkRates();
      account.reserveFrame(c.env.incoming.url?.length ?? 0);
      await withBody(c.env.incoming, core, account, uploads, (body) => {
        // A reload may have come while the body was being read.
        writable(destination, identity, shared.access);
        return core.publishAndFlush(readDraft(addresses, headers, body, sender, core.now));
      });
    } catch (error) {
      if (error instanceof QuotaError)
        noteRefusal(shared, error, error.message, clientAddress(c.env.incoming), { user: identity.user });
      throw error;
    } finally {
      account.close();
    }
    return c.body(null, 204);
  });
}

function headersOf({ url = '', headers: { 'content-type': type } }: IncomingMessage, { limits }: Core): Headers {
  const headers: Headers = new Map();
  let bytes = 0;
  for (const [name, value] of new URLSearchParams(url.slice(url.indexOf('?')))) {
    if (name.trim() === '') throw new StompError('bad-header', 'A query parameter has no name. Write name=value.');
    if (!headers.has(name)) headers.set(name, value);
    bytes += Buffer.byteLength(`${name}:${value}\n`);
  }
  if (type && type !== UNSTATED_TYPE && !headers.has('content-type')) headers.set('content-type', type);
  const max = limits.maxHeaderBytes;
  if (bytes <= max) return headers;
  throw new StompError(
    'headers-too-large',
    `The headers are too long: limits.maxHeaderBytes is ${max}. Send less or raise it.`,
  );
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
  const max = limits.maxFrameBytes;
  if (bytes <= max) return;
  throw new StompError(
    'frame-too-large',
    `The body is too long: limits.maxFrameBytes is ${max}. Send less or raise it.`,
  );
}

function checkRoom(bytes: number, otherUploadsBytes: number, { memory: { freeBytes, limitBytes } }: Core): void {
  if (bytes <= freeBytes && otherUploadsBytes <= limitBytes * UPLOADS_SHARE) return;
  throw new StompError(
    'memory-full',
    `There is no room for this body in limits.memoryBytes, ${limitBytes}. Send later, or raise it.`,
  );
}
