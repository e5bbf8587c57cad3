import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import { Failure } from './failure.ts';
import { printable } from './terminal.ts';

/** Asks on the terminal. The question goes to stderr, since stdout may be a file. */
export async function ask(question: string, { isSecret = false } = {}): Promise<string> {
  const output = isSecret ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const terminal = createInterface({ input: process.stdin, output, terminal: true });
  if (isSecret) process.stderr.write(question);
  try {
    return await new Promise<string>((resolve, reject) => {
      const giveUp = (): void => reject(new Failure('failed', 'There was no answer, so nothing was done.'));
      terminal.once('close', giveUp).question(printable(question)).then(resolve, giveUp);
    });
  } finally {
    terminal.close();
    if (isSecret) process.stderr.write('\n');
  }
}
