import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { SignJWT } from 'jose';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { handshakeLimit, reconnectDelay } from '../../src/client/backoff.ts';
import { connect } from '../../src/client/index.ts';
import { expiryOf } from '../../src/client/token.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { startKeyServer } from '../access/key-server.ts';
import { sign } from '../access/support.ts';
import {
  bodies,
  drain,
  gate,
  open,
  startBroker,
  startNetwork,
  startScene,
  temporaryFolder,
  until,
  withTimeout,
} from './support.ts';

const secret = 'a secret of at least thirty-two bytes';
const rules = [{ match: '/topic/>', read: ['everyone'], write: ['everyone'] }];
const auth = { users: [{ name: 'shop', password: 'right' }], jwt: { secret }, rules };

function mint(seconds: number, issuedAt = Math.ceil(Date.now() / 1000)) {
  const claims = { sub: 'ann', iat: issuedAt, exp: issuedAt + seconds, jti: String(Math.random()) };
  return new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(new TextEncoder().encode(secret));
}

afterEach(() => {
  vi.restoreAllMocks();
});

describe('connecting', () => {
  test.each(['localhost:61614', 'tcp://localhost', 'ws://', [[]]])('%j is not a URL to connect to', async (urls) => {
    await expect(connect(urls)).rejects.toMatchObject({ code: 'bad-option' });
  });

  test('a wrong login rejects at the first try', async () => {
    const { url } = await startBroker({ auth });
    await expect(open(url, { login: 'shop', passcode: 'wrong' })).rejects.toMatchObject({ code: 'login-failed' });
    await expect(open(url, { login: 'shop\npasscode:right' })).rejects.toMatchObject({ code: 'bad-header' });
  });

  test('when no broker answers, the error gives the last cause', async () => {
    const { broker, url } = await startBroker();
    await broker.close();
    const failed = gate();
    const opening = withTimeout(100_000, () => open(url, { connectTimeout: 100_000, onStatus: failed.release }));
    await failed.passed;
    opening.expire();
    await expect(opening.result).rejects.toThrow(/within 100000 ms.*ECONNREFUSED/);
  });

  test('a broker with no room for another connection is tried until it has some', async () => {
    const { url } = await startBroker({ limits: { maxConnections: 1 } });
    const first = await open(url);
    const onStatus = vi.fn(() => first.close());
    expect((await open(url, { onStatus })).status).toBe('connected');
    expect(onStatus.mock.calls[0]).toMatchObject(['reconnecting', { code: 'too-many-connections' }]);
  });

  test('with a list of URLs it finds the broker that serves, and follows a takeover', async () => {
    const data = temporaryFolder();
    const spare = await startBroker();
    await spare.broker.close();
    const leader = await startBroker({ data });
    const client = await open([spare.url, leader.url]);
    await client.send('q', 'before');
    await leader.broker.close();
    const during = client.send('q', 'during');
    await startBroker({ data, ws: { port: Number(new URL(spare.url).port) } });
    await during;
    expect(bodies(await drain(client, 'q'))).toEqual(['before', 'during']);
  });

  test('a broker that goes silent is left for the next', async () => {
    const { url } = await startBroker();
    const network = await startNetwork(url);
    const intervals = vi.spyOn(globalThis, 'setInterval');
    const client = await open([network.url, url], { heartbeat: 100_000 });
    const [beat] = intervals.mock.calls.find(([, ms]) => ms === 100_000);
    network.losesToClient = true;
    const sent = client.send('q', 'once');
    for (let beats = 0; beats < 3; beats++) beat();
    await sent;
    expect([client.losses, bodies(await drain(client, 'q'))]).toEqual([['heart-beat-timeout'], ['once']]);
  });

  test('a first broker that is frozen is left after two seconds, and a slow one is given longer each time', async () => {
    const { url } = await startBroker();
    const network = await startNetwork(url);
    network.losesToClient = true;
    const timers = vi.spyOn(globalThis, 'setTimeout');
    const opening = open([network.url, url]);
    const [giveUp] = await until(() => timers.mock.calls.find(([, ms]) => ms === 2000));
    giveUp();
    expect((await opening).losses).toEqual(['connect-timeout']);
    expect(timers.mock.calls.some(([, ms]) => ms === 4000)).toBe(true);
    expect([0, 1, 2, 3, 5000].map((timeouts) => handshakeLimit(timeouts, 2))).toEqual([
      2000, 4000, 8000, 10_000, 10_000,
    ]);
    expect(handshakeLimit(0, 1)).toBe(10_000);
  });

  test('a token function that hangs is named as the cause, and called again', async () => {
    const { url } = await startBroker({ auth });
    const answers = [gate().passed, mint(600)];
    const opening = withTimeout(10_000, () => open(url, { token: () => answers.shift() as Promise<string> }));
    opening.expire();
    expect((await opening.result).losses).toEqual(['token-unavailable']);
  });

  test('a subscription that finds no room after a reconnect is tried until it does', async () => {
    const quotas = [{ group: 'visitors', subscriptions: 1 }];
    const { url } = await startBroker({ auth: { ...auth, quotas } });
    const network = await startNetwork(url);
    const client = await open(network.url, { token: await mint(600) });
    const heard: string[] = [];
    await client.listen('/topic/t', ({ body }) => heard.push(body), { onGap() {} });
    network.cut({ stayDown: true });
    const tab = await open(url, { token: await mint(600) });
    const rival = await until(() => tab.listen('/topic/t', () => {}).catch(() => false));
    network.isDown = false;
    await until(() => client.errors.length > 0);
    await rival.stop();
    await until(() => tab.send('/topic/t', 'back').then(() => heard.length > 0));
    expect([heard[0], client.errors[0].code]).toEqual(['back', 'quota-exceeded']);
  });

  test('a login that stops being valid closes the client for good', async () => {
    const { broker, url } = await startBroker({ auth });
    const network = await startNetwork(url);
    const client = await open(network.url, { login: 'shop', passcode: 'right' });
    network.cut({ stayDown: true });
    const pending = client.send('/topic/t').catch((error) => error.code);
    await broker.reload({ auth: { ...auth, users: [] }, logLevel: 'silent' });
    network.isDown = false;
    expect([await pending, client.status]).toEqual(['login-failed', 'closed']);
    expect(client.errors).toMatchObject([{ code: 'login-failed' }]);
    await expect(client.send('/topic/t')).rejects.toMatchObject({ code: 'login-failed' });
  });

  test('a subscription that stops being allowed ends alone', async () => {
    const { broker, url } = await startBroker({ auth });
    const client = await open(url, { token: await mint(600) });
    const heard: string[] = [];
    for (const topic of ['/topic/a', '/topic/b'])
      await client.listen(topic, ({ body }) => heard.push(body), { onGap() {} });
    await broker.reload({ auth: { ...auth, rules: [{ ...rules[0], match: '/topic/b' }] }, logLevel: 'silent' });
    await until(() => client.errors.length > 0);
    await client.send('/topic/b', 'still here');
    await until(() => heard.length > 0);
    expect(client.errors).toMatchObject([{ code: 'forbidden' }]);
  });

  test('URLs are tried in rounds, with a growing, capped and jittered wait between them', () => {
    const waits = (urls: number, random: number) =>
      [0, 1, 2, 3, 4, 5].map((n) => reconnectDelay(n, urls, 1000, random));
    expect(waits(1, 1)).toEqual([0, 200, 400, 800, 1000, 1000]);
    expect(waits(1, 0)).toEqual([0, 50, 100, 200, 250, 250]);
    expect(waits(2, 1)).toEqual([0, 200, 0, 400, 0, 800]);
    expect(reconnectDelay(5000, 1, 1000, 1)).toBe(1000);
  });
});

describe('tokens', () => {
  test('a token is renewed on the same connection, even after a failed fetch and refused renewals', async () => {
    const signer = await startKeyServer();
    const staffOnly = [{ match: '/topic/t', write: ['staff'] }];
    const { url } = await startBroker({ auth: { jwt: signer.jwt, rules: staffOnly } });
    const exp = Math.ceil(Date.now() / 1000) + 600;
    const tokens = [
      await signer.sign('a', { exp }),
      undefined,
      await signer.sign('unknown', { exp: exp + 600 }),
      await signer.sign('a', { exp: exp + 600, sub: 'bob' }),
      await signer.sign('a', { exp: exp + 600, groups: ['staff'] }),
    ];
    // To the client the first token is always about to end. The broker keeps the real time.
    vi.spyOn(Date, 'now').mockReturnValue(exp * 1000 - 1);
    const token = async () => {
      const next = tokens.shift();
      if (next) return next;
      signer.state = 'down';
      throw new Error('offline');
    };
    const client = await open(url, { token });
    await until(() => tokens.length === 0);
    await client.send('/topic/t');
    expect(client.errors.map(({ code }) => code)).toEqual(['token-unavailable', 'login-unavailable', 'login-failed']);
    expect(client.losses).toEqual([]);
  });

  test('a client whose token is a string closes when that expires', async () => {
    const { url } = await startBroker({ auth });
    const after = vi.spyOn(systemClock, 'after');
    const client = await open(url, { token: await mint(600) });
    vi.spyOn(systemClock, 'now').mockReturnValue(Date.now() + 700_000);
    // The broker looks at a token's end once a minute.
    for (const [, task] of after.mock.calls.filter(([ms]) => ms === 60_000)) task();
    await until(() => client.status === 'closed');
    expect([client.errors, client.losses]).toMatchObject([[{ code: 'token-expired' }], []]);
  });

  test('a token that starts soon is tried until it does, and one that starts much later is not', async () => {
    const { url } = await startBroker({ auth });
    const startingIn = (seconds: number) => sign({ sub: 'ann', nbf: Date.now() / 1000 + seconds }, Buffer.from(secret));
    expect((await open(url, { token: await startingIn(5) })).losses).toEqual([]);
    await expect(open(url, { token: await startingIn(3600) })).rejects.toMatchObject({ code: 'login-failed' });

    const onStatus = vi.fn(() => vi.spyOn(systemClock, 'now').mockReturnValue(Date.now() + 240_000));
    expect((await open(url, { token: await startingIn(240), onStatus })).status).toBe('connected');
    expect(onStatus.mock.calls[0]).toMatchObject(['reconnecting', { code: 'login-failed' }]);
  });

  test('a key server that is down only delays the login', async () => {
    const signer = await startKeyServer();
    const { url } = await startBroker({ auth: { jwt: signer.jwt } });
    signer.state = 'down';
    const onStatus = vi.fn(() => signer.become('up'));
    expect((await open(url, { token: await signer.sign('a'), onStatus })).status).toBe('connected');
    expect(onStatus.mock.calls[0]).toMatchObject(['reconnecting', { code: 'login-unavailable' }]);
  });

  test('a token function that fails, or gives an expired token, is asked again', async () => {
    const { url } = await startBroker({ auth });
    const answers = [() => Promise.reject(new Error('offline')), () => mint(-600), () => mint(600)];
    const client = await open(url, { token: () => answers.shift()?.() as Promise<string> });
    expect(client.losses).toEqual(['token-unavailable', 'token-expired']);
  });

  test("a token's time is reckoned so that a wrong clock cannot cause a storm of renewals", async () => {
    const token = await mint(60, 1000);
    const left = (now: number, isFresh: boolean) => (expiryOf(token, isFresh, now * 1000) as number) / 1000 - now;
    expect([left(1020, false), left(400, false), left(5000, false), left(1059, true)]).toEqual([40, 60, 60, 60]);
    expect(expiryOf('opaque', false)).toBeUndefined();
  });
});

describe('closing', () => {
  test('running jobs and pending sends finish first', async () => {
    const { client, other } = await startScene();
    const [started, held] = [gate(), gate()];
    await other.send('in');
    await client.work('in', async (job) => {
      started.release();
      await held.passed;
      await client.send('out', 'direct');
      job.send('out', 'committed');
    });
    await started.passed;
    const sent = client.send('out', 'pending');
    const closed = client.close();
    held.release();
    await Promise.all([sent, closed]);
    expect(bodies(await drain(other, 'out'))).toEqual(['pending', 'direct', 'committed']);
    expect([await drain(other, 'in'), client.errors]).toEqual([[], []]);
    await expect(client.send('out')).rejects.toMatchObject({ code: 'closed' });
    await expect(client.request('out')).rejects.toMatchObject({ code: 'closed' });
    await expect(client.listen('/topic/t', () => {})).rejects.toMatchObject({ code: 'closed' });
  });

  test('what cannot finish in time is rejected', async () => {
    const { client, goOffline } = await startScene();
    await goOffline();
    const outcome = client.send('q').catch((error) => error.code);
    await client.close({ timeout: 20 });
    expect(await outcome).toBe('closed');
  });

  test('a job that is still running when time is up returns with no retry spent', async () => {
    const { client, other } = await startScene();
    const started = gate();
    await other.send('in', 'slow');
    const neverEnding = () => {
      started.release();
      return gate().passed;
    };
    await client.work('in', neverEnding, { retry: { maximumRedeliveries: 0 } });
    await started.passed;
    await client.close({ timeout: 0 });
    const job = await new Promise((resolve) => other.work('in,ActiveMQ.DLQ', resolve));
    expect(job).toMatchObject({ destination: '/queue/in', attempt: 1, redelivered: true });
  });

  test.each(['', 'await broker.close();'])(
    'no timer or socket is left to keep the process alive (%j)',
    async (step) => {
      const script = `
      import { createBroker } from 'hoofbeat';
      import { connect } from 'hoofbeat/client';
      const broker = await createBroker(JSON.parse(process.argv[1]));
      const timers = new Set();
      for (const [set, clear] of [['setTimeout', 'clearTimeout'], ['setInterval', 'clearInterval']]) {
        const [start, stop] = [globalThis[set], globalThis[clear]];
        globalThis[set] = (callback, ms, ...rest) => {
          const timer = start(() => { if (set === 'setTimeout') timers.delete(timer); callback(...rest); }, ms);
          if (new Error().stack.split('\\n')[2].includes('/dist/client/')) timers.add(timer);
          return timer;
        };
        globalThis[clear] = (timer) => { timers.delete(timer); stop(timer); };
      }
      const client = await connect(broker.urls.ws, { token: () => process.argv[2] });
      await client.listen('/topic/t', () => {});
      ${step}
      client.request('/topic/t').catch(() => {});
      client.send('/topic/t').catch(() => {});
      const before = timers.size;
      await client.close({ timeout: 100 });
      console.log(before > 0, timers.size);
      await broker.close();`;
      const ports = { ws: { port: 0 }, tcp: { port: false }, http: { port: false } };
      const config = JSON.stringify({ data: temporaryFolder(), ...ports, logLevel: 'silent', auth });
      const args = ['--input-type=module', '-e', script, config, await mint(600)];
      expect((await promisify(execFile)(process.execPath, args, { timeout: 25_000 })).stdout).toBe('true 0\n');
    },
  );
});
