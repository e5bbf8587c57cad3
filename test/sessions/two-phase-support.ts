import type { Client, Fields } from '../support/client.ts';
import { JOBS, type World } from '../support/world.ts';

export const INVOICES = '/queue/invoices';
export const AT_ONCE = { redelivery: { initialRedeliveryDelay: 0, redeliveryDelay: 0 } };

type Send = [destination: string, body: string, fields?: Fields];

/** Prepares a transaction of these sends, and resolves with the receipt. */
export function prepare(client: Client, xid: string, ...sends: Send[]) {
  client.post('BEGIN', { transaction: 't' });
  for (const [destination, body, fields] of sends)
    client.post('SEND', { destination, transaction: 't', ...fields }, body);
  return client.send('/xa/prepare', '', { transaction: 't', xid });
}

/** A new worker takes the next job, and prepares its ACK together with an invoice for it, all in one write. */
export async function prepareJob(world: World, xid: string, login: Fields = {}, from: Fields = {}) {
  const worker = await world.consumer(String(from.destination ?? JOBS), { 'activemq.prefetchSize': 1, ...from }, login);
  const job = await worker.receive();
  worker.socket.cork();
  worker.post('BEGIN', { transaction: 't' });
  worker.post('ACK', { id: job.headers.ack, transaction: 't' });
  worker.post('SEND', { destination: INVOICES, transaction: 't' }, `for ${job.body}`);
  const receipt = worker.send('/xa/prepare', '', { transaction: 't', xid });
  worker.socket.uncork();
  await receipt;
  return worker;
}

/** Decides from a new connection, and gives the outcome. */
export async function decide(world: World, decision: 'commit' | 'rollback', xid: string, login: Fields = {}) {
  const client = await world.connect(login);
  const { headers } = await client.send(`/xa/${decision}`, '', { xid });
  await client.disconnect();
  return headers.outcome;
}

export async function listed(world: World, login: Fields = {}) {
  const client = await world.consumer('/xa/prepared', {}, login);
  await client.disconnect();
  return client.inbox.slice(0, -1).map(({ headers }) => headers.xid);
}
