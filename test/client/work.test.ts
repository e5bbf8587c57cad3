import { expect, test } from 'vitest';
import { type Job, JobError, type Message } from '../../src/client/index.ts';
import { bodies, drain, gate, numbered, startScene, until } from './support.ts';

const AT_ONCE = { initialRedeliveryDelay: 0, redeliveryDelay: 0 };

async function nextDeadLetter(client) {
  return new Promise<Message>((resolve) => client.work('/queue/ActiveMQ.DLQ', resolve));
}

test('what a handler sends shows only when it returns, and the job is then gone', async () => {
  const { client, other } = await startScene();
  const [started, finishing] = [gate(), gate()];
  await other.send('in', 'job');
  const worker = await client.work('in', async (job) => {
    job.send('out', `${job.body} done`);
    started.release();
    await finishing.passed;
  });
  await started.passed;
  expect(await drain(client, 'out')).toEqual([]);
  finishing.release();
  await worker.stop();
  expect([bodies(await drain(other, 'out')), await drain(other, 'in')]).toEqual([['job done'], []]);
});

test('a throw drops what the handler sent, and is one failure with its reason', async () => {
  const { client, other } = await startScene();
  const attempts: number[] = [];
  await other.send('in', 'poison');
  const handler = (job: Job) => {
    attempts.push(job.attempt);
    job.send('out', 'never');
    throw new Error('No file\nC:\\new\0.txt');
  };
  await client.work('in', handler, { retry: { ...AT_ONCE, maximumRedeliveries: 2 } });
  const { headers } = await nextDeadLetter(other);
  expect(headers.dlqDeliveryFailureCause).toMatch(/No file\sC:\\new .txt/);
  expect([attempts, await drain(other, 'out'), client.losses]).toEqual([[1, 2, 3], [], []]);
  expect(client.errors.map(({ code }) => code)).toEqual(Array(3).fill('handler-failed'));
  expect(client.errors[2].message).toContain(`(message ${headers['message-id']}, attempt 3) threw: No file`);
});

test.each([undefined, 'text', Object.create(null), new Error('x'.repeat(100_000))])(
  'whatever is thrown fails the job and spares the connection (%#)',
  async (thrown) => {
    const { client, other } = await startScene();
    await other.send('in', 'job');
    await client.work('in', () => Promise.reject(thrown), { retry: { maximumRedeliveries: 0 } });
    expect([(await nextDeadLetter(other)).body, client.losses]).toEqual(['job', []]);
  },
);

test('a JobError sets the next wait, or skips the remaining retries', async () => {
  const { client, other } = await startScene();
  const attempts: number[] = [];
  await other.send('in', 'job');
  const handler = ({ attempt }: Job) => {
    attempts.push(attempt);
    throw new JobError('no', attempt === 1 ? { delay: 1.5 } : { retry: false });
  };
  await client.work('in', handler, { retry: { initialRedeliveryDelay: 3600_000 } });
  await nextDeadLetter(other);
  expect(attempts).toEqual([1, 2]);
});

test('a handler that outlives its connection commits nothing on the next, and still counts as running', async () => {
  const { client, other, goOffline, goOnline } = await startScene();
  const slow = gate();
  const events: string[] = [];
  await other.send('in', 'job');
  const worker = await client.work(
    'in',
    async (job) => {
      events.push(`start ${job.attempt}`);
      await slow.passed;
      job.send('out', `attempt ${job.attempt}`);
      events.push(`end ${job.attempt}`);
    },
    { retry: AT_ONCE },
  );
  await until(() => events.length === 1);
  await goOffline();
  await goOnline();
  await client.send('elsewhere');
  slow.release();
  await until(() => events.length === 4);
  await worker.stop();
  expect(events).toEqual(['start 1', 'end 1', 'start 2', 'end 2']);
  expect(bodies(await drain(other, 'out'))).toEqual(['attempt 2']);
  expect(client.errors).toMatchObject([{ code: 'job-unconfirmed' }]);
});

test('each job has its effect once, however the connection is cut', async () => {
  const { client, other, network } = await startScene();
  await Promise.all(numbered(600).map((body) => other.send('in', body)));
  const results: string[] = [];
  await other.listen('out', ({ body }) => results.push(body));
  let runs = 0;
  const handler = (job: Job) => {
    job.send('out', job.body);
    if (++runs % 130 === 0) network.cut();
  };
  await client.work('in', handler, { concurrency: 8, prefetch: 32, retry: { ...AT_ONCE, maximumRedeliveries: -1 } });
  await until(() => new Set(results).size === 600);
  await client.close();
  await other.send('out', 'end');
  await until(() => results.includes('end'));
  expect(results.sort()).toEqual([...numbered(600), 'end'].sort());
});

test('a job whose send the broker refuses ends as a dead letter, and the worker goes on', async () => {
  const { client, other } = await startScene();
  await other.send('in', '/queue/bad.*');
  await client.work('in', (job) => job.send(job.body, 'x'), { retry: { ...AT_ONCE, maximumRedeliveries: 1 } });
  expect((await nextDeadLetter(other)).body).toBe('/queue/bad.*');
  await until(() => client.errors.length >= 2);
  expect(client.errors.map(({ code }) => code)).toEqual(['bad-destination', 'bad-destination']);
  await other.send('in', 'good');
  expect(await new Promise((resolve) => other.work('good', ({ body }) => resolve(body)))).toBe('x');
});

test('a job that sends to a bad name fails alone, with the refusal as its cause', async () => {
  const { client, other } = await startScene();
  const held = gate();
  const runs: string[] = [];
  await Promise.all(['out', '/queue/bad.*', 'out'].map((body) => other.send('in', body)));
  const handler = async (job: Job) => {
    runs.push(job.body);
    if (job.body === 'out') await held.passed;
    job.send('out', `from ${job.body}`);
    job.send(job.body, 'second');
  };
  const worker = await client.work('in', handler, { concurrency: 3, retry: { maximumRedeliveries: 0 } });
  const { body, headers } = await nextDeadLetter(other);
  expect([body, headers.dlqDeliveryFailureCause]).toEqual(['/queue/bad.*', expect.stringContaining('bad-destination')]);
  await until(() => runs.length === 3);
  held.release();
  await worker.stop();
  expect(bodies(await drain(other, 'out'))).toEqual(['from out', 'second', 'from out', 'second']);
  expect([runs.length, client.losses, client.errors]).toMatchObject([3, [], [{ code: 'bad-destination' }]]);
});

test('a job whose commit meets a full queue comes again with no retry spent, and its neighbours run once', async () => {
  const { client, other } = await startScene({ destinations: [{ match: '/queue/small', maxMessages: 1 }] });
  const room = gate();
  const runs: string[] = [];
  await other.send('small', 'filler');
  await Promise.all(['a', 'small', 'b', 'c'].map((body) => other.send('in', body)));
  const handler = async (job: Job) => {
    runs.push(`${job.body} ${job.attempt}`);
    if (job.body !== 'small' || job.redelivered) await room.passed;
    job.send(job.body === 'small' ? 'small' : 'out', job.body);
  };
  const worker = await client.work('in', handler, { concurrency: 4, retry: { maximumRedeliveries: 0 } });
  await until(() => client.errors.length === 1);
  const taken: string[] = [];
  const taker = await other.work('small', ({ body }) => taken.push(body));
  await until(() => taken.length === 1);
  await taker.stop();
  room.release();
  await until(() => runs.length === 5);
  await worker.stop();
  expect(runs).toEqual(['a 1', 'small 1', 'b 1', 'c 1', 'small 1']);
  expect(await new Promise((resolve) => other.work('small', ({ body }) => resolve(body)))).toBe('small');
  expect(bodies(await drain(other, 'out'))).toEqual(['a', 'b', 'c']);
  expect([client.losses, client.errors]).toMatchObject([[], [{ code: 'destination-full' }]]);
});

test('a worker runs `concurrency` jobs at once, and leaves the rest to others', async () => {
  const { client, other } = await startScene();
  const held = gate();
  const running: string[] = [];
  await Promise.all(numbered(5).map((body) => other.send('in', body)));
  await client.work('in', (job) => running.push(job.body) && held.passed, { concurrency: 3 });
  await until(() => running.length === 3);
  expect([bodies(await drain(other, 'in')), running]).toEqual([
    ['3', '4'],
    ['0', '1', '2'],
  ]);
});

test('stop finishes what is running, and gives back the rest unfailed', async () => {
  const { client, other } = await startScene();
  const held = gate();
  const started: string[] = [];
  await Promise.all(numbered(4).map((body) => other.send('in', body)));
  const worker = await client.work('in', (job) => started.push(job.body) && held.passed, { prefetch: 3 });
  await until(() => started.length === 1);
  const stopped = worker.stop();
  await client.send('elsewhere');
  held.release();
  await stopped;
  const rest = await drain(other, 'in');
  expect([started, rest.map(({ body, headers }) => `${body}:${headers.JMSXDeliveryCount}`)]).toEqual([
    ['0'],
    ['1:1', '2:1', '3:1'],
  ]);
});

test('a handler may stop its own worker, and its job still commits', async () => {
  const { client, other } = await startScene();
  const stopped = gate();
  const worker = await client.work('in', async () => {
    worker.stop().then(stopped.release);
    await client.send('elsewhere');
  });
  await other.send('in', 'job');
  await stopped.passed;
  expect(await drain(other, 'in')).toEqual([]);
});

test('a send from a job that is over throws', async () => {
  const { client } = await startScene();
  await client.send('in');
  const [job] = (await drain(client, 'in')) as Job[];
  expect(() => job.send('out')).toThrow('The job is over');
});

test('a refused subscription rejects, and is not tried again', async () => {
  const { client } = await startScene();
  await expect(client.work('in', () => {}, { selector: 'a = = 1' })).rejects.toMatchObject({ code: 'bad-selector' });
  await expect(client.work('in', () => {}, { concurrency: 0 })).rejects.toMatchObject({ code: 'bad-option' });
  await client.send('in');
  expect([client.losses, client.errors]).toEqual([[], []]);
});

test('a durable subscription keeps messages between workers, until it is deleted', async () => {
  const { client, other } = await startScene({}, { clientId: 'billing' });
  const seen: string[] = [];
  const work = () => client.work('/topic/t', ({ body }) => seen.push(body), { durable: 'd' });
  await (await work()).stop();
  await other.send('/topic/t', 'kept');
  const second = await work();
  await until(() => seen.length === 1);
  await second.stop();
  await other.send('/topic/t', 'deleted');
  await client.deleteDurable('d');
  await work();
  await other.send('/topic/t', 'new');
  await until(() => seen.includes('new'));
  expect(seen).toEqual(['kept', 'new']);
});

test('a job that is prepared stays out of its queue until the decision, whatever its handler does next', async () => {
  const { client, other } = await startScene();
  await other.send('in', 'job');
  const worker = await client.work('in', async (job) => {
    job.send('out', 'result');
    await job.prepare('x1');
    throw new Error('too late');
  });
  await until(() => client.errors.length > 0);
  await worker.stop();
  expect([await drain(other, 'in'), await drain(other, 'out')]).toEqual([[], []]);
  expect(await other.decide('x1', 'commit')).toBe('committed');
  expect([await drain(other, 'in'), bodies(await drain(other, 'out'))]).toEqual([[], ['result']]);
});

test('each quick job whose ACK was not confirmed is reported', async () => {
  const { client, other, network } = await startScene();
  await Promise.all(numbered(50).map((body) => other.send('in', body)));
  const ids: string[] = [];
  const handler = ({ id }: Job) => {
    network.losesToBroker = true;
    ids.push(id);
  };
  await client.work('in', handler, { concurrency: 50 });
  await until(() => ids.length === 50);
  network.cut({ stayDown: true });
  await until(() => client.errors.length >= 50);
  expect(client.errors.map(({ code, message }) => [code, /job (\S+)/.exec(message)[1]])).toEqual(
    ids.map((id) => ['job-unconfirmed', id]),
  );
});
