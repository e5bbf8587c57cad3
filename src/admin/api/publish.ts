import type { IncomingMessage, ServerResponse } from 'node:http';
import { createRoute, z } from '@hono/zod-openapi';
import type { Identity } from '../../access/identity.ts';
import { QuotaError } from '../../access/quotas.ts';
import { logIgnoredClaims } from '../../connections/login.ts';
import { logRefusal, QuotaAccount } from '../../connections/quota-account.ts';
import type { Core, Draft, Sent } from '../../core/core.ts';
import type { Headers } from '../../frames/frame.ts';
import type { Address } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import { inMessage, Publishing, WAITING_BYTES } from '../../sessions/publish.ts';
import { clientAddress } from '../../transports/guards.ts';
import { answerJson, pathOf } from '../../transports/http-server.ts';
import type { ApiGuard } from '../api-guard.ts';
import type { AdminContext } from '../context.ts';
import { HttpError } from '../errors.ts';
import { edgeThatTook } from '../forwarding.ts';
import { Upload } from '../upload.ts';
import { type Api, bytes, destinationParameter, done, json, problems } from './router.ts';

const tags = ['Messages'];

// curl sends this Content-Type by default, so it says nothing about the body.
const UNSTATED_TYPE = 'application/x-www-form-urlencoded';
// RFC 7240, section 4.2.
const WANTS_RESULT = /\breturn=representation\b/i;
// A batch is parsed and committed in one turn, during which no other client is served.
const MAX_BATCH = { messages: 1000, bytes: 4 << 20 };

export const Published = z
  .object({
    destinations: z.array(
      z.object({
        name: z.string().describe('The full name.'),
        outcome: z.enum(['published', 'scheduled', 'cancelled', 'duplicate', 'dropped']),
        id: z.string().nullable().describe('The `message-id`, if it was published.'),
        hasSubscribers: z.boolean().describe('Whether it was published where something subscribes.'),
      }),
    ),
  })
  .openapi('Published');
export type Published = z.infer<typeof Published>;

const Batch = z
  .strictObject({
    messages: z
      .array(
        z.strictObject({
          destination: destinationParameter,
          headers: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
          body: z.string().default(''),
          encoding: z.enum(['utf8', 'base64']).default('utf8'),
        }),
      )
      .max(MAX_BATCH.messages),
  })
  .openapi('Batch');
export type Batch = z.input<typeof Batch>;

export const PublishedBatch = z.object({ messages: z.array(Published) }).openapi('PublishedBatch');
export type PublishedBatch = z.infer<typeof PublishedBatch>;

const Base64 = z.base64();

const publishOne = createRoute({
  operationId: 'publishMessage',
  tags,
  method: 'post',
  path: '/messages',
  summary: 'Publish a message',
  description:
    'As SEND, and under the same rules. Every other query parameter becomes a header, as does `Content-Type`.',
  request: {
    query: z.object({ destination: destinationParameter }),
    headers: z.object({ Prefer: z.literal('return=representation').optional() }),
    body: bytes('The body, of any type.', '*/*'),
  },
  responses: { 200: json('With `Prefer`: what became of it at each destination.', Published), ...done },
});

const publishBatch = createRoute({
  operationId: 'publishBatch',
  tags,
  method: 'post',
  path: '/messages/batch',
  summary: 'Publish several messages, all or none',
  request: { body: { required: true, ...json('The messages, in order.', Batch) } },
  responses: { 200: json('What became of each, in the same order.', PublishedBatch), ...problems },
});

const ONE_PATH = `/api${publishOne.path}`;
const BATCH_PATH = `/api${publishBatch.path}`;

export function describePublishRoutes(api: Api): void {
  for (const route of [publishOne, publishBatch]) api.openAPIRegistry.registerPath(route);
}

export function isPublishRequest(request: IncomingMessage): boolean {
  const path = pathOf(request);
  return request.method === 'POST' && (path === ONE_PATH || path === BATCH_PATH);
}

/** One request, and what it is given to work with. */
interface Call {
  request: IncomingMessage;
  publishing: Publishing;
  account: QuotaAccount;
  upload: Upload;
}

/** Answers the requests that publish. They skip hono, whose routing and validation cost more than storing a message. */
export class PublishRoutes {
  private readonly uploads = { bytes: 0 };

  constructor(
    private readonly context: Pick<AdminContext, 'broker' | 'engine'>,
    private readonly guard: ApiGuard,
  ) {}

  async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const result = await this.publish(request, await this.guard.admit(request, response));
      if (result) answerJson(response, result, 200);
      else response.writeHead(204).end();
    } catch (error) {
      this.guard.answerRefusal(error, request, response);
    }
  }

  private async publish(request: IncomingMessage, identity: Identity): Promise<object | undefined> {
    const { engine } = this.context;
    const { core } = engine;
    const shared = engine.connections.context;
    logIgnoredClaims(shared.refusals, identity);
    const edge = edgeThatTook(request, this.context.broker);
    const account = new QuotaAccount(shared, identity, (edge ?? shared).access);
    const upload = new Upload(core, account, this.uploads);
    const call = { request, publishing: new Publishing(engine, identity, edge), account, upload };
    try {
      account.checkRates();
      account.reserveFrame(request.url?.length ?? 0);
      const isBatch = pathOf(request) === BATCH_PATH;
      const bodies = await (isBatch ? readBatch(call) : readOne(call));
      const sent = await call.publishing.send(bodies, account);
      if (!isBatch && !WANTS_RESULT.test(String(request.headers.prefer))) return undefined;
      const messages = outcomesOf(call.publishing, sent, core);
      return isBatch ? { messages } : messages[0];
    } catch (error) {
      if (error instanceof QuotaError)
        logRefusal(shared, error, error.message, clientAddress(request), { user: identity.user });
      throw error;
    } finally {
      upload.release();
      account.close();
    }
  }
}

async function readOne({ request, publishing, upload }: Call): Promise<Buffer[]> {
  const {
    url = '',
    headers: { 'content-type': type },
  } = request;
  const query = new URLSearchParams(url.slice(ONE_PATH.length));
  const [destination, another] = query.getAll('destination');
  if (!destination || another !== undefined) {
    throw new HttpError('bad-request', 'The parameter "destination" must be given once. See /api/openapi.json.');
  }
  const headers: Headers = new Map();
  for (const [name, value] of query) if (!headers.has(name)) headers.set(name, value);
  if (type && type !== UNSTATED_TYPE && !headers.has('content-type')) headers.set('content-type', type);
  publishing.add(destination, headers);
  // Someone who may not send is refused before their body takes any memory.
  await publishing.checkRights();
  return [await upload.read(request)];
}

async function readBatch({ request, publishing, account, upload }: Call): Promise<Buffer[]> {
  if (request.url !== BATCH_PATH && request.url !== `${BATCH_PATH}?`) {
    throw new HttpError('bad-request', 'A batch takes no parameters. Give each message its destination and headers.');
  }
  const { messages } = parseBatch(await upload.read(request, checkBatchBytes));
  let copies = 0;
  return messages.map(({ destination, headers = {}, body, encoding }, at) => {
    const texts = new Map(Object.entries(headers).map(([name, value]) => [name, String(value)]));
    const { length } = inMessage(at, () => publishing.add(destination, texts));
    copies += length;
    if (copies > MAX_BATCH.messages) throw batchTooLarge();
    if (encoding === 'base64' && !Base64.safeParse(body).success) {
      throw new HttpError(
        'bad-request',
        `The body of messages[${at}] is not base64. Leave out its encoding to send text.`,
      );
    }
    // The request itself has counted as the first frame.
    if (at > 0) account.reserveFrame(0);
    upload.hold(length * WAITING_BYTES + body.length);
    return Buffer.from(body, encoding);
  });
}

function parseBatch(text: Buffer): z.infer<typeof Batch> {
  const cure = 'Send {"messages":[{"destination":"/queue/orders","body":"text"}]}.';
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(text));
  } catch {
    throw new HttpError('bad-request', `The batch is not JSON in UTF-8. ${cure}`);
  }
  // Before the schema, which would check every item of a list that is too long.
  const { messages } = (value ?? {}) as { messages?: unknown };
  if (Array.isArray(messages) && messages.length > MAX_BATCH.messages) throw batchTooLarge();
  const { data, error } = Batch.safeParse(value);
  if (data) return data;
  const issue = error.issues[0] as z.core.$ZodIssue;
  const place = issue.path.length > 0 ? quote(z.core.toDotPath(issue.path)) : 'The batch';
  const fault =
    issue.code === 'unrecognized_keys'
      ? `has an unknown field, ${quote(issue.keys[0] as string)}`
      : `is missing or wrong. ${issue.message}`;
  throw new HttpError('bad-request', `${place} ${fault}. ${cure}`);
}

function checkBatchBytes(bytes: number): void {
  if (bytes > MAX_BATCH.bytes) throw batchTooLarge();
}

function batchTooLarge(): StompError {
  const most = `${MAX_BATCH.bytes} bytes and ${MAX_BATCH.messages} messages, counting one for each destination`;
  return new StompError('transaction-too-large', `A batch may have at most ${most}. Split it.`);
}

function outcomesOf({ sends }: Publishing, { fresh, plans }: Sent, { topics }: Pick<Core, 'topics'>): Published[] {
  const routesOf = new Map(plans.map(({ draft, routes }) => [draft, routes]));

  function outcomeAt(address: Address, draft: Draft): Published['destinations'][number] {
    const unpublished = { name: address.full, id: null, hasSubscribers: false };
    if (!draft.addresses.includes(address)) return { ...unpublished, outcome: 'duplicate' };
    if (draft.scheduleKey?.isCancel) return { ...unpublished, outcome: 'cancelled' };
    if (draft.timing) return { ...unpublished, outcome: 'scheduled' };
    const route = routesOf.get(draft)?.find((one) => one.address === address);
    if (!route) return { ...unpublished, outcome: 'dropped' };
    const hasSubscribers =
      address.kind === 'queue'
        ? route.queues.some(({ dispatcher }) => dispatcher)
        : route.queues.length + topics.countSubscribers(address) > 0;
    return { name: address.full, id: route.message.id, hasSubscribers, outcome: 'published' };
  }

  return sends.map(({ addresses }, at) => ({
    destinations: addresses.map((address) => outcomeAt(address, fresh[at] as Draft)),
  }));
}
