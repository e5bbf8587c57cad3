import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';

export const PASSWORD = 'hay-and-oats-7431';

const DEBIAN_HOME = '/usr/lib/postgresql';
const STOP_SIGNALS = { fast: 'SIGINT', crash: 'SIGQUIT' } as const;

function findBinaries(): string {
  if (!existsSync(DEBIAN_HOME)) return execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const servers = readdirSync(DEBIAN_HOME).filter((version) => existsSync(join(DEBIAN_HOME, version, 'bin/initdb')));
  if (servers.length === 0) throw new Error('These tests need a PostgreSQL server: install the package postgresql.');
  return join(DEBIAN_HOME, String(Math.max(...servers.map(Number))), 'bin');
}

/** PostgreSQL refuses to run as root. */
export function serverAccount(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string): number => Number(execFileSync('id', [flag, 'postgres'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

export async function sparePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A throw-away server on loopback. `url` logs in as `hoofbeat`, who owns a database and is no superuser. */
export class Postgres {
  private readonly binaries = findBinaries();
  private readonly account = serverAccount();
  private readonly folder = mkdtempSync(join(tmpdir(), 'hoofbeat-postgres-'));
  private server: ChildProcess | undefined;

  private constructor(
    readonly port: number,
    private readonly host: string,
  ) {}

  /** `host` is an address in a test's own network, to listen on instead. */
  static async create(host = '127.0.0.1'): Promise<Postgres> {
    const postgres = new Postgres(await sparePort(), host);
    postgres.initialize();
    await postgres.start();
    await postgres.administer(`CREATE ROLE hoofbeat LOGIN PASSWORD '${PASSWORD}'`);
    await postgres.administer('CREATE DATABASE hoofbeat OWNER hoofbeat');
    return postgres;
  }

  url({ port = this.port, user = 'hoofbeat', password = PASSWORD, database = 'hoofbeat' } = {}): string {
    return `postgres://${user}:${password}@${this.host}:${port}/${database}`;
  }

  /** Runs a statement as the broker's role. */
  query<Row extends pg.QueryResultRow>(text: string): Promise<Row[]> {
    return queryOnce(this.url(), text);
  }

  /** Runs a statement as the superuser. */
  administer<Row extends pg.QueryResultRow>(text: string, database = 'postgres'): Promise<Row[]> {
    return queryOnce(this.url({ user: 'postgres', database }), text);
  }

  async start(): Promise<void> {
    const options = ['-D', 'data', '-h', this.host, '-p', String(this.port), '-k', ''];
    const server = spawn(join(this.binaries, 'postgres'), options, {
      ...this.account,
      cwd: this.folder,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    this.server = server;
    let lastWords = '';
    server.stderr.on('data', (text) => {
      lastWords = (lastWords + text).slice(-2000);
    });
    while (!(await this.administer('SELECT').catch(() => false))) {
      if (server.exitCode !== null) throw new Error(`PostgreSQL did not start:\n${lastWords}`);
      await sleep(25);
    }
  }

  /** After a `crash` the server has to replay its write-ahead log. */
  async stop(how: keyof typeof STOP_SIGNALS = 'fast'): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (server?.kill(STOP_SIGNALS[how])) await once(server, 'exit');
  }

  /** Signals the server and then each of its processes, as to freeze them all. */
  signalAll(signal: NodeJS.Signals): void {
    const server = this.server as ChildProcess;
    server.kill(signal);
    spawnSync('pkill', ['--signal', signal, '--parent', String(server.pid)]);
  }

  async destroy(): Promise<void> {
    await this.stop('crash');
    rmSync(this.folder, { recursive: true, force: true });
  }

  private initialize(): void {
    writeFileSync(join(this.folder, 'password'), PASSWORD, { mode: 0o644 });
    if (this.account) chownSync(this.folder, this.account.uid, this.account.gid);
    const options = ['-D', 'data', '-U', 'postgres', '--pwfile=password', '--auth=scram-sha-256', '--no-sync'];
    execFileSync(join(this.binaries, 'initdb'), [...options, '--no-locale', '--encoding=UTF8'], {
      ...this.account,
      cwd: this.folder,
    });
    appendFileSync(join(this.folder, 'data/pg_hba.conf'), `host all all ${this.host}/24 scram-sha-256\n`);
  }
}

export async function queryOnce<Row extends pg.QueryResultRow>(url: string, text: string): Promise<Row[]> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query<Row>(text)).rows;
  } finally {
    await client.end();
  }
}
