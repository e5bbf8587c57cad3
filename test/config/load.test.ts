import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { loadSettings, settingsFrom } from '../../src/config/load.ts';
import { DEFAULT_SETTINGS } from '../../src/config/settings.ts';
import { folderWith, loadYaml, refusal } from './files.ts';

const SECRET = 'a secret that is at least 32 bytes long';

describe('sources', () => {
  test('flags beat variables, which beat the file', async () => {
    const yaml = 'ws: { port: 1 }\ntcp: { port: 2 }\nhttp: { port: 3 }\nlogLevel: warn';
    const env = { HOOFBEAT_WS_PORT: '11', HOOFBEAT_TCP_PORT: 'false', HOOFBEAT_DATA: 'd', HOOFBEAT_LOG_LEVEL: '' };
    expect(await loadYaml(yaml, { env, flags: { wsPort: '0', host: '::' } })).toMatchObject({
      ws: { port: 0 },
      tcp: { port: false },
      http: { port: 3, host: '127.0.0.1' },
      host: '::',
      data: 'd',
      logLevel: 'warn',
    });
  });

  test("the addresses that Kubernetes sets for a Service of the broker's are no settings", async () => {
    const env = {};
    for (const service of ['HOOFBEAT', 'HOOFBEAT_WS', 'HOOFBEAT_TCP', 'HOOFBEAT_HTTP']) {
      env[`${service}_PORT`] = env[`${service}_PORT_80_TCP`] = 'tcp://10.96.0.7:80';
      env[`${service}_SERVICE_HOST`] = '10.96.0.7';
    }
    env.HOOFBEAT_HTTP_PORT = 'tcp://[fd00::7]:80';
    expect(await loadYaml('ws: { port: 1 }', { env })).toMatchObject({
      host: '127.0.0.1',
      ws: { port: 1 },
      tcp: { port: 61613 },
      http: { port: 8161 },
    });
  });

  test('HOOFBEAT_CONFIG names the file, unless a flag does', async () => {
    const env = {
      HOOFBEAT_CONFIG: join(folderWith({ 'a.yaml': 'logLevel: error' }), 'a.yaml'),
      HOOFBEAT_HTTP_HOST: 'h',
    };
    expect(await loadSettings({ flags: {}, env })).toMatchObject({ logLevel: 'error', http: { host: 'h' } });
    expect((await loadYaml('logLevel: debug', { env })).logLevel).toBe('debug');
  });

  test.each([
    [{}, 'info false'],
    [{ 'hoofbeat.yaml': 'logLevel: warn' }, 'warn true'],
  ])('in a folder with %j, libraries load only for a file', (files, printed) => {
    const script = `
      import { createRequire } from 'node:module';
      import { loadSettings } from '${pathToFileURL('dist/config/load.js')}';
      const { logLevel } = await loadSettings({ flags: {}, env: {} });
      const yaml = Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('yaml'));
      console.log(logLevel, yaml || '__zod_globalRegistry' in globalThis);`;
    const options = { cwd: folderWith(files), encoding: 'utf8', env: { ...process.env, FORCE_COLOR: '0' } };
    expect(execFileSync(process.execPath, ['--input-type=module', '-e', script], options).trim()).toBe(printed);
  });

  test.each([
    [{ wsPort: '70000' }, {}, '--ws-port is "70000", and must be a port'],
    [{ httpPort: '' }, {}, '--http-port is ""'],
    [{ host: 'localhost:80' }, {}, '--host is "localhost:80"'],
    [{}, { HOOFBEAT_LOG_LEVEL: 'loud' }, 'HOOFBEAT_LOG_LEVEL is "loud", and must be one of debug'],
    [{ wsPort: '61613' }, {}, 'ws.port and tcp.port are both 61613'],
  ])('%j %j is refused', async (flags, env, message) => {
    expect(await refusal(loadYaml('', { flags, env }))).toContain(message);
  });

  test('a file that was named must exist', async () => {
    expect(await refusal(loadSettings({ file: 'gone.yaml', flags: {}, env: {} }))).toMatch(
      /gone.yaml: there is no such/,
    );
  });
});

describe('a file', () => {
  test.each(['', '# nothing yet', '{}', 'destinations:\n#  - match: a\nlimits:'])(
    '%j gives the defaults',
    async (yaml) => {
      expect(await loadYaml(yaml)).toEqual(DEFAULT_SETTINGS);
    },
  );

  test('is filled in around what it says', async () => {
    const config = {
      store: { postgres: 'postgres://db/app' },
      destinations: [{ match: '/queue/>', deadLetter: { queue: '/queue/dead' } }],
      discardDeadLetters: { dropOnly: ' a.*  b{3} ' },
      auth: { users: [{ name: 'ann', password: 'p' }], jwt: { secret: SECRET }, rules: [{ match: '/user/queue/>' }] },
      allowedOrigins: ['HTTPS://Shop.example:443/', 'capacitor://localhost', 'null'],
      limits: { maxTransactions: 5 },
    };
    const settings = await loadYaml(JSON.stringify(config, null, '\t'));
    expect(settings).toEqual({
      ...DEFAULT_SETTINGS,
      drainMs: 5000,
      store: { postgres: 'postgres://db/app', leaseMs: 5000, name: 'hoofbeat' },
      destinations: [{ match: '/queue/>', deadLetter: { queue: 'dead' } }],
      discardDeadLetters: { ...DEFAULT_SETTINGS.discardDeadLetters, dropOnly: ['a.*', 'b{3}'] },
      auth: {
        users: [{ name: 'ann', password: 'p', groups: [] }],
        jwt: { secret: SECRET, groupsClaim: 'groups' },
        anonymous: false,
        quotas: [],
        rules: [{ match: '/user/queue/>', read: [], write: [] }],
      },
      allowedOrigins: ['https://shop.example', 'capacitor://localhost', 'null'],
      limits: { ...DEFAULT_SETTINGS.limits, maxTransactions: 5 },
    });
    expect(await settingsFrom(config)).toEqual(settings);
  });

  test('may have a byte-order mark, CRLF, other scripts, anchors and merges', async () => {
    const yaml =
      '\uFEFFdestinations:\r\n  - &a { match: /queue/订单, maxBytes: 5 } # 注释\r\n  - { <<: *a, match: b }\r\n';
    expect((await loadYaml(yaml)).destinations).toEqual([
      { match: '/queue/订单', maxBytes: 5 },
      { match: 'b', maxBytes: 5 },
    ]);
  });

  test('names paths from its own folder', async () => {
    const folder = folderWith({ 'c.yaml': 'data: ../spool' });
    const { data } = await loadSettings({ file: join(folder, 'c.yaml'), flags: {}, env: {} });
    expect(data).toBe(resolve(folder, '../spool'));
  });
});

describe('variables', () => {
  test('give text, numbers and truth values, and are not read again', async () => {
    const yaml = `
      tcp: { port: '\${PORT}' }
      auth:
        anonymous: \${OPEN}
        users:
          - { name: '\${PORT}', password: '\${TRICKY}-$\${PORT}-$5' }`;
    const { tcp, auth } = await loadYaml(yaml, { env: { PORT: '007', OPEN: 'false', TRICKY: `$& #\n\${PORT}` } });
    expect(tcp.port).toBe(7);
    expect(auth).toMatchObject({ anonymous: false, users: [{ name: '007', password: `$& #\n\${PORT}-\${PORT}-$5` }] });
  });

  test('are read in options too', async () => {
    vi.stubEnv('SHOP_HOST', 'shop');
    expect((await settingsFrom({ host: `\${SHOP_HOST}` })).host).toBe('shop');
    vi.unstubAllEnvs();
  });
});

describe('jwt.publicKey', () => {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  const load = (value) =>
    loadYaml(JSON.stringify({ auth: { jwt: { publicKey: value } } }), { beside: { 'k.pem': publicKey } });

  test.each([publicKey, 'k.pem'])('may be text or a path', async (value) => {
    expect((await load(value)).auth.jwt.publicKey).toBe(publicKey);
  });

  test('may not be a private key, or damaged', async () => {
    expect(await refusal(load(privateKey))).toContain('auth.jwt.publicKey is a private key');
    expect(await refusal(load(publicKey.slice(0, 50)))).toContain('auth.jwt.publicKey is not a public key');
  });
});

describe('options', () => {
  test('that are undefined leave the default', async () => {
    expect(await settingsFrom({ data: undefined, ws: { port: undefined }, auth: undefined })).toEqual(DEFAULT_SETTINGS);
  });

  test('get the same checks', async () => {
    expect(await refusal(settingsFrom({ limit: {} }))).toBe(
      "The broker's options: limit is not a setting. Did you mean limits?",
    );
  });
});
