import { join } from 'node:path';
import { expect, test } from 'vitest';
import { clientOf, hoofbeat, prepared } from '../offline/stock.ts';
import { JOBS } from '../support/world.ts';
import { withBroker } from './support.ts';

const HOUR = 3_600_000;
const REMINDER = { 'schedule-key': 'order-7', AMQ_SCHEDULED_DELAY: HOUR };
const config = { destinations: [{ match: JOBS, rateLimit: { messages: 2, per: HOUR } }] };

test('browse shows failures as text and when a message is due, retry ends its wait, and ls names the limit', async () => {
  const { run, connect } = await withBroker(config);
  const worker = await connect();
  await worker.send(JOBS, 'job');
  await worker.subscribe(JOBS, { ack: 'client-individual' });
  const { headers } = await worker.receive();
  await worker.confirm('NACK', { id: headers.ack, reason: 'boom', delay: HOUR }, 'Error: \x1b[2Jboom\n at work');
  const { stdout } = await run(['browse', JOBS, '--id', headers['message-id']]);
  expect(stdout).toMatch(
    /\nDelivery 1 failed at \S+Z\. NACK: boom\n {2}Error: \\u001b\[2Jboom\n {3}at work\n\nNext due at /,
  );
  expect(await run(['retry', JOBS])).toMatchObject({ code: 0, stdout: `Retried 1 message from ${JOBS}.\n` });
  expect((await worker.receive()).headers.JMSXDeliveryCount).toBe('2');
  expect((await run(['ls'])).stdout).toContain('2 per 3,600,000 ms (reached)');
});

test('schedules finds a key, and unschedule cancels it', async () => {
  const { run, json, connect } = await withBroker();
  const client = await connect();
  await client.send(JOBS, 'remind', REMINDER);
  await client.send(JOBS, 'report', { AMQ_SCHEDULED_CRON: '0 9 1 1 *', 'schedule-timezone': 'Asia/Tokyo' });
  expect((await run(['schedules', JOBS])).stdout).toMatch(/order-7 .*remind\n.*0 9 1 1 \* in Asia\/Tokyo +report/);
  expect(await json('schedules', '--key', 'order-7')).toMatchObject([{ body: 'remind' }]);
  expect((await run(['unschedule', JOBS])).code).toBe(2);
  expect((await run(['unschedule', JOBS, 'order-7'])).code).toBe(0);
  await run(['unschedule', '--id', (await json('schedules'))[0].id]);
  expect(await json('schedules')).toEqual([]);
});

test.each(['backup', 'salvage'])('a %s keeps keys, failures and the counts of rate limits', async (how) => {
  const [source, copy] = [await prepared({ config }), await prepared({ config })];
  const file = join(source.dir, 'jobs.backup');
  await source.start();
  const worker = await clientOf(source);
  await worker.send(JOBS, 'old', REMINDER);
  await worker.send(JOBS, 'job');
  await worker.subscribe(JOBS, { ack: 'client-individual' });
  const { headers } = await worker.receive();
  await worker.confirm('NACK', { id: headers.ack, delay: HOUR }, 'stack');
  if (how === 'backup') {
    await hoofbeat('backup', file, '--url', source.httpUrl);
  } else {
    await source.kill('SIGTERM');
    await hoofbeat('verify', '--data', source.dataDir, '--salvage', file);
  }
  expect(await hoofbeat('restore', file, '--data', copy.dataDir)).toMatchObject({ code: 0 });

  await copy.start();
  await (await clientOf(copy)).send(JOBS, 'new', REMINDER);
  const get = async (route: string) => (await fetch(`${copy.httpUrl}/api/${route}destination=${JOBS}`)).json();
  expect((await get('scheduled?')).items).toMatchObject([{ body: 'new' }]);
  expect((await get(`message?id=${headers['message-id']}&`)).failures).toMatchObject([{ body: 'stack' }]);
  expect((await get('destination?')).limits.rateLimit.used).toBe(1);
});
