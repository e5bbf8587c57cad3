import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { usageOf } from '../../bench/harness/usage.ts';
import { BrokerProcess, CLI, HANG_MS } from '../support/process.ts';
import { Bystander } from './bystander.ts';
import { configOf } from './config.ts';
import { Crowd } from './crowd.ts';
import { SmallDisk } from './disk.ts';
import { type Action, MIB, type Plan, planOf } from './plan.ts';

const DEFAULT_LIMITS = { memoryBytes: 256 * MIB, minFreeDiskBytes: 256 * MIB };
// What the manual allows the process beyond `memoryBytes`.
const OVERHEAD_BYTES = 350 * MIB;
const CONNECTION_BYTES = 12_000;
const ROUND_PAUSE_MS = 20;
// These follow the load, while what it set off is expired, released and cleared away.
const CLOSING_ROUNDS = 30;

export interface OverloadOptions {
  /** The `dist/cli/main.js` of another build. */
  cli?: string;
  trace?: (line: string) => void;
  /** Ends the run early, and clears it away. */
  signal?: AbortSignal;
}

const describe = ({ family, ...action }: Action) => JSON.stringify({ ...action, family: family.name });

/** One seed's load on one broker. The first fault ends it. */
class Run {
  private readonly crowd: Crowd;
  private readonly bystander: Bystander;
  private readonly faulted: Promise<never>;
  private fail!: (fault: Error) => void;
  private peakBytes = 0;

  constructor(
    private readonly plan: Plan,
    private readonly broker: BrokerProcess,
    private readonly disk: SmallDisk,
    private readonly options: OverloadOptions,
  ) {
    this.faulted = new Promise((_, reject) => {
      this.fail = reject;
    });
    this.crowd = new Crowd({ ws: broker.wsUrl, tcp: broker.tcpUrl, http: broker.httpUrl }, this.fail);
    this.bystander = new Bystander(broker.tcpUrl, this.fail);
  }

  async perform() {
    const { plan, broker, disk, crowd, bystander, options } = this;
    const interrupt = () => this.fail(new Error('The run was interrupted.'));
    options.signal?.addEventListener('abort', interrupt);
    try {
      await this.step('starting', async () => {
        await broker.start();
        await bystander.connect();
        await bystander.round();
      });
      for (const [index, actions] of plan.steps.entries()) {
        for (const action of actions) options.trace?.(describe(action));
        await this.watched(`step ${index + 1}`, () => Promise.all(actions.map((action) => crowd.perform(action))));
      }
      await this.watched('falling due', () => sleep(Math.max(0, crowd.dueAt - Date.now())), CLOSING_ROUNDS);
      await this.watched('leaving', async () => crowd.dropAll(), CLOSING_ROUNDS);

      bystander.drop();
      await broker.kill();
      await this.step('verifying', () => this.verify());
      if (plan.fillsDisk) disk.fill();
      await this.step(plan.fillsDisk ? 'reopening on a full disk' : 'reopening', async () => {
        await broker.start();
        await bystander.checkKept();
        this.checkBroker();
      });
    } finally {
      options.signal?.removeEventListener('abort', interrupt);
      crowd.dropAll();
      bystander.drop();
    }
    const { framesAnswered, refusals } = crowd;
    return { framesAnswered, kept: bystander.kept.length, peakMib: Math.round(this.peakBytes / MIB), refusals };
  }

  /** Serves the bystander throughout `work`, and for some rounds after. */
  private watched(name: string, work: () => Promise<unknown>, roundsAfter = 1): Promise<void> {
    let roundsLeft = Infinity;
    const serve = async () => {
      for (; roundsLeft > 0; roundsLeft--) {
        await this.bystander.round();
        this.checkBroker();
        await sleep(ROUND_PAUSE_MS);
      }
    };
    return this.step(name, () => Promise.all([serve(), work().finally(() => (roundsLeft = roundsAfter + 1))]));
  }

  private async step(name: string, work: () => Promise<unknown>): Promise<void> {
    const timer = setTimeout(() => this.fail(new Error('The broker hangs.')), HANG_MS);
    try {
      await Promise.race([work(), this.faulted]);
    } catch (error) {
      // A client notices first when the broker dies, but the broker's last words say more.
      const hasEnded = await Promise.race([this.broker.exited.then(() => true), sleep(1000, false)]);
      const ending = /^FATAL ERROR.*/m.exec(this.broker.stderr)?.[0] ?? this.broker.stderr;
      const cause = hasEnded && name !== 'verifying' ? `The broker ended. ${ending}` : (error as Error).message;
      throw new Error(`${name}: ${cause} ${this.loggedFault()}`.trim());
    } finally {
      clearTimeout(timer);
    }
    const { refusals, framesAnswered } = this.crowd;
    this.options.trace?.(
      `${name} is done: ${JSON.stringify({ framesAnswered, peakMib: this.peakBytes >> 20, refusals })}`,
    );
  }

  private loggedFault(): string {
    const line = this.broker.log.find(({ msg }) => /^(stepping down|cannot serve yet)/.test(msg));
    return line ? `The broker logged "${line.msg}": ${line.reason}` : '';
  }

  private checkBroker(): void {
    if (this.loggedFault()) throw new Error('The broker stopped serving.');
    this.peakBytes = Math.max(this.peakBytes, usageOf(this.broker.pid).peakRssMb * MIB);
    const { memoryBytes } = { ...DEFAULT_LIMITS, ...this.plan.limits };
    const mostBytes = memoryBytes + OVERHEAD_BYTES + this.crowd.peakConnections * CONNECTION_BYTES;
    if (this.peakBytes <= mostBytes) return;
    throw new Error(`The broker took ${Math.ceil(this.peakBytes / MIB)} MiB, and may take ${mostBytes >> 20}.`);
  }

  private async verify(): Promise<void> {
    const args = [this.options.cli ?? CLI, 'verify', '--data', this.disk.dataDir];
    await promisify(execFile)(process.execPath, args, { signal: this.options.signal }).catch((error) => {
      throw new Error(`verify failed. ${error.stdout}${error.stderr}`);
    });
  }
}

/** Runs a seed against a real broker, and rejects with the first fault. Needs Linux. */
export async function overload(seed: number, options: OverloadOptions = {}) {
  const plan = planOf(seed);
  const { steps: _, ...setting } = plan;
  const { memoryBytes, minFreeDiskBytes } = { ...DEFAULT_LIMITS, ...plan.limits };
  const heapMib = (memoryBytes + Math.max(memoryBytes, 128 * MIB)) / MIB;
  const disk = new SmallDisk(minFreeDiskBytes, plan.roomBytes);
  options.trace?.(JSON.stringify({ ...setting, heapMib, tmpfs: disk.isMounted }));
  const broker = await BrokerProcess.create({
    cli: options.cli,
    config: configOf(plan, disk.minFreeDiskBytes),
    flags: ['--data', disk.dataDir],
    env: { NODE_OPTIONS: `--max-old-space-size=${heapMib}` },
  });
  try {
    return await new Run(plan, broker, disk, options).perform();
  } finally {
    await broker.stop();
    disk.remove();
  }
}
