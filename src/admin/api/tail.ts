import type { ServerResponse } from 'node:http';
import { createRoute, z } from '@hono/zod-openapi';
import type { Core, Message, Tap } from '../../core/core.ts';
import { type Address, parseAddress, splitComposite } from '../../names/address.ts';
import { quote, StompError } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import { forwardedRequests } from '../../transports/forwarded-requests.ts';
import type { AdminContext } from '../context.ts';
import { refusalFor } from '../errors.ts';
import { checkStillAdmin } from '../login.ts';
import {
  bodyBytesParameter,
  contentsOf,
  filter,
  MAX_BODY_BYTES,
  messageFilter,
  TailedMessage,
} from './message-content.ts';
import { type Api, destinationParameter, problems } from './router.ts';

const CHECK_EVERY_MS = 250;
const BLANK_LINE_EVERY_MS = 15_000;
const WRITE_BYTES = 256 << 10;

const tail = createRoute({
  operationId: 'tailMessages',
  tags: ['Messages'],
  method: 'get',
  path: '/tail',
  summary: 'Follow the messages that arrive at a destination, consuming nothing',
  request: {
    query: z.strictObject({
      destination: destinationParameter.describe('A name or a wildcard.'),
      selector: filter.selector,
      bodyBytes: bodyBytesParameter(MAX_BODY_BYTES),
    }),
  },
  responses: {
    200: {
      description:
        'A line of JSON for each message. Blank lines keep it open. A last line with `code` says why it ends.',
      content: { 'application/x-ndjson': { schema: TailedMessage } },
    },
    ...problems,
  },
});

export function addTailRoute(
  api: Api,
  context: Pick<AdminContext, 'broker' | 'core' | 'streams' | 'checkServing'>,
): void {
  api.openapi(tail, (c) => {
    const { core } = context;
    const { destination, selector, bodyBytes } = c.req.valid('query');
    const patterns = patternsOf(core, destination);
    const matches = messageFilter(core, { selector });
    const tail = new Tail(core, context.broker.log, c.env.outgoing, () => {
      context.checkServing(core);
      if (!forwardedRequests.get(c.env.incoming)?.login) checkStillAdmin(context.broker, c.var.identity);
    });
    const lines = tail.lines(bodyBytes, (address, message) => {
      if (patterns.some((pattern) => pattern.covers(address)) && matches(message)) tail.add(message);
    });
    // hono's types expect one JSON value here, but the response is a stream of them.
    return context.streams.send(c.env.outgoing, 'application/x-ndjson', lines) as never;
  });
}

function patternsOf({ queues }: Core, name: string): Address[] {
  const topics = queues.byName.get(name)?.definition.durable?.topics;
  if (!topics) return splitComposite(name).map(parseAddress);
  throw new StompError('bad-destination', `That is a durable subscription. Tail its topic, ${quote(topics.join())}.`);
}

/** Copies of the messages that one reader has yet to be sent. A reader that falls behind slows no one: it is dropped. */
class Tail {
  private unsent: Message[] = [];
  private unsentBytes = 0;
  /** The limit that it has fallen behind by, once it has. */
  private passedLimit: string | undefined;
  private wake = (): void => {};

  constructor(
    private readonly core: Pick<Core, 'limits' | 'memory' | 'taps' | 'clock' | 'loadBodies'>,
    private readonly log: Log,
    private readonly response: ServerResponse,
    /** Throws if the reader may no longer be served. */
    private readonly checkAllowed: () => void,
  ) {}

  add(message: Message): void {
    this.passedLimit ??= this.limitPassed();
    if (this.passedLimit) return void this.forget(this.unsent.length);
    this.unsent.push(message);
    this.charge(message.memoryBytes);
    this.wake();
  }

  async *lines(bodyBytes: number, tap: Tap): AsyncGenerator<string> {
    const { core } = this;
    const { taps } = core;
    taps.add(tap);
    try {
      for (let blankAt = core.clock.uptime() + BLANK_LINE_EVERY_MS; !this.response.destroyed; await this.arrival()) {
        this.check();
        const contents = await contentsOf(core, this.take(), bodyBytes);
        const text = contents.map((content) => (content ? `${JSON.stringify(content)}\n` : '')).join('');
        if (text === '' && core.clock.uptime() < blankAt) continue;
        blankAt = core.clock.uptime() + BLANK_LINE_EVERY_MS;
        yield text || '\n';
      }
    } catch (error) {
      const { code, message } = refusalFor(error, this.log);
      yield `${JSON.stringify({ code, message })}\n`;
    } finally {
      taps.delete(tap);
      this.forget(this.unsent.length);
    }
  }

  private check(): void {
    this.checkAllowed();
    if (!this.passedLimit) return;
    throw new StompError(
      'slow-consumer',
      `The tail fell behind by more than ${this.passedLimit}. Read faster, or use a selector.`,
    );
  }

  private limitPassed(): string | undefined {
    const { limits, memory } = this.core;
    if (this.unsentBytes > limits.maxPendingBytes) return `limits.maxPendingBytes, ${limits.maxPendingBytes}`;
    // Running out of memory closes STOMP connections, so a tail is dropped before that.
    const isTooMuch = this.unsentBytes > WRITE_BYTES && this.unsentBytes > memory.spareBytes;
    return isTooMuch ? `there is room for in limits.memoryBytes, ${memory.limitBytes}` : undefined;
  }

  private take(): Message[] {
    let [count, bytes] = [0, 0];
    for (; count < this.unsent.length && bytes < WRITE_BYTES; count++) bytes += (this.unsent[count] as Message).size;
    return this.forget(count);
  }

  /** Gives the oldest `count`, and no longer holds them. */
  private forget(count: number): Message[] {
    const oldest = this.unsent.splice(0, count);
    for (const { memoryBytes } of oldest) this.charge(-memoryBytes);
    return oldest;
  }

  private charge(bytes: number): void {
    this.unsentBytes += bytes;
    this.core.memory.charge(bytes);
  }

  private arrival(): Promise<void> {
    const { clock } = this.core;
    return new Promise((resolve) => {
      if (this.unsent.length > 0) return clock.nextTurn(resolve);
      const alarm = clock.after(CHECK_EVERY_MS, resolve);
      this.wake = () => {
        this.wake = () => {};
        alarm.cancel();
        resolve();
      };
    });
  }
}
