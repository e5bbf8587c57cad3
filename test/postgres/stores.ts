import pg from 'pg';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, vi } from 'vitest';
import { postgresStore } from '../../src/journal/postgres/postgres-store.ts';
import type { Store, Write } from '../../src/journal/store.ts';
import { PASSWORD, Postgres } from '../support/postgres.ts';

export const LEASE_MS = 1500;
// So long that a test which waited for it would time out.
export const ENDLESS_LEASE_MS = 600_000;

export let postgres: Postgres;
/** The name of the present test's store, and what it has logged. */
export let name: string;
export let logged: Record<string, unknown>[];

const record = (level: string) => (fields: object, message: string) => void logged.push({ level, message, ...fields });
export const log = { debug: record('debug'), info: record('info'), warn: record('warn'), error: record('error') };
export const warnings = () => logged.filter(({ level }) => level === 'warn');
export const put = (key: string, text = key): Write => [key, Buffer.from(text)];
export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 20 });

/** Gives the file a server, and each test a store's name. */
export function usePostgres(): void {
  let names = 0;
  beforeAll(async () => {
    postgres = await Postgres.create();
  });
  afterAll(() => postgres.destroy());
  beforeEach(() => {
    name = `test${++names}`;
    logged = [];
    return () => expect(JSON.stringify(logged)).not.toContain(PASSWORD);
  });
}

/** Starts to open this test's store. */
export function contend(overrides = {}) {
  const settings = { postgres: postgres.url(), leaseMs: LEASE_MS, name, ...overrides };
  const abort = new AbortController();
  const reasons: string[] = [];
  const opened = postgresStore(settings, log)(abort.signal, (reason) => reasons.push(reason));
  const contender = { opened, reasons, abort, store: undefined as Store | undefined };
  const settled = opened.then((store) => Object.assign(contender, { store })).catch(() => {});
  onTestFinished(async () => {
    abort.abort();
    await settled;
    await contender.store?.close();
  });
  return contender;
}

/** Another application's session, until the test ends. */
export async function connect(url = postgres.url()): Promise<pg.Client> {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** Changes a setting of the whole server, until the test ends or the result is called. */
export async function withSetting(setting: string, value: string) {
  const reload = () => postgres.administer('SELECT pg_reload_conf(), pg_sleep(0.2)');
  const reset = async () => {
    await postgres.administer(`ALTER SYSTEM RESET ${setting}`);
    await reload();
  };
  onTestFinished(reset);
  await postgres.administer(`ALTER SYSTEM SET ${setting} = '${value}'`);
  await reload();
  return reset;
}

/** Runs `change` in the broker's database as the superuser, and `undo` when the test ends. */
export async function withChange(change: string, undo: string) {
  await postgres.administer(change, 'hoofbeat');
  onTestFinished(async () => void (await postgres.administer(undo, 'hoofbeat')));
}

export const storedKeys = async () =>
  (await postgres.query(`SELECT key FROM hoofbeat_${name}_entries ORDER BY key`)).map(({ key }) => String(key));
