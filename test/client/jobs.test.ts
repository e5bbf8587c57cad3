import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { type Job, JobError, type Message } from '../../src/client/index.ts';
import { nackFrame } from '../../src/client/job-error.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { bodies, drain, gate, startScene, until } from './support.ts';

const HOUR = 3600_000;
const AT_ONCE = { initialRedeliveryDelay: 0, redeliveryDelay: 0 };
const WITH_API = { http: { port: 0 } };

const get = async (broker, path: string) => (await fetch(`${broker.urls.http}/api${path}`)).json();
const codes = ({ errors }) => errors.map(({ code }) => code);

/** The timers of an hour that are set from now on, so that a test can fire them. */
function watchTimers() {
  const [set, clear] = [vi.spyOn(globalThis, 'setTimeout'), vi.spyOn(globalThis, 'clearTimeout')];
  onTestFinished(() => void vi.restoreAllMocks());
  return () =>
    set.mock.calls
      .filter(
        ([, ms], index) => ms === HOUR && !clear.mock.calls.some(([timer]) => timer === set.mock.results[index].value),
      )
      .map(([task]) => task);
}

test('a schedule is replaced and cancelled by its key, from a client, a transaction and a job', async () => {
  const { broker, client } = await startScene(WITH_API);
  for (const key of ['moved', 'cancelled', 'by a job', 'by a failed job'])
    await client.schedule(key, 'q', 'old', { delay: HOUR });
  for (let deploys = 0; deploys < 3; deploys++)
    await client.schedule('cron', 'q', {}, { cron: '0 3 29 2 *', timezone: 'Asia/Tokyo' });
  await client.schedule('moved', 'q', 'now', { at: new Date(0), headers: { note: 'kept' } });
  const transaction = client.begin();
  transaction.unschedule('cancelled', 'q');
  transaction.schedule('dated', 'q', '', { at: new Date('2200-01-01T00:00Z') });
  await transaction.commit();
  await client.unschedule('never made', 'q');
  await Promise.all(['by a job', 'by a failed job'].map((key) => client.send('in', key)));
  const handler = ({ body, unschedule }: Job) => {
    unschedule(body, 'q');
    if (body.includes('failed')) throw new JobError('no', { retry: false });
  };
  const worker = await client.work('in', handler);
  await until(() => client.errors.length > 0);
  await worker.stop();

  const { items } = await get(broker, '/scheduled');
  const [kept, cron, dated, ...rest] = items.map(({ dueAt }) => dueAt).sort((one, other) => one - other);
  expect([Math.round((kept - Date.now()) / HOUR), new Date(cron).getUTCHours(), dated, rest]).toEqual([
    1,
    18,
    Date.UTC(2200, 0),
    [],
  ]);
  expect(await drain(client, 'q')).toMatchObject([{ body: 'now', headers: { note: 'kept' } }]);
});

test('a deferred job or request spends no retry, and is no error', async () => {
  const { client, other } = await startScene();
  const attempts: number[] = [];
  const responder = ({ attempt }: Job) => {
    if (attempts.push(attempt) < 4) throw new JobError('Retry-After', { defer: true, delay: attempts.length - 1 });
    return 'done';
  };
  await client.respond('api', responder, { retry: { maximumRedeliveries: 0 } });
  expect([(await other.request('api')).body, attempts, client.errors]).toEqual(['done', [1, 1, 1, 1], []]);
});

test("a NACK has the error's stack and its causes, cut to 4 KiB of whole characters", () => {
  const thrown = new JobError('no stock', { cause: new Error('八'.repeat(5000)) });
  const { body } = nackFrame('7', thrown);
  const [stack, cause] = Buffer.from(body).toString().split('\nCaused by: ');
  expect([stack, cause, Math.ceil(body.length / 4)]).toEqual([
    thrown.stack,
    expect.stringMatching(/^Error: 八+$/),
    1024,
  ]);
});

test('each job has its own time-out, which a touch starts again', async () => {
  const { client, other } = await startScene();
  const timers = watchTimers();
  const jobs: Job[] = [];
  const finishing = gate();
  const handler = async (job: Job) => {
    jobs.push(job);
    job.send('out', job.body);
    await (job.body === 'slow' ? sleep(2 * HOUR, 0, { signal: job.signal }) : finishing.passed);
  };
  await Promise.all(['touched', 'slow'].map((body) => other.send('in', body)));
  const worker = await client.work('in', handler, { concurrency: 2, timeout: HOUR, retry: { maximumRedeliveries: 0 } });
  await until(() => jobs.length === 2);
  const before = timers();
  await jobs[0].touch();
  for (const expire of timers().filter((timer, index) => timer === before.at(-1) && index < before.length)) expire();
  const letter = await new Promise<Message>((resolve) => other.work('ActiveMQ.DLQ', resolve));
  finishing.release();
  await worker.stop();
  expect([letter.body, letter.headers.dlqDeliveryFailureCause]).toEqual([
    'slow',
    expect.stringContaining(`timeout of ${HOUR} ms`),
  ]);
  expect([jobs.map(({ signal }) => signal.reason?.code), codes(client)]).toEqual([
    [undefined, 'job-timeout'],
    ['job-timeout'],
  ]);
  expect([bodies(await drain(other, 'out')), timers()]).toEqual([['touched'], []]);
});

test("the broker's ackTimeout aborts the signal, and a touch puts it off", async () => {
  const { client, other } = await startScene({ destinations: [{ match: '/queue/in', ackTimeout: HOUR }] });
  const after = vi.spyOn(systemClock, 'after');
  const uptime = systemClock.uptime.bind(systemClock);
  onTestFinished(() => void vi.restoreAllMocks());
  const moveTo = async (hours: number) => {
    vi.spyOn(systemClock, 'uptime').mockImplementation(() => uptime() + hours * HOUR);
    after.mock.calls.findLast(([ms]) => ms > HOUR / 10 && ms <= HOUR)[1]();
    await client.send('elsewhere');
  };
  const jobs: Job[] = [];
  await other.send('in', '', { 'timed-out': 'forged' });
  await client.work('in', (job) => jobs.push(job) === 1 && once(job.signal, 'abort'), { retry: AT_ONCE });
  await until(() => jobs.length === 1);
  await moveTo(0.7);
  await jobs[0].touch();
  await moveTo(1.4);
  expect(jobs[0].signal.aborted).toBe(false);
  await moveTo(1.8);
  await until(() => jobs.length === 2);
  expect([jobs[0].signal.reason.code, jobs[1].attempt, codes(client)]).toEqual(['job-timeout', 2, ['job-timeout']]);
});

test('a job that kept the event loop busy past its time-out is reported, although its handler has ended', async () => {
  const { client, other } = await startScene();
  const after = vi.spyOn(systemClock, 'after');
  onTestFinished(() => void vi.restoreAllMocks());
  const jobs: Job[] = [];
  const handler = (job: Job) => {
    if (jobs.push(job) > 1) return;
    vi.spyOn(systemClock, 'uptime').mockReturnValue(systemClock.uptime() + 2 * HOUR);
    after.mock.calls.findLast(([ms]) => ms > HOUR / 2 && ms <= HOUR)[1]();
  };
  await other.send('in');
  await client.work('in', handler, { timeout: HOUR, retry: AT_ONCE });
  await until(() => jobs.length === 2);
  expect(client.errors).toMatchObject([{ code: 'job-timeout', message: expect.stringContaining(jobs[0].id) }]);
});

test('a handler that ignores its signal keeps its place, and meanwhile jobs go to others with no retry spent', async () => {
  const { client, other } = await startScene();
  const timers = watchTimers();
  const stuck = gate();
  const runs: string[] = [];
  const handler = async (job: Job) => {
    runs.push(`${job.body} ${job.attempt}`);
    job.send('out', job.body);
    await stuck.passed;
  };
  await Promise.all(['stuck', 'next'].map((body) => other.send('in', body)));
  const worker = await client.work('in', handler, { timeout: HOUR, retry: AT_ONCE });
  await until(() => runs.length === 1);
  timers().at(-1)();
  const taken: string[] = [];
  const rival = await other.work('in', ({ body, attempt }) => taken.push(`${body} ${attempt}`));
  await until(() => taken.length === 2);
  await rival.stop();
  await other.send('in', 'later');
  expect([runs, taken.sort()]).toEqual([['stuck 1'], ['next 1', 'stuck 2']]);
  stuck.release();
  await until(() => runs.length === 2);
  await worker.stop();
  expect([bodies(await drain(other, 'out')), codes(client)]).toEqual([['later'], ['job-timeout']]);
});

test('stop does not wait for a handler that has timed out', async () => {
  const { client } = await startScene();
  const timers = watchTimers();
  const started = gate();
  const worker = await client.work('in', () => new Promise(started.release), { timeout: HOUR });
  await client.send('in');
  await started.passed;
  const stopped = worker.stop();
  timers().at(-1)();
  await stopped;
  expect(codes(client)).toEqual(['job-timeout']);
});

test.each([
  ['connection-lost', ({ goOffline }) => goOffline()],
  ['closed', ({ client }) => client.close({ timeout: 0 })],
])(
  'the signal tells of %s, also if it is first asked for afterwards, and only for a job that was running',
  async (code, lose) => {
    const scene = await startScene();
    const jobs: Job[] = [];
    await Promise.all(['done', 'watching', 'late'].map((body) => scene.other.send('in', body)));
    await scene.client.work('in', (job) => jobs.push(job) > 1 && gate().passed, { concurrency: 3 });
    await until(() => jobs.length === 3);
    const aborted = once(jobs[1].signal, 'abort');
    await lose(scene);
    await aborted;
    expect(jobs.map(({ signal }) => signal.reason?.code)).toEqual([undefined, code, code]);
    await expect(jobs[2].prepare('x')).rejects.toMatchObject({ code });
  },
);
