import { SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { ADMIN, JOBS } from '../support/world.ts';
import { basic, operate, problem, routesOf } from './support.ts';

const SHOP = { name: 'shop', password: 'pä:ss word', groups: ['services'] };
const secret = 's'.repeat(32);
const auth = {
  users: [ADMIN, SHOP],
  jwt: { secret, adminGroups: ['admins'] },
  rules: [{ match: JOBS, write: ['services'] }],
};
const as = (user) => ({ headers: basic(user) });

test('every route needs a login, and all but three need an admin', async () => {
  const { api } = await operate({ auth });
  const routes = await routesOf(api);
  const notAnswering = async (status: number, init?: RequestInit) => {
    const others = [];
    for (const route of routes) {
      const [method, path] = route.split(' /');
      if ((await api.open(method, path, {}, init)).status !== status) others.push(route);
    }
    return others;
  };
  expect(routes).toContain('GET /backup');
  expect(await notAnswering(401)).toEqual([]);
  expect(await notAnswering(403, as(SHOP))).toEqual(['GET /whoami', 'POST /messages', 'POST /messages/batch']);
});

test('publishing follows the rules of SEND, and names the sender', async () => {
  const { world, api } = await operate({ auth });
  const publish = (destination: string) => api.post('messages', { destination }, { ...as(SHOP), body: destination });
  await expect(publish(`${JOBS},/queue/payroll`)).rejects.toMatchObject(problem(403, 'forbidden', 'payroll'));
  await publish(JOBS);
  expect(await world.drain('/queue/>')).toMatchObject([{ body: JOBS, headers: { JMSXUserID: 'shop' } }]);
});

test('an anonymous caller is asked to log in, by a challenge that the console can do without', async () => {
  const { api } = await operate({ auth: { ...auth, anonymous: true } });
  const challenge = async (headers) =>
    (await api.open('GET', 'overview', {}, { headers })).headers.get('www-authenticate');
  expect(await api.get('whoami')).toEqual({ auth: true, user: null, groups: ['anonymous'], admin: false });
  expect([await challenge({}), await challenge({ 'X-Requested-With': 'console' })]).toEqual([
    expect.stringMatching(/^Basic/),
    null,
  ]);
});

test("another site cannot use a visitor's remembered login", async () => {
  const { api } = await operate({ auth });
  for (const from of [{ Origin: 'https://shop.example' }, { 'Sec-Fetch-Site': 'cross-site' }]) {
    expect((await api.open('GET', 'backup', {}, { headers: { ...basic(ADMIN), ...from } })).status).toBe(403);
  }
});

test('a tail ends with its token, or when its user is no longer an admin', async () => {
  const { world, api } = await operate({ auth });
  const claims = new SignJWT({ groups: ['admins'], sub: 'ops', exp: Math.floor(world.clock.now() / 1000) + 5 });
  const token = await claims.setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(secret));
  const byToken = await api.tail({ destination: JOBS }, { headers: { Authorization: `Bearer ${token}` } });
  const byPassword = await api.tail({ destination: JOBS }, as(ADMIN));
  await world.advance(6000);
  expect(await byToken()).toMatchObject({ code: 'login-failed' });
  await world.reload({ auth: { ...auth, users: [{ ...ADMIN, groups: [] }] } });
  await world.advance(1000);
  expect(await byPassword()).toMatchObject({ code: 'forbidden' });
});

test('the log says who changed what, and holds no credentials', async () => {
  const { world, api } = await operate({ auth });
  await api.post('pause', { destination: JOBS }, as(ADMIN));
  await api.open('GET', 'overview', {}, { headers: { Authorization: 'Bearer a near miss' } });
  expect(world.log.lines).toMatchObject([
    { user: 'admin', method: 'POST', path: '/api/pause', destination: JOBS },
    { msg: 'refused', code: 'login-failed' },
  ]);
  expect(JSON.stringify(world.log.lines)).not.toContain('near miss');
});

test.each([
  ['destinations', { limit: 0 }, problem(400, 'bad-request', '"limit"')],
  ['destinations', { after: 'page2' }, problem(400, 'bad-request', '"after"')],
  ['messages', { destination: JOBS, after: 'page2' }, problem(400, 'bad-request', '"after"')],
  ['scheduled', { after: 'page2' }, problem(400, 'bad-request', '"after"')],
  ['purge', { destination: JOBS }, problem(404, 'not-found', 'no GET')],
])('GET %s with %j is refused, with the cause', async (route, query, refusal) => {
  const { api } = await operate();
  await expect(api.get(route, query)).rejects.toMatchObject(refusal);
});
