import { expect, test } from 'vitest';
import { connect, JobError } from '../../src/client/index.ts';
import { drain, startScene } from './support.ts';

const ignore = () => {};

test('an option that is unknown or mistyped is refused by name, and nothing is sent', async () => {
  const { client, url } = await startScene();
  const calls = {
    'connect has no option "pasword"': () => connect(url, { pasword: 'x' }),
    'passcode is of type number': () => connect(url, { passcode: 1234 }),
    'onError is "log"': () => connect(url, { onError: 'log' }),
    'The options argument of connect is null': () => connect(url, null),
    'work has no option "limiter"': () => client.work('q', ignore, { limiter: { max: 1 } }),
    'timeout is "100"': () => client.work('q', ignore, { timeout: '100' }),
    'prefetch is 2': () => client.work('q', ignore, { concurrency: 3, prefetch: 2 }),
    'retry has no option "attempts"': () => client.work('q', ignore, { retry: { attempts: 3 } }),
    'retry is 3': () => client.work('q', ignore, { retry: 3 }),
    'The handler is of type object': () => client.work('q', { concurrency: 2 }),
    'respond has no option "constructor"': () => client.respond('q', ignore, { constructor: 1 }),
    'listen has no option "durable"': () => client.listen('/topic/t', ignore, { durable: 'd' }),
    'has no history, so listen has no option "after"': () => client.listen('q', ignore, { after: 'x' }),
    'The destination is undefined': () => client.presence(undefined, ignore),
    'request has no option "ttl"': () => client.request('q', '', { ttl: 1 }),
    'headers is of type object': () => client.send('q', '', new Map([['a', 'b']])),
    'A body of type Function cannot be sent': () => client.send('q', ignore),
    'delay is "2000"': () => client.schedule('k', 'q', '', { delay: '2000' }),
    'at is an invalid Date': () => client.schedule('k', 'q', '', { at: new Date('never') }),
    'exactly one of at, delay and cron': () => client.schedule('k', 'q', '', { delay: 1, cron: '* * * * *' }),
    'The options argument of schedule is undefined': () => client.schedule('k', 'q', { delay: 1 }),
    'timezone is for cron': () => client.schedule('k', 'q', '', { delay: 1, timezone: 'UTC' }),
    'The key is 7': () => client.unschedule(7, 'q'),
    'The decision is "abort"': () => client.decide('x', 'abort'),
    'The name is ""': () => client.deleteDurable(''),
    'close has no option "force"': () => client.close({ force: true }),
    'The options argument of close is 5000': () => client.close(5000),
    'delay is NaN': async () => new JobError('no', { delay: Number.NaN }),
    'JobError has no option "retries"': async () => new JobError('no', { retries: 0 }),
    'defer needs a delay': async () => new JobError('no', { defer: true }),
  };
  for (const [words, call] of Object.entries(calls)) {
    await expect(call()).rejects.toMatchObject({ code: 'bad-option', message: expect.stringContaining(words) });
  }
  await expect(client.send('q', '', { repeat: { every: 5 } })).rejects.toMatchObject({ code: 'bad-header' });
  expect([await drain(client, 'q'), client.errors]).toEqual([[], []]);
});
