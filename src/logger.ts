import { type Logger, pino } from 'pino';
import type { LogLevel } from './config/settings.ts';

const MAX_UNREAD_BYTES = 4 * 1024 * 1024;

/**
 * Logs JSON to stdout, or readable lines if that is a terminal. When nothing reads the output, lines are dropped and
 * counted: pino's own destinations would either stall the broker or tie up one of the threads that the store needs.
 */
export async function createLogger(level: LogLevel): Promise<Logger> {
  const { stdout } = process;
  const format = stdout.isTTY
    ? (await import('pino-pretty')).prettyFactory({ ignore: 'pid,hostname' })
    : (line: string): string => line;
  let dropped = 0;
  const reportDropped = (): void => {
    logger.warn({ dropped }, 'log lines were dropped, because stdout was not being read');
    dropped = 0;
  };
  const write = (line: string): void => {
    if (stdout.writableLength < MAX_UNREAD_BYTES) stdout.write(format(line));
    else if (dropped++ === 0) stdout.once('drain', reportDropped);
  };
  const logger = pino({ level }, { write });
  return logger;
}
