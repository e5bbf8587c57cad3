import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { fill } from '../../src/offline/restore.ts';
import { listening } from '../broker/support.ts';
import { openLevel, scratchFolder } from '../journal/support.ts';
import { bodies } from '../support/client.ts';
import { contentsOf, cut, flip } from './damage.ts';
import { clientOf, drain, expectWhole, hoofbeat, prepared, stocked } from './stock.ts';

const BACKUP = join(import.meta.dirname, '../fixtures/store-v1/backup');

const failure = (message: RegExp, code = 1) => ({ code, stdout: '', stderr: expect.stringMatching(message) });

describe('backup', () => {
  test('saves every kind of record, for its owner alone', async () => {
    const source = await stocked();
    const file = join(source.dir, 'monday.backup');
    expect(await hoofbeat('backup', file, '--url', source.httpUrl)).toMatchObject({ code: 0, stderr: '' });
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect((await hoofbeat('verify', file)).stdout).toMatch(/is whole/);

    const copy = await prepared();
    expect(await hoofbeat('restore', file, '--data', copy.dataDir)).toMatchObject({ code: 0, stderr: '' });
    await copy.start();
    await expectWhole(copy);
  });

  test('shows one moment, while transactions move messages between queues', async () => {
    const source = await prepared();
    await source.start();
    const client = await clientOf(source);
    const texts = Array.from({ length: 10_000 }, (_, n) => String(n).padEnd(1000));
    await client.sendAll('/queue/to-do', texts);
    await client.subscribe('/queue/to-do', { ack: 'client-individual', 'prefetch-count': 10 });
    const moveOne = async () => {
      const [message, tx] = [await client.receive(), await client.begin()];
      await Promise.all([client.ack(message, tx), client.send('/queue/done', message.body, tx), client.commit(tx)]);
    };
    await moveOne();
    const file = join(source.dir, 'busy.backup');
    let isSaved = false;
    const saving = hoofbeat('backup', file, '--url', source.httpUrl).then(() => {
      isSaved = true;
    });
    for (let moved = 1; moved < texts.length && !isSaved; moved++) await moveOne();
    await saving;

    const copy = await prepared();
    await hoofbeat('restore', file, '--data', copy.dataDir);
    await copy.start();
    expect(bodies([...(await drain(copy, '/queue/done')), ...(await drain(copy, '/queue/to-do'))])).toEqual(texts);
  });

  test('leaves the last one in place if the download breaks off', async () => {
    const port = await listening(createServer((_, response) => response.end(readFileSync(BACKUP).subarray(0, 500))));
    const folder = scratchFolder();
    writeFileSync(join(folder, 'nightly'), 'the last one');
    const result = await hoofbeat('backup', join(folder, 'nightly'), '--url', `127.0.0.1:${port}`);
    expect(result).toEqual(failure(/is cut off after 500 bytes/));
    expect(contentsOf(folder)).toEqual([['nightly', 'the last one']]);
  });
});

describe('restore', () => {
  test.each<[string, (file: string) => void, RegExp]>([
    ['cut off', (file) => cut(file, 1), /is cut off/],
    ['damaged', (file) => flip(file, 'for ann'), /fail their checksum/],
    ['of another kind', (file) => writeFileSync(file, 'host: 0.0.0.0'), /is not a Hoofbeat backup/],
  ])('refuses a file that is %s, and makes nothing', async (_, spoil, message) => {
    const folder = scratchFolder();
    const file = join(folder, 'backup');
    cpSync(BACKUP, file);
    spoil(file);
    expect(await hoofbeat('restore', file, '--data', join(folder, 'data'))).toEqual(failure(message));
    expect(await hoofbeat('verify', file)).toEqual(failure(message));
    expect(readdirSync(folder)).toEqual(['backup']);
  });

  test('refuses a store that is in use or holds anything', async () => {
    const broker = await prepared();
    await broker.start();
    await (await clientOf(broker)).send('/queue/mine', 'kept');
    expect(await hoofbeat('restore', BACKUP, '--data', broker.dataDir)).toEqual(failure(/another broker is using it/));
    await broker.kill();
    expect(await hoofbeat('restore', BACKUP, '--data', broker.dataDir)).toEqual(failure(/is not empty/));
    await broker.start();
    expect(bodies(await drain(broker, '/queue/mine'))).toEqual(['kept']);
  });

  test('refuses a folder of other files', async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, 'notes.txt'), '');
    expect(await hoofbeat('restore', BACKUP, '--data', folder)).toEqual(failure(/is not empty/));
    expect(readdirSync(folder)).toEqual(['notes.txt']);
  });

  test('takes a store on which a broker has only been started', async () => {
    const broker = await prepared();
    await broker.start();
    await broker.kill();
    expect(await hoofbeat('restore', BACKUP, '--data', broker.dataDir)).toMatchObject({ code: 0 });
    await broker.start();
    await expectWhole(broker);
  });

  test('that stops midway leaves a store that no broker serves, and can be run again', async () => {
    const broker = await prepared();
    mkdirSync(broker.dataDir);
    const store = await openLevel(broker.dataDir);
    const pages = Readable.from([[['M', Buffer.from('half')]], undefined]);
    await expect(fill(store, 'The store', pages)).rejects.toThrow();
    await store.close();
    await expect(broker.start()).rejects.toThrow(/restore into this store did not finish/);

    await hoofbeat('restore', BACKUP, '--data', broker.dataDir);
    expect((await hoofbeat('verify', '--data', broker.dataDir)).code).toBe(0);
    await broker.start();
    await expectWhole(broker);
  });
});

describe('verify', () => {
  test('refuses a store in use, and changes nothing in a stopped one', async () => {
    const broker = await stocked();
    expect(await hoofbeat('verify', '--data', broker.dataDir)).toEqual(failure(/another broker is using it/));
    await broker.kill();
    const before = contentsOf(broker.dataDir);
    const { stdout } = await hoofbeat('verify', '--data', broker.dataDir);
    expect(stdout).toMatch(/^The store is sound: 10 messages in \d+ queues, and 2 scheduled/);
    expect(contentsOf(broker.dataDir)).toEqual(before);
  });

  test('does not call a mistyped folder sound', async () => {
    const folder = join(scratchFolder(), 'dtaa');
    expect(await hoofbeat('verify', '--data', folder)).toEqual(failure(/holds nothing to verify/));
    expect(existsSync(folder)).toBe(false);
  });

  test('salvages every kind of record', async () => {
    const source = await stocked();
    await source.kill();
    const file = join(source.dir, 'rest.backup');
    expect((await hoofbeat('verify', '--data', source.dataDir, '--salvage', file)).code).toBe(0);
    const copy = await prepared();
    await hoofbeat('restore', file, '--data', copy.dataDir);
    await copy.start();
    await expectWhole(copy);
  });
});
