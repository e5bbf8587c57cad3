// The console in Chromium, behind a TLS proxy that asks two brokers in turn.
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  answer,
  button,
  expectTexts,
  goTo,
  kill,
  openConsole,
  row,
  rows,
  sees,
  signIn,
} from '../browser/console-support.ts';
import { startBrokers, startProxy, untilLeads } from '../browser/deployment.ts';
import { bodies, drain, open } from '../client/support.ts';
import { Postgres } from '../support/postgres.ts';

const ADMIN = { name: 'ann', password: 'ann-pass', groups: ['admins'] };
const LOGIN = { login: ADMIN.name, passcode: ADMIN.password };

let postgres: Postgres;
beforeAll(async () => {
  postgres = await Postgres.create();
});
afterAll(() => postgres.destroy());

async function visitBrokers() {
  const [leader, edge] = await startBrokers(postgres, { auth: { users: [ADMIN] } });
  const { page } = await openConsole(await startProxy([leader, edge]));
  await signIn(page, ADMIN.name, ADMIN.password);
  return { leader, edge, page, rowOf: ({ pid }) => row(page, 'Brokers', `pid ${pid} `) };
}

test('it shows the brokers, which one leads, and the connections of each', async () => {
  const { leader, edge, page, rowOf } = await visitBrokers();
  await open(leader.wsUrl, { ...LOGIN, clientId: 'near' });
  for (const clientId of ['far', 'further']) await open(edge.wsUrl, { ...LOGIN, clientId });
  await goTo(page, 'Brokers');
  await expectTexts(rowOf(leader).locator('.badge, a'), ['Leader', '1']);
  await expectTexts(rowOf(edge).locator('.badge, a'), ['Edge', '2']);

  await rowOf(edge).getByRole('link').click();
  const clients = rows(page, 'Connections').locator('[data-title=Client]');
  const on = ({ pid }, clientId: string) => expect.stringMatching(`^ann ${clientId}\\d.*pid ${pid}$`);
  await expectTexts(clients, [on(edge, 'far'), on(edge, 'further')]);
  await button(page, 'Show all').click();
  await expectTexts(clients, [on(leader, 'near'), on(edge, 'far'), on(edge, 'further')]);

  await edge.reload({ auth: { users: [ADMIN] }, limits: { maxSubscriptions: 7 } });
  await goTo(page, 'Brokers');
  await rowOf(edge).getByText('It differs from the leader in limits.').waitFor();
});

test.each(['SIGTERM', 'SIGKILL'] as const)(
  'an open console goes on after %s of the leader, and a replay that was counted before it is counted again',
  { timeout: 120_000 },
  async (signal) => {
    const { leader, edge, page, rowOf } = await visitBrokers();
    const client = await open([leader.wsUrl, edge.wsUrl], LOGIN);
    await kill(client, '/queue/orders', ['slow 1', 'slow 2']);
    await goTo(page, 'Dead letters');
    await button(row(page, 'Causes', 'slow'), 'Replay').click();
    await sees(page, 'Replay 2 dead letters?');

    await leader.kill(signal);
    await untilLeads(edge);
    await kill(client, '/queue/orders', ['slow 3']);
    await expectTexts(rows(page, 'Causes').locator('[data-title=Count]'), ['3']);
    await answer(page, 'Replay');
    await sees(page, 'since the count, so nothing was done.');
    await button(row(page, 'Causes', 'slow'), 'Replay').click();
    await sees(page, 'Replay 3 dead letters?');
    await answer(page, 'Replay');
    await sees(page, 'Replayed 3 messages.');
    expect(bodies(await drain(client, '/queue/orders'))).toEqual(['slow 1', 'slow 2', 'slow 3']);

    await goTo(page, 'Brokers');
    await expectTexts(rows(page, 'Brokers').locator('.badge'), ['Leader']);
    await leader.start();
    await expectTexts(rowOf(leader).locator('.badge'), ['Edge']);
    await expectTexts(rowOf(edge).locator('.badge'), ['Leader']);
  },
);
