import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { PASSWORD, type Postgres, queryOnce, serverAccount, sparePort } from '../support/postgres.ts';
import { eventually } from './stores.ts';

/** Runs PgBouncer on loopback until the test ends, and returns its port. It never resets a session that it lends. */
export async function startPooler(postgres: Postgres, mode: string, poolSize = 10): Promise<number> {
  const port = await sparePort();
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-pgbouncer-'));
  chmodSync(folder, 0o755);
  writeFileSync(join(folder, 'users'), `"hoofbeat" "${PASSWORD}"\n`);
  const config = [
    '[databases]',
    `hoofbeat = host=127.0.0.1 port=${postgres.port}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = scram-sha-256',
    'auth_file = users',
    `pool_mode = ${mode}`,
    `default_pool_size = ${poolSize}`,
    'server_reset_query =',
  ];
  writeFileSync(join(folder, 'pgbouncer.ini'), `${config.join('\n')}\n`);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const pooler = spawn('pgbouncer', ['pgbouncer.ini'], { ...serverAccount(), cwd: folder, env, stdio: 'ignore' });
  onTestFinished(async () => {
    if (pooler.kill('SIGKILL')) await once(pooler, 'exit');
    rmSync(folder, { recursive: true });
  });
  await once(pooler, 'spawn');
  await eventually(() => queryOnce(postgres.url({ port }), 'SELECT'));
  return port;
}
