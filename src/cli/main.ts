#!/usr/bin/env node
import { CommanderError } from 'commander';
import { OperatorError } from '../runtime/errors.ts';
import { EXIT, Failure } from './failure.ts';
import { createProgram } from './program.ts';
import { remark } from './terminal.ts';

const program = createProgram().hook('preAction', (_, command) => {
  if (command.name() === 'serve') return;
  // A reader such as `head` may leave as soon as it has enough.
  process.stdout.on('error', ({ code, message }: NodeJS.ErrnoException) => {
    if (code !== 'EPIPE') remark(`hoofbeat: Cannot write the output: ${message}.`);
    process.exit(code === 'EPIPE' ? 0 : EXIT.failed);
  });
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else if (error instanceof OperatorError) {
    remark(`hoofbeat: ${error.message}`);
    process.exitCode = EXIT[error instanceof Failure ? error.kind : 'failed'];
  } else {
    throw error;
  }
}
