import { text } from 'node:stream/consumers';
import { hashPassword } from '../access/password-hash.ts';
import { systemClock } from '../runtime/clock.ts';
import { Failure } from './failure.ts';
import { ask, counted, print, remark } from './terminal.ts';

export async function checkConfig(given: string | undefined): Promise<void> {
  const { loadSettings } = await import('../config/load.ts');
  const { prepare } = await import('../configuration.ts');
  // The default is named here, so that a missing file is an error. `serve` would run without one.
  const file = given ?? (process.env.HOOFBEAT_CONFIG || 'hoofbeat.yaml');
  await prepare(await loadSettings({ file, flags: {}, env: process.env }), systemClock);
  print(`${file} is valid.`);
}

export async function printHash(given: string | undefined): Promise<void> {
  const password =
    given ?? (process.stdin.isTTY ? await askTwice() : (await text(process.stdin)).replace(/\r?\n$/, ''));
  if (password === '') throw new Failure('usage', 'The password is empty. Type one, or pipe one in.');
  print(await hashPassword(password));
}

async function askTwice(): Promise<string> {
  const password = await ask('Password: ', { isSecret: true });
  if (password === (await ask('Again: ', { isSecret: true }))) return password;
  throw new Failure('failed', 'The two passwords differ. Try again.');
}

export async function printImport(file: string): Promise<void> {
  const { importActiveMq } = await import('../config/activemq/import.ts');
  const { yaml, notCarried } = await importActiveMq(file);
  // A file gets the YAML exactly. Escapes would change what its unquoted values mean.
  if (process.stdout.isTTY) return yaml.trimEnd().split('\n').forEach(print);
  process.stdout.write(yaml);
  if (notCarried.length > 0) remark(`${counted(notCarried.length, 'thing')} could not be carried over:`);
  for (const note of notCarried) remark(`  ${note}`);
}
