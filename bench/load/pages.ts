// The process that holds a part of a `Crowd`. A lost connection or a wrong message ends it, which fails the scenario.
import type { Figures } from '../harness/report.ts';
import { times, untilNone } from '../harness/target.ts';
import { Connection, Refusal } from '../stomp/connection.ts';
import type { Frame, Headers } from '../stomp/frame.ts';
import { AUDIENCES, type AudienceName, bodyOf } from './audiences.ts';

export interface Joining {
  url: string;
  localAddress: string;
  users: { user: number; login: Headers }[];
  audiences: AudienceName[];
  heartBeatMs: number;
  atOnce: number;
}

export type Order = { join: Joining } | { awaitRounds: number };

// Below the range that Linux picks from. Ports that are bound in that range are lost to every other program's connections.
const PORTS = { first: 10_000, last: 32_767 };
const PATIENCE_MS = 60_000;

let nextPort = PORTS.first;
let [pages, received] = [0, 0];

/** A worker that is full refuses a login, and the next try may reach another. */
async function logIn({ url, localAddress }: Joining, headers: Headers, onFull: () => void): Promise<Connection> {
  while (nextPort <= PORTS.last) {
    try {
      return await Connection.open({ url, from: { localAddress, localPort: nextPort++ } }, headers);
    } catch (error) {
      if (error instanceof Refusal && error.code === 'too-many-connections') onFull();
      else if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
  throw new Error(`${localAddress} has no port left, with ${pages} pages connected.`);
}

async function listen(connection: Connection, user: number, audiences: AudienceName[]): Promise<void> {
  let round = 0;
  connection.onMessage = (message: Frame) => {
    const { destination, ack } = AUDIENCES[audiences[Number(message.header('subscription'))] as AudienceName];
    if (message.body !== bodyOf(++round, destination(user)))
      throw new Error(`In round ${round}, user${user} got ${JSON.stringify(message.body)}.`);
    if (ack !== 'auto') connection.send('ACK', { id: message.header('ack') });
    received++;
  };
  const subscribe = (name: AudienceName, id: number): Promise<Frame> =>
    connection.subscribe(AUDIENCES[name].source(user), { id, ack: AUDIENCES[name].ack });
  await Promise.all(audiences.map(subscribe));
}

async function join(joining: Joining): Promise<Figures> {
  const { users, audiences, heartBeatMs, atOnce } = joining;
  let refusals = 0;
  const open = async (index: number): Promise<void> => {
    const { user, login } = users[index] as Joining['users'][number];
    const headers = { ...login, 'heart-beat': `${heartBeatMs},${heartBeatMs}` };
    const connection = await logIn(joining, headers, () => refusals++);
    void connection.ended.then((reason) => Promise.reject(reason));
    if (heartBeatMs > 0) setInterval(() => connection.wire.write('\n'), heartBeatMs);
    await listen(connection, user, audiences);
    pages++;
  };
  await times(users.length, open, atOnce);
  return { refusals };
}

async function awaitRounds(rounds: number): Promise<Figures> {
  const missing = (): number => rounds * pages - received;
  await untilNone(missing, PATIENCE_MS);
  if (missing() !== 0) throw new Error(`${missing()} messages of round ${rounds} did not arrive.`);
  return {};
}

process.on('disconnect', () => process.exit());
process.on('message', async (order: Order) => {
  process.send?.(await ('join' in order ? join(order.join) : awaitRounds(order.awaitRounds)));
});
