import { once } from 'node:events';
import { hashPassword } from '../../src/access/password-hash.ts';
import { probed } from '../harness/probe.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenarios } from '../harness/stage.ts';
import { times } from '../harness/target.ts';
import { Flow } from '../load/flow.ts';
import { Ledger } from '../load/ledger.ts';
import { FLEETING } from '../load/load.ts';
import type { Connection } from '../stomp/connection.ts';
import { tokenLogin, withAuth } from './parts.ts';

const INBOX = '/user/topic/alerts';
// Linux keeps 4,096 sockets waiting to be accepted, by default, and may reset those beyond.
const STORM_DIALS_AT_ONCE = 4000;
const MOST_P99_MS = 200;
const DELIVERY_RATES = [25, 50, 100, 200, 300, 400, 600, 800, 1200, 1600, 2400].map((thousands) => thousands * 1000);

export const CROWDS: Scenarios = {
  reconnect: {
    about: '10,000 clients with tokens are cut off, miss a message each, reconnect and resume',
    async run(stage) {
      const count = stage.scaled(10_000);
      const clients = await stage.start(withAuth(10));
      const ledger = new Ledger(256);
      const pages = await times(count, async (user) => {
        const login = await tokenLogin(`user${user}`);
        const connection = await clients.connect(login);
        return { login, connection, position: (await connection.subscribe(INBOX)).header('position') };
      });
      return probed(clients.target, async () => {
        for (const { connection } of pages) connection.drop();
        const shop = await clients.connect();
        await times(count, (user) =>
          shop.request('SEND', { destination: `/user/user${user}/topic/alerts` }, ledger.nextBody()),
        );
        const figures = await clients.rateOf('client', async () => {
          await times(count, async (user) => {
            const { login, position } = pages[user] as (typeof pages)[number];
            const connection = await clients.connect(login);
            connection.onMessage = ({ body }) => ledger.receive(body);
            const receipt = await connection.subscribe(INBOX, { 'last-message-id': position });
            if (receipt.header('recovered') !== 'true') throw new Error('A client could not resume.');
          });
          await clients.until(() => ledger.outstanding);
          return count;
        });
        ledger.check();
        return { 's in all': count / (figures['client/s'] as number), ...figures, 'MB RSS': clients.usage()?.rssMb };
      });
    },
  },
  storm: {
    about: '10,000 clients with tokens connect and subscribe, 4,000 at once, and later all close together',
    async run(stage) {
      const count = stage.scaled(10_000);
      const { config, connectHeaders } = withAuth(10);
      // On a slow machine the last of them waits for longer than the default allows.
      const clients = await stage.start({ config: { ...config, limits: { connectTimeout: 120_000 } }, connectHeaders });
      const logins = await times(count, (user) => tokenLogin(`user${user}`));
      const step = async (name: string, work: () => Promise<unknown>): Promise<Figures> =>
        noted(name, await probed(clients.target, () => clients.rateOf('client', () => work().then(() => count))));
      const open = async (user: number): Promise<Connection> => {
        const connection = await clients.connect(logins[user]);
        await connection.subscribe(`${INBOX},/user/queue/mail`);
        return connection;
      };
      let pages: Connection[] = [];
      const connected = await step('connect', async () => {
        pages = await times(count, open, STORM_DIALS_AT_ONCE);
      });
      const close = ({ wire: { socket } }: Connection): Promise<unknown> => once(socket.end(), 'close');
      return { ...connected, ...(await step('close', () => Promise.all(pages.map(close)))) };
    },
  },
  passwords: {
    about: '10,000 logins as one user with a hashed password',
    async run(stage) {
      const connectHeaders = { login: 'shop', passcode: 'a password for the benchmark' };
      const users = [{ name: 'shop', passwordHash: await hashPassword(connectHeaders.passcode), groups: ['admins'] }];
      const clients = await stage.start({ config: { auth: { users } }, connectHeaders });
      const logIn = async (): Promise<void> => (await clients.connect()).close();
      return probed(clients.target, () =>
        clients.rateOf('login', async () => (await times(stage.scaled(10_000), logIn)).length),
      );
    },
  },
  capacity: {
    about: `the most deliveries a second to 10,000 subscribers of a topic with a p99 under ${MOST_P99_MS} ms`,
    async run(stage) {
      const consumers = stage.scaled(10_000);
      const clients = await stage.start();
      let best: Figures = { 'msg/s': 0 };
      for (const deliveries of DELIVERY_RATES) {
        const load = { ...FLEETING, prefix: '/topic/', consumers, rate: deliveries / consumers };
        const figures = await new Flow(clients, load).run(stage.options);
        if ((figures['ms p99'] as number) >= MOST_P99_MS) break;
        best = figures;
      }
      return { connections: consumers, ...best };
    },
  },
  start: {
    about: 'from starting the process on an empty folder to the first receipt',
    async run(stage) {
      const seconds = await secondsFor(async () => {
        const connection = await (await stage.start()).connect();
        await connection.request('SEND', { destination: '/queue/first' }, 'hello');
      });
      return { ms: seconds * 1000, 'MB RSS': stage.broker.usage().rssMb };
    },
  },
};
