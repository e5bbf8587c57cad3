import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { until } from '../client/support.ts';

export const pathOf = (name: string) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));

export function run(name: string, env: Record<string, string>, ...args: string[]) {
  const child = spawn(process.execPath, [pathOf(name), ...args], { env: { ...process.env, ...env } });
  const lines: string[] = [];
  for (const output of [child.stdout, child.stderr]) createInterface(output).on('line', (line) => lines.push(line));
  const exited = once(child, 'close').then(([code]) => code);
  const kill = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(() => kill('SIGKILL'));
  async function printed(start: string) {
    const find = () => lines.find((line) => line.startsWith(start));
    await until(find).catch(() => expect(lines).toContain(start));
    return find() as string;
  }
  return { lines, exited, kill, printed };
}
