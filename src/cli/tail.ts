import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Message, Problem, TailedMessage } from '../admin/api/types.ts';
import { Failure } from './failure.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { bodyLine, messageInFull, printable, remark, writeOutput } from './terminal.ts';

interface TailOptions extends RemoteOptions {
  selector?: string;
  limit?: number;
  waiting: number;
  headers?: boolean;
  consume?: boolean;
}

const POLL_MS = 250;
const BODY_BYTES = 1 << 20;
const CONSUMED_AT_ONCE = 200;
const TOPIC = /^\/(user\/[^/]+\/)?topic\//;
const WILDCARD_OR_LIST = /(^|[./])[*>](\.|$)|,/;

export async function tail(destination: string, options: TailOptions): Promise<void> {
  const remote = new Remote(options);
  const isOneQueue = !TOPIC.test(destination) && !WILDCARD_OR_LIST.test(destination);
  if (!options.consume) return follow(remote, destination, isOneQueue ? options.waiting : 0, options);
  if (!isOneQueue) throw new Failure('usage', '--consume takes from one queue. Name one, or leave --consume out.');
  return consume(remote, destination, options);
}

async function follow(remote: Remote, destination: string, waiting: number, options: TailOptions): Promise<void> {
  const { selector } = options;
  let left = options.limit ?? Infinity;
  // The tail opens before the waiting messages are listed, so that none is missed. One that is in both is shown once.
  const response = await remote.open('GET', 'tail', { destination, selector });
  try {
    remark(`Following ${destination}. Nothing is consumed.`);
    const shown = new Set<string>();
    for await (const messages of waitingIn(remote, destination, selector, Math.min(waiting, left))) {
      for (const { id } of messages) shown.add(id);
      await show(messages, options);
      left -= messages.length;
    }
    if (left === 0) return;
    for await (const message of arrivals(remote, response)) {
      if (shown.delete(message.id)) continue;
      await show([message], options);
      if (--left === 0) return;
    }
  } finally {
    response.destroy();
  }
}

async function* arrivals(remote: Remote, response: IncomingMessage): AsyncGenerator<TailedMessage> {
  let ending: Problem | undefined;
  try {
    if (response.errored) throw response.errored;
    for await (const line of createInterface({ input: response, crlfDelay: Infinity })) {
      if (line === '') continue;
      const item = JSON.parse(line) as TailedMessage | Problem;
      if ('code' in item) ending = item;
      else yield item;
    }
  } catch (error) {
    throw remote.lost(error as Error);
  }
  if (!ending) throw remote.lost(new Error('it ended the connection'));
  throw new Failure(ending.code === 'not-serving' ? 'unreachable' : 'failed', ending.message);
}

/** A message is deleted only after stdout has taken all of it, so a failure may repeat one but loses none. */
async function consume(remote: Remote, destination: string, options: TailOptions): Promise<void> {
  remark(`Consuming from ${destination}.`);
  for (let left = options.limit ?? Infinity; ; await sleep(POLL_MS)) {
    for await (const page of waitingIn(remote, destination, options.selector, Infinity)) {
      const ready = page.filter(({ state }) => state === 'ready');
      while (ready.length > 0) {
        const taken = ready.splice(0, Math.min(left, CONSUMED_AT_ONCE));
        for (const message of taken) await show([await withWholeBody(remote, destination, message)], options);
        await remote.call('POST', 'purge', { destination, position: taken.map(({ position }) => position) });
        left -= taken.length;
        if (left === 0) return;
      }
    }
  }
}

function waitingIn(
  remote: Remote,
  destination: string,
  selector: string | undefined,
  max: number,
): AsyncGenerator<Message[]> {
  return remote.pages<Message>('messages', { destination, selector, bodyBytes: BODY_BYTES }, max);
}

async function withWholeBody(remote: Remote, destination: string, message: Message): Promise<Message> {
  if (!message.truncated) return message;
  const { id, position } = message;
  const bytes = await remote.download('message/body', { destination, id, position });
  const encoding = isUtf8(bytes) ? 'utf8' : 'base64';
  return { ...message, body: bytes.toString(encoding), encoding, truncated: false };
}

async function show(messages: TailedMessage[], { json, headers }: TailOptions): Promise<void> {
  for (const message of messages) {
    if (json) await writeOutput(`${printable(JSON.stringify(message))}\n`);
    else await writeOutput(`${headers ? messageInFull(message) : printable(bodyLine(message))}\n`);
  }
}
