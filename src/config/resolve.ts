import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { systemClock } from '../runtime/clock.ts';
import { OperatorError, whyUnreadable } from '../runtime/errors.ts';
import { LISTENER_NAMES, loadCertificates } from '../transports/certificates.ts';
import { withDefaults } from './defaults.ts';
import { explain, type KeyPath, mistake, type Source } from './mistakes.ts';
import { configSchema } from './schema/config.ts';
import type { JwtSettings, Settings } from './settings.ts';
import { expandVariables } from './variables.ts';

const PEM_START = '-----BEGIN';

/** Checks a config and the files that it names, and fills in the defaults. */
export async function resolveSettings(source: Source, env: NodeJS.ProcessEnv): Promise<Settings> {
  const { data: config, error } = configSchema.safeParse(expandVariables(source, env), { reportInput: true });
  if (error) throw explain(source, error.issues);
  const settings = withDefaults(config);
  if (config.data) settings.data = resolve(source.folder, config.data);
  await resolveTls(source, settings);
  if (settings.auth?.jwt) await resolveJwt(source, settings.auth.jwt);
  return settings;
}

async function resolveTls(source: Source, settings: Settings): Promise<void> {
  for (const name of LISTENER_NAMES) {
    const { tls } = settings[name];
    if (!tls) continue;
    for (const part of ['cert', 'key'] as const) {
      tls[part] = resolve(source.folder, tls[part]);
      await readPem(source, [name, 'tls', part], tls[part]);
    }
  }
  await located(source, loadCertificates(settings));
}

async function resolveJwt(source: Source, jwt: JwtSettings): Promise<void> {
  const path = ['auth', 'jwt', 'publicKey'];
  if (jwt.publicKey && !jwt.publicKey.includes(PEM_START)) {
    jwt.publicKey = await readPem(source, path, resolve(source.folder, jwt.publicKey));
  }
  if (jwt.publicKey?.includes('PRIVATE KEY-----')) {
    throw mistake(source, path, 'is a private key. Give its public half: openssl pkey -pubout -in FILE');
  }
  const { loadTokenKeys } = await import('../access/token-keys.ts');
  await located(source, loadTokenKeys(jwt, systemClock));
}

/** Keys and certificates are checked by loading them. Such an error starts with the setting's name, so its line can be added. */
async function located(source: Source, trial: Promise<unknown>): Promise<void> {
  await trial.catch((error: unknown) => {
    if (!(error instanceof OperatorError)) throw error;
    const [setting = ''] = error.message.split(' ', 1);
    throw new OperatorError(`${source.locate(setting.split('.'))}: ${error.message}`);
  });
}

/** The message leaves out the file's name, which may be a key pasted in by mistake. */
async function readPem(source: Source, path: KeyPath, file: string): Promise<string> {
  const pem = await readFile(file, 'utf8').catch((error: unknown) => {
    const cure = `Give a PEM file's path, whole or from ${resolve(source.folder)}.`;
    throw mistake(source, path, `cannot be read: ${whyUnreadable(error)}. ${cure}`);
  });
  if (pem.includes(PEM_START)) return pem;
  throw mistake(source, path, `names a file that is not PEM. Give one with a ${PEM_START} line.`);
}
