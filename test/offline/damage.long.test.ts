import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { bodies } from '../support/client.ts';
import type { BrokerProcess } from '../support/process.ts';
import { cut, fileOf, flip, JOURNAL, TABLE } from './damage.ts';
import { clientOf, drain, hoofbeat, LARGE, prepared } from './stock.ts';

const QUEUE = '/queue/orders';
const ORDERS = Array.from({ length: 100 }, (_, n) => `order ${n};`.padEnd(1000));
const without = (n: number) => ORDERS.toSpliced(n, 1);

/** A stopped broker that took each order in a write of its own. They are in a log, or after a restart in a table. */
async function stopped(where: 'log' | 'table', orders = ORDERS) {
  const broker = await prepared();
  await broker.start();
  const client = await clientOf(broker);
  for (const order of orders) await client.send(QUEUE, order);
  if (where === 'table') await broker.restart('SIGTERM');
  await broker.kill();
  return broker;
}

const flipInTable = ({ dataDir }: BrokerProcess, text: string) => flip(fileOf(dataDir, TABLE), text);

const complaints = ({ log }: BrokerProcess) => log.filter(({ msg }) => /damaged/.test(msg));

/** Follows docs/damage.md, and gives what `verify` said, and a broker that runs on the rest. */
async function salvaged({ dir, dataDir }: BrokerProcess) {
  const file = join(dir, 'rest.backup');
  expect((await hoofbeat('verify', '--data', dataDir)).code).toBe(1);
  const { code, stdout: report } = await hoofbeat('verify', '--data', dataDir, '--salvage', file);
  expect(code).toBe(5);
  const rest = await prepared();
  await hoofbeat('restore', file, '--data', rest.dataDir);
  expect((await hoofbeat('verify', '--data', rest.dataDir)).code).toBe(0);
  await rest.start();
  return { report, rest };
}

test('a log that has lost confirmed writes from its end is served, and the loss is reported', async () => {
  const broker = await stopped('log');
  const log = fileOf(broker.dataDir, JOURNAL);
  cut(log, statSync(log).size - readFileSync(log).indexOf('order 97;'));
  await broker.start();
  expect(complaints(broker)).toMatchObject([{ damage: expect.stringMatching(/lost its end, with \d confirmed/) }]);
  expect(bodies(await drain(broker, QUEUE))).toEqual(ORDERS.slice(0, 97));
});

test('a flipped bit in a log stops the start, and all other writes can be saved', async () => {
  const broker = await stopped('log');
  flip(fileOf(broker.dataDir, JOURNAL), 'order 50;');
  await expect(broker.start()).rejects.toThrow(/exited with 1.*damaged.*hoofbeat verify/);
  const { report, rest } = await salvaged(broker);
  expect(report).toContain('/queue/orders has lost 1 of its 100 messages');
  expect(bodies(await drain(rest, QUEUE))).toEqual(without(50));
});

describe('a flipped bit in a table', () => {
  test.each([
    ['a message', ORDERS],
    ['a large body', ORDERS.map((order) => order + LARGE)],
  ])('costs only the message, if it is in %s', async (_, orders) => {
    const broker = await stopped('table', orders);
    flipInTable(broker, 'order 50;');
    const { report, rest } = await salvaged(broker);
    expect(report).toContain('/queue/orders has 1 of its 100 messages damaged');
    expect(bodies(await drain(rest, QUEUE))).toEqual(orders.toSpliced(50, 1));

    await broker.start();
    expect(bodies(await drain(broker, QUEUE))).toEqual(orders.toSpliced(50, 1));
    expect(complaints(broker)).toContainEqual(expect.objectContaining({ key: expect.any(String) }));
  });

  test("costs no message, if it is in a queue's name", async () => {
    const broker = await stopped('table');
    flipInTable(broker, '{"name":"/queue/orders"');
    const { report, rest } = await salvaged(broker);
    const [queue] = /\/queue\/Salvaged\.\d+/.exec(report) as string[];
    expect(bodies(await drain(rest, queue))).toEqual(ORDERS);
  });

  test("costs no message, if it is in a queue's tally", async () => {
    const broker = await stopped('table');
    flipInTable(broker, '[100,');
    expect(bodies(await drain((await salvaged(broker)).rest, QUEUE))).toEqual(ORDERS);
  });
});

// A limit on the size of its files makes a process's writes fail, and tears the last, just as a full disk does.
test.runIf(process.platform === 'linux')('after a full disk is freed, the broker serves again by itself', async () => {
  const broker = await prepared();
  await broker.start();
  const limitFiles = (bytes: number | string) => execFileSync('prlimit', [`--pid=${broker.pid}`, `--fsize=${bytes}:`]);
  const confirmed: string[] = [];
  for (const orders of [ORDERS.slice(0, 50), ORDERS.slice(50)]) {
    const client = await clientOf(broker);
    const logged = broker.log.length;
    limitFiles(20_000);
    const filling = async () => {
      for (const order of orders) await client.send(QUEUE, order).then(() => confirmed.push(order));
    };
    await expect(filling()).rejects.toMatchObject({ code: 'store-unavailable' });
    limitFiles(0);
    await broker.logged(/cannot serve yet/, logged);
    expect((await fetch(`${broker.httpUrl}/readyz`)).status).toBe(503);
    const freedAt = broker.log.length;
    limitFiles('unlimited');
    await broker.logged(/ready/, freedAt);
  }
  expect(complaints(broker)).toEqual([]);
  await broker.restart();
  expect(confirmed.length).toBeGreaterThan(10);
  expect(bodies(await drain(broker, QUEUE))).toEqual(confirmed);
  expect(complaints(broker)).toEqual([]);
});
