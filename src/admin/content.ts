import { isUtf8 } from 'node:buffer';
import type { Core, Message, QueueEntry } from '../core/core.ts';
import type { Message as Listed, TailedMessage } from './api/types.ts';
import { positionOf } from './choice.ts';

const CONTINUATION_MASK = 0b1100_0000;
const CONTINUATION = 0b1000_0000;

/** A queue's entries as the API shows them, but for any that are consumed before their bodies are read. */
export async function listed(core: Core, entries: QueueEntry[], bodyBytes: number): Promise<Listed[]> {
  const standings = entries.map(standingOf);
  const contents = await contentsOf(
    core,
    entries.map(({ message }) => message),
    bodyBytes,
  );
  return standings.flatMap((standing, index) => (contents[index] ? { ...contents[index], ...standing } : []));
}

function standingOf({ suffix, isInFlight, message }: QueueEntry): Pick<Listed, 'position' | 'state'> {
  return { position: positionOf(suffix), state: isInFlight ? 'in-flight' : message.retryAt > 0 ? 'delayed' : 'ready' };
}

/** Each message as the API shows it, or undefined where its body has gone from the store. */
export async function contentsOf(
  core: Core,
  messages: Message[],
  bodyBytes: number,
): Promise<(TailedMessage | undefined)[]> {
  const loaded = bodyBytes > 0 ? await core.loadBodies(messages) : messages;
  return loaded.map((message) => {
    if (!message) return undefined;
    const headers = message.headers().set('JMSXDeliveryCount', String(message.failures + 1));
    if (message.isRedelivered) headers.set('redelivered', 'true');
    const body = bodyOf(message.payload.body, bodyBytes, message.bodyBytes);
    return { id: message.id, headers: Object.fromEntries(headers), ...body };
  });
}

/** The first `mostBytes` of a body, as text if they are UTF-8. */
export function bodyOf(bytes: Buffer, mostBytes: number, size = bytes.length): Omit<TailedMessage, 'id' | 'headers'> {
  const start = bytes.subarray(0, mostBytes);
  const text = bytes.subarray(0, characterStart(bytes, start.length));
  const about = { size, truncated: start.length < size };
  if (isUtf8(text) && (text.length > 0 || start.length === 0))
    return { ...about, encoding: 'utf8', body: text.toString() };
  return { ...about, encoding: 'base64', body: start.toString('base64') };
}

/** Where the character that holds byte `at` starts, so that a cut does not make text look binary. */
function characterStart(bytes: Buffer, at: number): number {
  for (let start = at; start >= Math.max(0, at - 3); start--) {
    if (((bytes[start] ?? 0) & CONTINUATION_MASK) !== CONTINUATION) return start;
  }
  return at;
}
