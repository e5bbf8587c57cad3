import { loadSettings } from '../config/load.ts';
import { prepare } from '../configuration.ts';
import { systemClock } from '../runtime/clock.ts';
import { print } from './terminal.ts';

export async function checkConfig(given: string | undefined): Promise<void> {
  // Named outright, so that having no file is an error rather than a pass.
  const file = given ?? (process.env.HOOFBEAT_CONFIG || 'hoofbeat.yaml');
  await prepare(await loadSettings({ file, flags: {}, env: process.env }), systemClock);
  print(`${file} is valid.`);
}
