// Workloads for hoofbeat/client. This file runs in Node and in a page, so it imports only types.
import type { Client, Message } from '../../src/client/index.ts';

export interface Size {
  count: number;
  /** How many sends or requests are under way, and how many handlers run. */
  sending: number;
  concurrency: number;
}

/** Resolves once `taker` has had all that `sender` sent. Rejects if any is repeated, out of order or changed. */
type Workload = (sender: Client, taker: Client, size: Size) => Promise<void>;

const TEXT = 'x'.repeat(1000);
// A sender that ran far ahead would measure a backlog, or make a listener a slow consumer.
const MOST_WAITING = 5000;

async function inLanes({ count, sending }: Size, send: (id: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const lane = async (): Promise<void> => {
    while (next < count) await send(next++);
  };
  await Promise.all(Array.from({ length: sending }, lane));
}

async function stream(
  size: Size,
  subscribe: (handler: (message: Message) => void) => Promise<{ stop(): Promise<void> }>,
  send: (body: object) => Promise<void>,
): Promise<void> {
  let [sent, received] = [0, 0];
  let fault: Error | undefined;
  const subscription = await subscribe((message) => {
    const { id, text } = message.json<{ id: number; text: string }>();
    if (id !== received++ || text !== TEXT) fault ??= new Error(`Message ${id} is out of turn, or damaged.`);
  });
  const waitForTaker = async (most: number): Promise<void> => {
    for (const deadline = Date.now() + 20_000; sent - received > most; ) {
      if (Date.now() > deadline) throw new Error(`${sent - received} of ${sent} messages have not arrived.`);
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  };
  const sendNext = (): Promise<void> => send({ id: sent++, text: TEXT });
  await inLanes(size, () => (sent - received > MOST_WAITING ? waitForTaker(MOST_WAITING).then(sendNext) : sendNext()));
  await waitForTaker(0);
  await subscription.stop();
  if (fault) throw fault;
}

export const HELPER_WORKLOADS = {
  jobs: (sender, taker, size) =>
    stream(
      size,
      (handler) => taker.work('/queue/jobs', async (job) => handler(job), { concurrency: size.concurrency }),
      (body) => sender.send('/queue/jobs', body),
    ),
  listen: (sender, taker, size) =>
    stream(
      size,
      (handler) => taker.listen('/topic/news', handler),
      (body) => sender.send('/topic/news', body),
    ),
  async request(sender, taker, size) {
    const responder = await taker.respond('/queue/echo', (job) => job.json(), { concurrency: size.concurrency });
    await inLanes(size, async (id) => {
      const reply = await sender.request('/queue/echo', { id, text: TEXT });
      if (reply.json<{ id: number }>().id !== id) throw new Error(`Request ${id} got the reply to another.`);
    });
    await responder.stop();
  },
} satisfies Record<string, Workload>;
