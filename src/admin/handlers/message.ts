import type { QueueEntry } from '../../core/core.ts';
import { quote } from '../../runtime/errors.ts';
import * as routes from '../api/messages.ts';
import { stepsThrough } from '../choice.ts';
import { listed } from '../content.ts';
import type { Desk } from '../desk.ts';
import { queueNamed } from '../naming.ts';
import { HttpError } from '../refusal.ts';
import type { Api } from './router.ts';

/** The routes for one message in a queue. */
export function handleMessage(api: Api, desk: Desk): void {
  api.openapi(routes.getMessage, async (c) => {
    const query = c.req.valid('query');
    const [message] = await withEntry(desk, query, (entry) => listed(desk.core, [entry], query.bodyBytes));
    if (!message) throw noSuchMessage(query);
    return c.json(message, 200);
  });

  api.openapi(routes.getMessageBody, async (c) => {
    const query = c.req.valid('query');
    const [whole] = await withEntry(desk, query, ({ message }) => desk.core.loadBodies([message]));
    if (!whole) throw noSuchMessage(query);
    // With its own content-type, a body could run as a page of the console's origin.
    const headers = { 'Content-Type': 'application/octet-stream', 'Content-Disposition': 'attachment' };
    return c.body(whole.payload.body as Uint8Array<ArrayBuffer>, 200, headers);
  });

  api.openapi(routes.deleteMessage, async (c) => {
    await withEntry(desk, c.req.valid('query'), (entry) => {
      if (!entry.isWaiting) throw new HttpError('message-in-flight', IN_FLIGHT);
      desk.core.redelivery.drop(entry, 'deleted');
      return desk.core.journal.flushed();
    });
    return c.body(null, 204);
  });
}

const IN_FLIGHT = 'A consumer holds this message. Wait for it, or pause the queue and close that connection.';

/** Calls `act` in the turn in which the entry is found. */
async function withEntry<Result>(
  desk: Desk,
  query: routes.OneMessage,
  act: (entry: QueueEntry) => Promise<Result>,
): Promise<Result> {
  const { core } = desk;
  const queue = queueNamed(core, query.destination);
  for await (const step of queue ? stepsThrough(core, queue, query.position) : []) {
    desk.checkServing(core);
    const entry = step().find(({ message }) => message.id === query.id);
    if (entry) return act(entry);
  }
  throw noSuchMessage(query);
}

function noSuchMessage({ destination, id }: routes.OneMessage): HttpError {
  return new HttpError('not-found', `${quote(destination)} has no message ${quote(id)}. It may have been consumed.`);
}
