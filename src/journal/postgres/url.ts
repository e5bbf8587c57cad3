// Reads `store.postgres` as libpq does: see "Connection Strings" and "SSL Support" in PostgreSQL's manual. pg by itself
// takes one host only, and treats `prefer` and `require` as `verify-full`.
import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { OperatorError, quote } from '../../runtime/errors.ts';
import { isLoopback } from '../../runtime/loopback.ts';

/** One host of the URL. */
export interface Server {
  /** Its host and port, for messages. */
  name: string;
  /** How to connect. `sslmode=prefer` and `allow` have a second way, for when the server refuses the first. */
  attempts: pg.ClientConfig[];
}

const FORM = 'must look like postgres://user:password@host:5432/database';
// A stray delimiter would make part of the password a host or database name, and so put it in the log.
const URL_PARTS = /^(postgres(?:ql)?:\/\/(?:[^/?#]*@)?)([^/?#@]*)(\/[^?@]*)?(?:\?([^@]*))?$/;

/** Whether each attempt uses TLS. */
const SSL_MODES = new Map([
  ['disable', [false]],
  ['allow', [false, true]],
  ['prefer', [true, false]],
  ['require', [true]],
  ['verify-ca', [true]],
  ['verify-full', [true]],
  ['no-verify', [true]],
]);

/** pg's own `ssl` parameter, as an `sslmode`. */
const SSL_FLAGS = new Map([
  ['true', 'verify-full'],
  ['1', 'verify-full'],
  ['no-verify', 'no-verify'],
  ['false', 'disable'],
  ['0', 'disable'],
]);

/** Reads the certificate files each time, so that a new connection uses renewed ones. */
export function serversOf(url: string, env: NodeJS.ProcessEnv = process.env): Server[] {
  const [, start, authority = '', path = '', query] = URL_PARTS.exec(url) ?? [];
  if (!start) throw mistake(`${FORM}, with any / ? # or @ inside a part percent-encoded`);
  const parameters = new URLSearchParams(query);
  const take = (name: string, variable?: string): string | undefined => {
    const value = parameters.get(name) || (variable && env[variable]);
    parameters.delete(name);
    return value || undefined;
  };

  checkTarget(take('target_session_attrs'));
  const { tls, isModeGiven } = tlsAttempts(take);
  const addresses = addressesOf(authority, take('host'), take('port'));
  return addresses.map(({ host, place }) => {
    const rest = new URLSearchParams([...parameters, ...place]);
    const attempts = tls.map((config) => ({ ...config, connectionString: `${start}${host}${path || '/'}?${rest}` }));
    const client = checked(attempts[0] as pg.ClientConfig);
    // On this machine TLS would hide nothing, so by default it is used only if the server insists.
    if (!isModeGiven && isLoopback(client.host.replace(/^\[|\]$/g, ''))) attempts.reverse();
    // libpq never uses TLS on a Unix socket.
    const plain = { connectionString: attempts[0]?.connectionString, ssl: false };
    return { name: `${client.host}:${client.port}`, attempts: client.host.startsWith('/') ? [plain] : attempts };
  });
}

/** Several hosts are written either as `a:1,b:2` or as `?host=a,b&port=1,2`, where one port may serve for all. */
function addressesOf(authority: string, hosts = '', ports = ''): { host: string; place: [string, string][] }[] {
  const lists = [authority, hosts, ports].map((list) => list.split(','));
  const count = Math.max(...lists.map(({ length }) => length));
  if (lists.some(({ length }) => length !== 1 && length !== count)) {
    throw mistake('has different numbers of hosts and ports. Give one port, or one for each host');
  }
  return Array.from({ length: count }, (_, at) => {
    const [host = '', ...named] = lists.map((list) => list[at] ?? list[0]);
    return { host, place: ['host', 'port'].flatMap((key, index) => (named[index] ? [[key, named[index]]] : [])) };
  });
}

function checkTarget(target = 'any'): void {
  if (['any', 'read-write', 'primary'].includes(target)) return;
  throw mistake(`has target_session_attrs=${quote(target)}, but the broker writes. Make it read-write, or remove it`);
}

function tlsAttempts(take: (name: string, variable?: string) => string | undefined): {
  tls: pg.ClientConfig[];
  isModeGiven: boolean;
} {
  const root = take('sslrootcert', 'PGSSLROOTCERT');
  const cert = pemIn('sslcert', take('sslcert', 'PGSSLCERT'));
  const key = pemIn('sslkey', take('sslkey', 'PGSSLKEY'));
  const flag = SSL_FLAGS.get(take('ssl') ?? '');
  const isDirect = take('sslnegotiation', 'PGSSLNEGOTIATION') === 'direct';
  const given = take('sslmode') ?? flag ?? take('sslmode', 'PGSSLMODE');
  const mode = given ?? (root || cert || isDirect ? 'verify-full' : 'prefer');
  const uses = SSL_MODES.get(mode);
  if (!uses)
    throw mistake(`has sslmode=${quote(mode)}. Make it disable, allow, prefer, require, verify-ca or verify-full`);
  if (root === 'system' && mode !== 'verify-full') {
    throw mistake('has sslrootcert=system, which trusts every public CA and so needs sslmode=verify-full. Set that');
  }
  if (isDirect && uses.includes(false))
    throw mistake('has sslnegotiation=direct, which needs sslmode=require or stronger');

  const ca = root === 'system' || mode === 'disable' ? undefined : pemIn('sslrootcert', root);
  const ssl = { ...checksOf(mode, ca), ca, cert, key, passphrase: take('sslpassword') };
  const enableChannelBinding = (take('channel_binding') ?? 'disable') !== 'disable';
  const sslnegotiation = isDirect ? 'direct' : 'postgres';
  // pg changes the `ssl` object that it is given, so each attempt has a copy.
  const tls = uses.map(
    (usesTls): pg.ClientConfig =>
      usesTls ? { ssl: { ...ssl }, enableChannelBinding, sslnegotiation } : { ssl: false },
  );
  return { tls, isModeGiven: given !== undefined };
}

/** In libpq, a CA file makes even `require` check the certificate, and only `verify-full` checks the host's name. */
function checksOf(mode: string, ca: string | undefined): ConnectionOptions {
  // With no CA file, `verify-ca` would accept any certificate from a public CA, so the name is checked too.
  if (mode === 'verify-full' || (mode === 'verify-ca' && !ca)) return {};
  return ca && mode !== 'no-verify' ? { checkServerIdentity: () => undefined } : { rejectUnauthorized: false };
}

function pemIn(parameter: string, file: string | undefined): string | undefined {
  try {
    return file && readFileSync(file, 'utf8');
  } catch (error) {
    throw mistake(`names an ${parameter} that cannot be read (${(error as Error).message}). Give a PEM file's path`);
  }
}

/** Making a client parses its URL, and does not connect. */
function checked(config: pg.ClientConfig): pg.Client {
  try {
    return new pg.Client(config);
  } catch (error) {
    throw mistake(`${FORM}: ${(error as Error).message}`);
  }
}

function mistake(problem: string): OperatorError {
  return new OperatorError(`store.postgres ${problem}.`);
}
