import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { Database, hangUp } from '../../src/journal/postgres/database.ts';
import { postgresStore } from '../../src/journal/postgres/postgres-store.ts';
import { listening, recordingLog } from '../broker/support.ts';
import { PASSWORD, Postgres, serverAccount, sparePort } from '../support/postgres.ts';
import { writeCertificate } from '../transports/certificate.ts';

const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-urls-'));
const OURS = join(folder, 'cert.pem');
const OTHER = join(folder, 'other/cert.pem');
/** `secure` has a self-signed certificate for localhost, and lets the role `strict` in over TLS alone. */
let secure: Postgres;
let plain: Postgres;

beforeAll(async () => {
  [secure, plain] = [await Postgres.create(), await Postgres.create()];
  const { tls } = writeCertificate(folder);
  mkdirSync(join(folder, 'other'));
  writeCertificate(join(folder, 'other'));
  chmodSync(folder, 0o755);
  chmodSync(tls.key, 0o600);
  const account = serverAccount();
  if (account) chownSync(tls.key, account.uid, account.gid);
  writeFileSync(join(folder, 'hba'), 'hostnossl all strict all reject\nhost all all all scram-sha-256\n');
  await secure.administer(`CREATE ROLE strict LOGIN PASSWORD '${PASSWORD}'`);
  const settings = { ssl: 'on', ssl_cert_file: tls.cert, ssl_key_file: tls.key, hba_file: join(folder, 'hba') };
  for (const [name, value] of Object.entries(settings))
    await secure.administer(`ALTER SYSTEM SET ${name} = '${value}'`);
  await secure.stop();
  await secure.start();
});

afterAll(async () => {
  await Promise.all([secure?.destroy(), plain?.destroy()]);
  rmSync(folder, { recursive: true });
});

const urlOf = (hosts, query = '', user = 'hoofbeat') => `postgres://${user}:${PASSWORD}@${hosts}/hoofbeat?${query}`;
const at = ({ port }, host = '127.0.0.1') => `${host}:${port}`;

async function reached(database: Database | string, patienceMs = 30_000) {
  const target = typeof database === 'string' ? new Database(database) : database;
  const client = await target.connect(patienceMs, new AbortController().signal);
  const { rows } = await client.query(
    'SELECT ssl, inet_server_port() AS port FROM pg_stat_ssl WHERE pid = pg_backend_pid()',
  );
  hangUp(client);
  return rows[0];
}

const open = (postgres, standingBy = () => {}) =>
  postgresStore({ postgres, leaseMs: 30_000, name: 'urls' }, recordingLog())(new AbortController().signal, standingBy);

describe('a server with a private certificate', () => {
  test.each([
    ['', false],
    ['sslmode=disable', false],
    ['sslmode=allow', false],
    ['sslmode=prefer', true],
    ['sslmode=require', true],
    ['sslmode=require&channel_binding=require', true],
    ['sslmode=require&uselibpqcompat=true', true],
    ['sslmode=no-verify', true],
    ['sslmode=require&sslrootcert=OURS', true],
    ['sslmode=verify-ca&sslrootcert=OURS', true],
    ['sslmode=prefer&sslrootcert=OTHER', false],
  ])('is reached by "%s", and TLS is %s', async (query, ssl) => {
    const url = urlOf(at(secure), query.replace('OURS', OURS).replace('OTHER', OTHER));
    expect(await reached(url)).toMatchObject({ ssl });
  });

  test('is reached by verify-full under the name in its certificate', async () => {
    const store = await open(urlOf(at(secure, 'localhost'), `sslmode=verify-full&sslrootcert=${OURS}`));
    const sessions = `SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'hoofbeat %'`;
    expect(await secure.administer(sessions)).toEqual([{ ssl: true }]);
    await store.close();
  });

  test('gets TLS with no sslmode if it insists', async () => {
    expect(await reached(urlOf(at(secure), '', 'strict'))).toMatchObject({ ssl: true });
  });

  test('gets TLS from PGSSLMODE, unless the URL says otherwise', async ({ onTestFinished }) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('PGSSLMODE', 'require');
    expect(await reached(urlOf(at(secure)))).toMatchObject({ ssl: true });
    expect(await reached(urlOf(at(secure), 'sslmode=disable'))).toMatchObject({ ssl: false });
  });

  test.each([
    ['sslmode=verify-full', /self.signed.*sslrootcert=FILE/],
    ['sslmode=verify-ca', /self.signed.*sslrootcert=FILE/],
    ['ssl=true', /self.signed/],
    ['sslrootcert=system', /self.signed.*sslrootcert=FILE/],
    ['sslmode=require&sslrootcert=OTHER', /certificate.*sslrootcert=FILE/],
    ['sslmode=verify-full&sslrootcert=OURS', /does not match.*sslmode=verify-ca/],
    ['sslmode=require&sslrootcert=system', /needs sslmode=verify-full/],
    ['sslmode=require&sslrootcert=/absent.pem', /sslrootcert that cannot be read/],
    ['sslmode=required', /Make it disable, allow/],
    ['sslmode=prefer&sslnegotiation=direct', /needs sslmode=require/],
    ['target_session_attrs=standby', /Make it read-write/],
    ['host=a,b,c&port=1,2', /one for each host/],
  ])('stops the start with "%s", and gives the cure', async (query, cure) => {
    const url = urlOf(at(secure), query.replace('OURS', OURS).replace('OTHER', OTHER));
    await expect(open(url)).rejects.toThrow(cure);
  });
});

test('a server with no TLS is reached by prefer, and not by require', async () => {
  expect(await reached(urlOf(at(plain), 'sslmode=prefer'))).toMatchObject({ ssl: false });
  await expect(open(urlOf(at(plain), 'sslmode=require'))).rejects.toThrow(/support SSL.*sslmode=prefer/);
});

describe('of several hosts', () => {
  const setReadOnly = (server, value) =>
    server.administer(`ALTER ROLE hoofbeat SET default_transaction_read_only = ${value}`);

  test('the first that answers is used, however they are written', async () => {
    const closed = await sparePort();
    const urls = [
      urlOf(`127.0.0.1:${closed},${at(plain)},${at(secure)}`, 'target_session_attrs=read-write'),
      urlOf('', `host=127.0.0.1,127.0.0.1&port=${closed},${plain.port}`),
    ];
    for (const url of urls) expect(await reached(url)).toMatchObject({ port: plain.port });
  });

  test('a silent one is waited for once', async () => {
    let calls = 0;
    const port = await listening(createServer((socket) => socket.resume()).on('connection', () => calls++));
    const database = new Database(urlOf(`127.0.0.1:${port},${at(plain)}`));
    expect(await reached(database, 2000)).toMatchObject({ port: plain.port });
    expect(await reached(database)).toMatchObject({ port: plain.port });
    expect(calls).toBe(1);
  });

  test('a read-only one is passed over, until it alone takes writes', async () => {
    const database = new Database(urlOf(`${at(secure)},${at(plain)}`));
    await setReadOnly(secure, true);
    expect(await reached(database)).toMatchObject({ port: plain.port });
    await setReadOnly(plain, true);
    await expect(reached(database)).rejects.toThrow(`${at(plain)}: it is read-only; ${at(secure)}: it is read-only`);
    await setReadOnly(secure, false);
    expect(await reached(database)).toMatchObject({ port: secure.port });
    await setReadOnly(plain, false);
  });

  test('a wrong password stops the start', async () => {
    const url = urlOf(`127.0.0.1:${await sparePort()},${at(plain)}`).replace(PASSWORD, 'wrong');
    await expect(open(url)).rejects.toThrow(/password authentication/);
  });
});
