import { existsSync } from 'node:fs';
import { OperatorError } from '../runtime/errors.ts';
import type { Config } from './config.ts';
import { type SettingFlags, withOverrides } from './overrides.ts';
import { DEFAULT_SETTINGS, type Settings } from './settings.ts';

export type { Config, SettingFlags };

const DEFAULT_FILE = 'hoofbeat.yaml';

export interface SettingSources {
  file?: string | undefined;
  flags: SettingFlags;
  env: NodeJS.ProcessEnv;
}

/** Flags beat `HOOFBEAT_*` variables, which beat the file. */
export async function loadSettings({ file, flags, env }: SettingSources): Promise<Settings> {
  const path = file ?? (env.HOOFBEAT_CONFIG || (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined));
  const base = path === undefined ? structuredClone(DEFAULT_SETTINGS) : await settingsInFile(path, env);
  return withUsablePorts(withOverrides(base, flags, env));
}

/** Checks an object as a file would be checked. Relative paths in it start from the working folder. */
export async function settingsFrom(config: Config): Promise<Settings> {
  const { resolveSettings } = await import('./resolve.ts');
  const source = { value: config, folder: '.', locate: (): string => "The broker's options" };
  return withUsablePorts(await resolveSettings(source, process.env));
}

/** Imports yaml and zod lazily, so that a broker with no config file starts sooner. */
async function settingsInFile(file: string, env: NodeJS.ProcessEnv): Promise<Settings> {
  const [{ readYaml }, { resolveSettings }] = await Promise.all([import('./yaml-file.ts'), import('./resolve.ts')]);
  return resolveSettings(await readYaml(file), env);
}

function checkSharedPort({ http, ws, auth }: Settings): void {
  if (http.port !== 'shared') return;
  const refuse = (problem: string): never => {
    throw new OperatorError(`http.port is shared, ${problem}.`);
  };
  if (!auth) refuse('which would show the API to every client. Add an auth section (see docs/security.md)');
  if (ws.port === false) refuse('but there is no WebSocket port to share. Give ws.port or http.port a number');
  if (http.tls) refuse('so http.tls would not be used. Move it to ws.tls');
}

function withUsablePorts(settings: Settings): Settings {
  checkSharedPort(settings);
  const owners = new Map<string, string>();
  for (const name of ['ws', 'tcp', 'http'] as const) {
    const { port } = settings[name];
    const address = `${name === 'http' ? settings.http.host : settings.host} ${port}`;
    const owner = owners.get(address);
    if (port && owner) throw new OperatorError(`${owner}.port and ${name}.port are both ${port}. Give each its own.`);
    owners.set(address, name);
  }
  return settings;
}
