import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Config } from '../../src/config/config.ts';
import { diskMb, type Usage, usageOf } from './usage.ts';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const HEAP_REPORTER = ['--expose-gc', '--import', new URL('./heap-reporter.mjs', import.meta.url).href];

export interface BrokerOptions {
  config?: Config;
  /** The `dist/cli/main.js` of another build. */
  cli?: string;
  /** A folder for the broker's CPU profile, which is written when it is stopped. */
  profile?: string;
}

/** The built broker as a child process, on free loopback ports and a temporary folder that outlasts restarts. */
export class Broker {
  readonly folder = mkdtempSync(join(tmpdir(), 'hoofbeat-bench-'));
  readonly data = join(this.folder, 'data');
  /** They change with each start. A standby has only `http`. */
  urls = { ws: '', tcp: '', http: '' };
  leads = false;
  private child: ChildProcess | undefined;
  private exited: Promise<unknown> = Promise.resolve();
  private onLiveBytes: (bytes: number) => void = () => {};

  constructor(private readonly options: BrokerOptions = {}) {
    process.on('exit', this.discard);
  }

  get pid(): number {
    return this.child?.pid as number;
  }

  /** Resolves once it is serving or standing by. */
  async start(config = this.options.config): Promise<this> {
    const { cli = CLI, profile } = this.options;
    if (config) writeFileSync(join(this.folder, 'hoofbeat.yaml'), JSON.stringify(config));
    const profiling = profile ? ['--cpu-prof', `--cpu-prof-dir=${resolve(profile)}`] : [];
    const ports = ['ws', 'tcp', 'http'].flatMap((name) => [`--${name}-port`, '0']);
    const child = spawn(
      process.execPath,
      [...profiling, ...HEAP_REPORTER, resolve(cli), 'serve', '--data', this.data, ...ports],
      {
        cwd: this.folder,
        stdio: ['ignore', 'pipe', 'inherit'],
      },
    );
    this.child = child;
    this.exited = once(child, 'exit');
    await new Promise<void>((started, failed) => {
      void this.exited.then(() => failed(new Error('The broker did not start. Has `npm run build` been run?')));
      createInterface(child.stdout).on('line', (line) => {
        if (line.startsWith('{"liveBytes"')) this.onLiveBytes(JSON.parse(line).liveBytes);
        if (!/"msg":"(ready|standing by)"/.test(line)) return;
        const { ws, tcp, http, msg, role } = JSON.parse(line);
        this.leads = msg === 'ready' && role !== 'edge';
        this.urls = { ws, tcp, http };
        started();
      });
    });
    return this;
  }

  usage(): Usage {
    return usageOf(this.pid);
  }

  /** Its heap and buffers after a full collection. The resident size moves too coarsely to show what one client costs. */
  liveBytes(): Promise<number> {
    return new Promise((resolve, reject) => {
      this.onLiveBytes = resolve;
      void this.exited.then(() => reject(new Error('The broker has ended.')));
      this.child?.kill('SIGUSR2');
    });
  }

  diskMb(): number {
    return diskMb(this.data);
  }

  /** Resolves once it has exited. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.child?.kill(signal);
    await this.exited;
  }

  /** Ends the broker and deletes its folder. */
  async stop(): Promise<void> {
    await this.kill(this.options.profile ? 'SIGTERM' : 'SIGKILL');
    process.off('exit', this.discard);
    this.discard();
  }

  private readonly discard = (): void => {
    this.child?.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  };
}
