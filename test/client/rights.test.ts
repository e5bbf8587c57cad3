import { describe, expect, test } from 'vitest';
import { sign } from '../access/support.ts';
import { gate, open, startBroker, startNetwork, until } from './support.ts';

const secret = 'a secret of at least thirty-two bytes';
const tokenWith = (claims: object) => sign({ sub: 'ann', ...claims }, Buffer.from(secret));
const ignore = () => {};

describe('renewToken', () => {
  async function shopping() {
    const rules = [{ match: '/topic/order.{orders}', read: ['everyone'] }];
    const network = await startNetwork((await startBroker({ auth: { jwt: { secret }, rules } })).url);
    const site = { token: () => tokenWith({ orders: [] }) };
    return { site, network, client: await open(network.url, { token: () => site.token() }) };
  }

  test('a new right can be used at once, on the same connection', async () => {
    const { site, client } = await shopping();
    site.token = () => tokenWith({ orders: [42] });
    await expect(client.listen('/topic/order.42', ignore)).rejects.toMatchObject({
      code: 'forbidden',
      message: expect.stringContaining('renew the token'),
    });
    await client.renewToken();
    await client.listen('/topic/order.42', ignore);
    expect([client.losses, client.errors]).toEqual([[], []]);
  });

  test('a token that was slow to fetch does not replace a newer one', async () => {
    const { site, client } = await shopping();
    const [asked, slow] = [gate(), gate()];
    site.token = () => {
      asked.release();
      return slow.passed.then(() => tokenWith({ orders: [1] }));
    };
    const first = client.renewToken();
    await asked.passed;
    site.token = () => tokenWith({ orders: [1, 2] });
    const second = client.renewToken();
    await client.listen('/user/topic/alerts', ignore);
    slow.release();
    await Promise.all([first, second]);
    await expect(client.listen('/topic/order.2', ignore)).resolves.toBeDefined();
  });

  test('a renewal that is cut off is finished on the next connection', async () => {
    const { site, network, client } = await shopping();
    site.token = () => tokenWith({ orders: [42] });
    network.losesToBroker = true;
    const renewed = client.renewToken();
    network.cut();
    await renewed;
    await client.listen('/topic/order.42', ignore);
    expect(client.losses).toEqual(['connection-lost']);
  });

  test('it rejects with the cause, and the old token stays in force', async () => {
    const { site, client } = await shopping();
    site.token = () => Promise.reject(new Error('offline'));
    await expect(client.renewToken()).rejects.toMatchObject({ code: 'token-unavailable' });
    site.token = () => tokenWith({ sub: 'bob' });
    await expect(client.renewToken()).rejects.toMatchObject({ code: 'login-failed' });
    await client.listen('/user/topic/alerts', ignore);
    expect(client.losses).toEqual([]);
    await client.close();
    await expect(client.renewToken()).rejects.toMatchObject({ code: 'closed' });
  });

  test('it needs a token function', async () => {
    const client = await open((await startBroker()).url);
    await expect(client.renewToken()).rejects.toMatchObject({ code: 'bad-option' });
  });
});

describe('while the application that decides rights is down', () => {
  async function inOutage() {
    const application = { isUp: false, allow: true, failures: 0 };
    const decide = () => {
      if (application.isUp) return { allow: application.allow };
      application.failures++;
      throw new Error('down');
    };
    const rules = [{ match: '/topic/open', write: ['everyone'] }];
    const auth = { jwt: { secret }, rules, authorize: { match: ['/topic/room.*'], url: decide } };
    const network = await startNetwork((await startBroker({ auth })).url);
    return { application, network, client: await open(network.url, { token: await tokenWith({}) }) };
  }

  test('a subscription and a send are tried again, and the connection carries on', async () => {
    const { application, client } = await inOutage();
    const heard: string[] = [];
    const listening = client.listen('/topic/room.7', ({ body }) => heard.push(body));
    const sent = client.send('/topic/room.8');
    await until(() => application.failures >= 6);
    await client.listen('/user/topic/alerts', ignore);
    application.isUp = true;
    await Promise.all([listening, sent]);
    await client.send('/topic/room.7', 'hello');
    await until(() => heard.length > 0);
    const codes = new Set(client.errors.map(({ code }) => code));
    expect([heard, client.losses, [...codes]]).toEqual([['hello'], [], ['authorization-unavailable']]);
  });

  test('a send that was cut off, and then overtaken while it waited, is still taken', async () => {
    const { application, network, client } = await inOutage();
    network.losesToBroker = true;
    const sent = client.send('/topic/room.7', 'waited');
    network.cut();
    await until(() => client.errors.length > 0);
    await client.send('/topic/open');
    application.isUp = true;
    await expect(sent).resolves.toBeUndefined();
  });

  test('a no, when it comes, is final', async () => {
    const { application, client } = await inOutage();
    const tries = Promise.allSettled([client.listen('/topic/room.7', ignore), client.send('/topic/room.8')]);
    await until(() => application.failures >= 2);
    Object.assign(application, { isUp: true, allow: false });
    expect((await tries).map(({ reason }) => reason.code)).toEqual(['forbidden', 'forbidden']);
  });
});
