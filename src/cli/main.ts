#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { OperatorError } from '../runtime/errors.ts';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const program = new Command('hoofbeat')
  .description('A STOMP broker with JMS guarantees.')
  .version(version)
  .showHelpAfterError('Add --help to see the options.');

// Each command loads its own code, so that none pays for another's libraries.
program
  .command('serve')
  .description('run the broker')
  .option('--config <file>', 'YAML config (default: ./hoofbeat.yaml if it exists)')
  .option('--data <dir>', 'where messages are stored (default: ./data)')
  .option('--host <host>', 'address for the WebSocket and TCP ports (default: 127.0.0.1)')
  .option('--ws-port <n>', 'STOMP over WebSocket; 0 picks a free port (default: 61614)')
  .option('--tcp-port <n>', 'STOMP over TCP (default: 61613)')
  .option('--http-port <n>', 'demo, console, API and metrics (default: 8161)')
  .option('--log-level <level>', 'debug, info, warn, error or silent (default: info)')
  .action(async (options) => (await import('./serve.ts')).serve(options));

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof OperatorError)) throw error;
  process.stderr.write(`hoofbeat: ${error.message}\n`);
  process.exitCode = 1;
}
