import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** A wait this long is a hang, on any machine. */
export const HANG_MS = 240_000;

export interface ProcessOptions {
  /** The config file: its text, or an object. */
  config?: object | string;
  /** Keys that stay in an object `config`, through each reload too. */
  baseConfig?: object;
  /** Added to `serve`. They beat the ports and the data folder that are otherwise chosen. */
  flags?: string[];
  env?: Record<string, string>;
  /** The `dist/cli/main.js` of another build. */
  cli?: string;
  /** A command that becomes the broker's, such as `ip netns exec NAME`. */
  launcher?: string[];
}

export type LogLine = { msg: string } & Record<string, unknown>;

/** The built broker as a child process, with ports and a temporary folder that it keeps across restarts. */
export class BrokerProcess {
  readonly dir = mkdtempSync(join(tmpdir(), 'hoofbeat-'));
  readonly dataDir = join(this.dir, 'data');
  /** What the latest run has logged, and what it has written to stderr. */
  log: LogLine[] = [];
  stderr = '';
  /** Resolves with the latest run's exit code, or null if a signal killed it. */
  exited: Promise<number | null> = Promise.resolve(null);
  private child: ChildProcess | undefined;
  private ended = true;

  private constructor(
    private readonly options: ProcessOptions,
    readonly ports: { ws: number; tcp: number; http: number },
  ) {}

  /** Prepares a broker without starting it. */
  static async create(options: ProcessOptions = {}): Promise<BrokerProcess> {
    const broker = new BrokerProcess(options, { ws: await freePort(), tcp: await freePort(), http: await freePort() });
    if (options.config) broker.writeConfig(options.config);
    return broker;
  }

  get wsUrl(): string {
    return `ws://127.0.0.1:${this.ports.ws}`;
  }

  get tcpUrl(): string {
    return `tcp://127.0.0.1:${this.ports.tcp}`;
  }

  get httpUrl(): string {
    return `http://127.0.0.1:${this.ports.http}`;
  }

  get pid(): number {
    return this.child?.pid as number;
  }

  get isRunning(): boolean {
    return !this.ended;
  }

  writeConfig(config: object | string): void {
    const text =
      typeof config === 'string' ? config : JSON.stringify({ ...this.options.baseConfig, ...config }, null, 2);
    writeFileSync(join(this.dir, 'hoofbeat.yaml'), text);
  }

  /** Runs `serve`, and waits for nothing. */
  spawn(): void {
    const ports = Object.entries(this.ports).flatMap(([name, port]) => [`--${name}-port`, String(port)]);
    const args = [this.options.cli ?? CLI, 'serve', '--data', this.dataDir, ...ports, ...(this.options.flags ?? [])];
    const [program, ...words] = [...(this.options.launcher ?? []), process.execPath, ...args];
    const child = spawn(program as string, words, { cwd: this.dir, env: { ...process.env, ...this.options.env } });
    this.child = child;
    this.log = [];
    this.stderr = '';
    this.ended = false;
    createInterface(child.stdout).on('line', (line) => this.log.push(JSON.parse(line)));
    child.stderr.on('data', (text) => {
      this.stderr += text;
    });
    this.exited = once(child, 'close').then(([code]) => {
      this.ended = true;
      return code;
    });
  }

  /** Resolves once the broker is serving or standing by. */
  async start(): Promise<void> {
    this.spawn();
    await this.logged(/^(ready|standing by)$/);
  }

  /** Waits for a log line whose `msg` matches, from line `from` on. Rejects if the process ends without one. */
  async logged(message: string | RegExp, from = 0): Promise<LogLine> {
    const find = () => this.log.slice(from).find(({ msg }) => msg.match(message));
    for (const end = Date.now() + HANG_MS; !find() && !this.ended; await sleep(5)) {
      if (Date.now() > end) throw new Error(`The broker never logged ${message}.`);
    }
    const line = find();
    if (!line) throw new Error(`The broker exited with ${await this.exited}: ${this.stderr}`);
    return line;
  }

  signal(name: NodeJS.Signals): void {
    this.child?.kill(name);
  }

  /** Writes the config, sends SIGHUP, and resolves with the log line that tells how it went. */
  reload(config: object | string): Promise<LogLine> {
    this.writeConfig(config);
    this.signal('SIGHUP');
    return this.logged(/reload/, this.log.length);
  }

  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    this.signal(signal);
    return this.exited;
  }

  async restart(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    await this.kill(signal);
    await this.start();
  }

  /** Kills the broker and deletes its folder. */
  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** Starts a broker. The caller must `stop()` it. */
export async function startProcess(options: ProcessOptions = {}): Promise<BrokerProcess> {
  const broker = await BrokerProcess.create(options);
  await broker.start().catch(async (error) => {
    await broker.stop();
    throw error;
  });
  return broker;
}

// Below the range that the system hands out, so that no client's socket takes a port while its broker restarts.
let nextPort = 20_000 + (process.pid % 120) * 100;

export async function freePort(): Promise<number> {
  for (;;) {
    const port = nextPort++;
    const server = createServer().listen(port, '127.0.0.1');
    const [outcome] = await Promise.allSettled([once(server, 'listening')]);
    if (outcome.status === 'fulfilled') return new Promise((resolve) => server.close(() => resolve(port)));
  }
}
