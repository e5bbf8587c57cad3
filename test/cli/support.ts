import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished, vi } from 'vitest';
import type { BrokerOptions } from '../../src/index.ts';
import { embed } from '../broker/support.ts';
import { tcpClient } from '../support/client.ts';
import { CLI } from '../support/process.ts';

interface Options {
  input?: string | Buffer;
  env?: Record<string, string>;
}

/** Starts the built command. `ended` gives its exit code and all that it wrote. */
export function launch(args: string[], { input = '', env }: Options = {}) {
  const child = spawn(process.execPath, [CLI, ...args], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill());
  const chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => chunks[name].push(chunk));
  const text = (name: 'stdout' | 'stderr') => Buffer.concat(chunks[name]).toString();
  child.stdin.on('error', () => {}).end(input);
  return {
    child,
    said: (words: string) => vi.waitUntil(() => (text('stdout') + text('stderr')).includes(words), 30_000),
    ended: once(child, 'close').then(([code]) => {
      return { code, stdout: text('stdout'), stderr: text('stderr'), bytes: Buffer.concat(chunks.stdout) };
    }),
  };
}

/** A broker, and commands that are pointed at it. */
export async function withBroker(options?: BrokerOptions) {
  const { broker, urls } = await embed(options);
  const start = (args: string[], { input, env }: Options = {}) =>
    launch(args, { input, env: { HOOFBEAT_URL: urls.http, ...env } });
  const run = (args: string[], given?: Options) => start(args, given).ended;
  const json = async (...args: string[]) => JSON.parse((await run([...args, '--json'])).stdout);
  const connect = async () => (await tcpClient(urls.tcp)).logIn();
  async function waiting(destination: string): Promise<string[]> {
    const page = await fetch(`${urls.http}/api/messages?${new URLSearchParams({ destination, limit: '1000' })}`);
    return (await page.json()).items.map(({ body }) => body);
  }
  return { broker, urls, start, run, json, connect, waiting };
}
