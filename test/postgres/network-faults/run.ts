import { setTimeout as sleep } from 'node:timers/promises';
import { Random } from '../../simulation/random.ts';
import { ENDLESS_RETRIES, roleOf } from '../cluster.ts';
import { Relay } from '../relay.ts';
import { Deployment, LOGIN, type Member, PROXY } from './deployment.ts';
import { type Fault, planFaults } from './faults.ts';
import { ADDRESSES, type Network } from './network.ts';
import { HISTORIES, Pages } from './pages.ts';

const PATIENCE_MS = 120_000;
const TAKES_BETWEEN_FAULTS = 50;
const PACE = { everyMs: 100, orders: 2 };

export interface RunOptions {
  seed: number;
  faults: number;
  restarts: number;
}

/** Waits for `lacking` to list nothing, and gives what it still lists when patience runs out. */
async function waitOut(lacking: () => string[] | Promise<string[]>): Promise<string[]> {
  for (const end = performance.now() + PATIENCE_MS; ; await sleep(50)) {
    const left = await lacking();
    if (left.length === 0 || performance.now() > end) return left;
  }
}

async function insistOn(lacking: Parameters<typeof waitOut>[0]): Promise<void> {
  const left = await waitOut(lacking);
  if (left.length > 0) throw new Error(`After ${PATIENCE_MS} ms: ${left.join(' ')}`);
}

async function unready(members: Member[]): Promise<string[]> {
  const answers = members.map(async ({ machine }) => {
    const url = `http://${ADDRESSES[machine]}:8161/readyz`;
    const answer = await fetch(url, { method: 'HEAD', signal: AbortSignal.timeout(2000) }).catch(() => undefined);
    return answer?.ok ? [] : [`Broker ${machine} is not ready.`];
  });
  return (await Promise.all(answers)).flat();
}

/** Faults and rolling restarts, one at a time, under load. After each, all brokers and all clients must get going again. */
export class Run {
  private readonly deployment: Deployment;
  private readonly random: Random;
  private readonly relay = new Relay([PROXY.ws, PROXY.tcp, PROXY.tcp], { login: LOGIN, pace: PACE });
  private readonly pages: Pages;
  private readonly done = { faults: 0, rollingRestarts: 0, changesOfLeader: 0 };

  constructor(
    network: Network,
    private readonly options: RunOptions,
  ) {
    this.deployment = new Deployment(network);
    this.random = new Random(options.seed);
    // The pages draw as often as they reconnect, which must not change the faults.
    this.pages = new Pages(new Random(-options.seed));
  }

  /** `violations` is empty if every guarantee held. */
  async finish() {
    const { deployment, relay, pages } = this;
    const violations: string[] = [];
    try {
      await deployment.start([{ match: '/queue/>', redelivery: ENDLESS_RETRIES }, ...HISTORIES]);
      await insistOn(() => (pages.haveSubscribed ? [] : ['Some pages have not subscribed.']));
      pages.isPublishing = true;
      await this.takeSteps();
      relay.isOrdering = false;
      pages.isPublishing = false;
      await insistOn(() => (performance.now() - relay.heardAt > 1000 ? [] : ['The queues do not run dry.']));
      violations.push(...(await waitOut(() => [...relay.audit(), ...pages.audit()])));
    } catch (error) {
      violations.push(String(error), ...pages.audit(), ...relay.audit());
    }
    if (violations.length > 0) this.printLogs();
    relay.stop();
    pages.stop();
    await deployment.stop();
    return {
      ...this.done,
      orders: relay.confirmedOrders.size,
      transactions: relay.confirmedTakes.size,
      published: [...pages.confirmed.values()].reduce((sum, count) => sum + count),
      ...pages.totals,
      violations,
    };
  }

  private async takeSteps(): Promise<void> {
    const { random, options } = this;
    const steps = planFaults(options.faults, random).map((fault) => () => this.inflict(fault));
    for (let n = 0; n < options.restarts; n++)
      steps.splice(random.between(0, steps.length), 0, () => this.restartAll());
    await this.recover();
    for (const step of steps) {
      const [leader] = this.withRole('leader');
      const what = await step();
      const endedAt = performance.now();
      await this.recover();
      const [next] = this.withRole('leader');
      if (next !== leader) this.done.changesOfLeader++;
      console.error(`${what}: ${next.machine} leads, all well ${Math.round(performance.now() - endedAt)} ms later`);
    }
  }

  private async inflict({ name, role, cause, lastsMs }: Fault): Promise<string> {
    const victim = this.random.pick(this.withRole(role));
    const end = cause(victim, this.deployment.network);
    await sleep(lastsMs);
    await end();
    this.done.faults++;
    return `${role} ${victim.machine}, ${name}, ${lastsMs} ms`;
  }

  /** As an orchestrator does it: the next broker stops as soon as the last is ready. */
  private async restartAll(): Promise<string> {
    const { members } = this.deployment;
    const first = this.random.between(0, members.length - 1);
    for (const member of [...members.slice(first), ...members.slice(0, first)]) {
      const exitCode = await member.broker.kill('SIGTERM');
      if (exitCode !== 0) throw new Error(`Broker ${member.machine} exited with ${exitCode} on SIGTERM.`);
      await member.broker.start();
      await insistOn(() => unready([member]));
    }
    this.done.rollingRestarts++;
    return `rolling restart from ${members[first].machine}`;
  }

  /** Waits until the work moves, every page has shown something new, and one broker leads the two others. */
  private async recover(): Promise<void> {
    const { relay, pages, deployment } = this;
    const takes = relay.confirmedTakes.size + TAKES_BETWEEN_FAULTS;
    const numbers = new Map([...pages.confirmed].map(([topic, number]) => [topic, number + 1]));
    await insistOn(() => (relay.confirmedTakes.size < takes ? ['The transactions have stopped.'] : []));
    await insistOn(() => pages.behind(numbers));
    await insistOn(async () => {
      const lacking = await unready(deployment.members);
      const roles = deployment.members.map(({ broker }) => roleOf(broker)).sort();
      return roles.join() === 'edge,edge,leader' ? lacking : [`The roles are ${roles}.`];
    });
  }

  private withRole(role: Fault['role']): Member[] {
    return this.deployment.members.filter(({ broker }) => roleOf(broker) === role);
  }

  private printLogs(): void {
    for (const { machine, broker } of this.deployment.members) {
      const lines = broker.log.slice(-20).map((line) => JSON.stringify(line));
      console.error([`The last that broker ${machine} logged:`, ...lines, broker.stderr].join('\n'));
    }
  }
}
