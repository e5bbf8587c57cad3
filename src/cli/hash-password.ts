import { text } from 'node:stream/consumers';
import { hashPassword } from '../access/password-hash.ts';
import { Failure } from './failure.ts';
import { ask } from './prompt.ts';
import { print } from './terminal.ts';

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
