import { LINGER_MS } from '../../src/transports/socket-link.ts';
import { check } from './checks/check.ts';
import { checkNothingIsLeft, checkStoreIsWhole } from './checks/leftovers.ts';
import { type History, Violation } from './history.ts';
import { Host } from './host.ts';
import { CRON, decideAtRandom, EXTRAS, STAPLES, sourceFields } from './moves.ts';
import { Peer } from './peer.ts';
import {
  DEDUP_WINDOW_MS,
  DURABLES,
  HISTORY_MS,
  INBOX,
  LONGEST_STALL_MS,
  LONGEST_WAIT_MS,
  NEWS_TOPICS,
  TICKS,
  VIRTUAL_QUEUES,
  WORK_QUEUES,
} from './plan.ts';
import { checkpoint } from './thresholds.ts';
import { World } from './world.ts';

// Longer than any retry, schedule or expiry, with a second for the broker to notice.
const QUIET_MS = LONGEST_WAIT_MS + 1500;
const ROUND_MS = 500;
const MOST_ROUNDS = 2000;

/** Runs one seed, and rejects at the first rule that is broken. The same seed always does the same. */
export async function simulate(seed: number, trace?: (line: string) => void): Promise<History> {
  const run = new Run(new World(seed, trace));
  trace?.(JSON.stringify(run.world.plan.settings));
  await run.host.start();
  await run.storm();
  await run.calm();
  await run.drain();
  check(run.world);
  await run.leave();
  return run.world.history;
}

class Run {
  readonly host: Host;
  private peers: Peer[] = [];

  constructor(readonly world: World) {
    this.host = new Host(world);
  }

  /** Clients do as they like, while things go wrong around them. */
  async storm(): Promise<void> {
    const { world, host } = this;
    const { plan, random } = world;
    const moves = [...STAPLES, ...EXTRAS.map(([name, usual, move]) => [plan.weight(name, usual), move] as const)];
    if (random.chance(0.7)) await this.createSubscribers();
    for (let step = 0; step < plan.steps; step++) {
      this.peers = this.peers.filter(({ connection }) => !connection.end);
      if (this.peers.filter(({ isActive }) => isActive).length < plan.clients) this.connectAnyone();
      const peer = random.pick(this.peers.filter(({ isActive }) => isActive));
      do random.weighted(moves)(peer, world);
      while (peer.isActive && random.chance(0.5));
      for (const each of this.peers) if (random.chance(0.8)) each.transmit(random.chance(0.9) ? 1 : random.next());

      if (plan.uses('checkpoint', 0.2)) checkpoint(host.engine.core);
      if (await host.ambush(() => this.letTimePass())) await this.restart('crash');
      await this.misfortune();
      if (host.hasFailed) await this.restart('stop');
    }
  }

  /** The faults end, and the clients that are left take all that they are given. */
  async calm(): Promise<void> {
    const { history, plan } = this.world;
    this.host.mendDisk();
    await this.world.pass(2 * plan.slowestDiskMs + (plan.edges > 0 ? LONGEST_STALL_MS : 0));
    if (this.host.hasFailed) await this.restart('stop');
    const { wall, highestWall } = history.now();
    if (highestWall > wall) history.jump(highestWall - wall);
    for (const peer of this.peers) {
      peer.socket.unstall();
      if (!peer.isActive) continue;
      for (const transaction of [...peer.witness.transactions.keys()]) peer.confirm('COMMIT', { transaction });
    }
    await this.decideAll();
    await this.acknowledgeUntilQuiet();
    // A connection that ended in the middle of a write keeps that write's ack:auto messages while it lingers.
    if (history.deliveries.some(({ offeredAt, writtenAt }) => offeredAt && !writtenAt)) {
      await this.world.pass(LINGER_MS);
      await this.acknowledgeUntilQuiet();
    }
    history.calmAt = history.now();
  }

  /** A new client takes everything from every queue. */
  async drain(): Promise<void> {
    const { plan, random } = this.world;
    for (const peer of this.peers) if (peer.isActive) peer.sayGoodbye();
    await this.acknowledgeUntilQuiet(0);
    await this.endCron();
    if (random.chance(0.5)) await this.restart(random.pick(['stop', 'crash']));
    const queues = [...WORK_QUEUES, ...VIRTUAL_QUEUES, INBOX.readAs, ...Object.keys(DURABLES)];
    const dead = queues.flatMap((queue) => NEWS_TOPICS.map((topic) => plan.deadLetterQueueOf(queue, topic)));
    const sources = [...queues, ...new Set(dead)];
    if (await this.takeAllFrom(sources)) return;
    // With very little memory, one large message for each subscription may be more than there is room for.
    for (const source of sources) {
      if (!(await this.takeAllFrom([source]))) throw new Violation('stuck', `the only reader of ${source} was closed`);
    }
  }

  async leave(): Promise<void> {
    for (const peer of this.peers) if (peer.isActive) peer.sayGoodbye();
    await this.acknowledgeUntilQuiet(0);
    this.world.history.jump(2 * DEDUP_WINDOW_MS);
    await this.world.pass(2 * HISTORY_MS + QUIET_MS);
    // An empty history is remembered for a day.
    this.world.history.jump(25 * 3_600_000);
    await this.world.pass(QUIET_MS);
    await checkNothingIsLeft(this.host);
  }

  /** Once every prepare that was written has been handled, asks for the outcome of each, deciding those that wait. */
  private async decideAll(): Promise<void> {
    const { world } = this;
    if (world.history.prepared.size === 0) return;
    await this.acknowledgeUntilQuiet();
    for (const { xid, decisions } of world.history.prepared.values()) {
      // With little memory, the broker may close the connection before it answers.
      do {
        const peer = this.subscriberOf([]);
        decideAtRandom(peer, world, xid);
        peer.sayGoodbye();
        await this.acknowledgeUntilQuiet(0);
      } while (!decisions.at(-1)?.outcome);
    }
  }

  /** Cancels the cron, if one was declared, and takes all that it sent. */
  private async endCron(): Promise<void> {
    if (this.world.history.crons.length === 0) return;
    // With little memory, the broker may close the connection before it has done both.
    for (let isDone = false; !isDone; ) {
      const peer = this.subscriberOf([]);
      peer.confirm('SEND', { ...CRON, 'schedule-cancel': true });
      peer.confirm('SUBSCRIBE', { id: this.world.name('s'), destination: TICKS, ack: 'auto' });
      await this.acknowledgeUntilQuiet();
      isDone = peer.isActive;
      if (isDone) peer.sayGoodbye();
    }
    await this.acknowledgeUntilQuiet(0);
  }

  private connectAnyone(): void {
    const goesSilent = this.world.plan.uses('silence', 0.1);
    const peer = new Peer(this.world, this.host, { 'heart-beat': goesSilent ? '1000,1000' : undefined });
    if (goesSilent) peer.deserves.add('heart-beat-timeout');
    if (this.world.plan.weight('delete', 1) > 0) peer.deserves.add('destination-deleted');
    this.peers.push(peer);
  }

  private subscriberOf(sources: string[]): Peer {
    const peer = new Peer(this.world, this.host);
    for (const source of sources) {
      peer.confirm('SUBSCRIBE', { id: this.world.name('s'), ack: 'client-individual', ...sourceFields(source) });
    }
    this.peers.push(peer);
    return peer;
  }

  /** Says whether the broker let it finish. */
  private async takeAllFrom(sources: string[]): Promise<boolean> {
    const peer = this.subscriberOf(sources);
    await this.acknowledgeUntilQuiet();
    return peer.isActive;
  }

  private async createSubscribers(): Promise<void> {
    this.subscriberOf([...VIRTUAL_QUEUES, ...Object.keys(DURABLES)]).sayGoodbye();
    await this.acknowledgeUntilQuiet(0);
  }

  private async letTimePass(): Promise<void> {
    const { clock, random } = this.world;
    // No socket is read between two promise callbacks, so a seed must not depend on how many of those the broker takes.
    if (random.chance(0.3)) await clock.step().then(() => new Promise(setImmediate));
    else if (random.chance(0.8)) await this.world.pass(random.between(0, random.chance(0.1) ? 600 : 8));
  }

  private async misfortune(): Promise<void> {
    const { plan, random, history } = this.world;
    const { host } = this;
    if (plan.uses('crash', host.disk.isWriting ? 0.06 : 0.008)) await this.restart('crash');
    if (plan.uses('stop', 0.004)) await this.restart('stop');
    if (plan.uses('broken disk', 0.005)) host.breakDisk();
    if (plan.uses('full disk', 0.002)) host.fillDisk();
    if (random.chance(0.03)) host.mendDisk();
    if (plan.edges > 0) await host.edges.misfortune();
    if (plan.uses('jump', 0.008)) history.jump(random.pick([-1, 1]) * random.pick([300, 5000, 90_000]));
  }

  private async restart(how: 'stop' | 'crash'): Promise<void> {
    this.world.history.restarts++;
    if (how === 'crash') this.host.cutPower();
    else await this.host.stop();
    await checkStoreIsWhole(this.host.disk);
    await this.world.pass(this.world.random.pick([0, 0, 100, 1500]));
    await this.host.start();
  }

  private async acknowledgeUntilQuiet(wantedQuietMs = QUIET_MS): Promise<void> {
    const { history, plan } = this.world;
    for (let round = 0, quietMs = 0; round < MOST_ROUNDS; round++) {
      const before = history.deliveries.length;
      const open = this.peers.filter(({ connection }) => !connection.end);
      for (const peer of open) {
        if (peer.isActive) for (const { headers } of peer.witness.unsettled) peer.confirm('ACK', { id: headers.ack });
        peer.transmit();
      }
      const isBusy = open.some(({ witness, leaving }) => witness.isOwedReceipts || leaving);
      if (!isBusy && quietMs >= wantedQuietMs) return;
      await this.world.pass(isBusy ? 10 + 2 * plan.slowestDiskMs : ROUND_MS);
      quietMs = isBusy || history.deliveries.length > before ? 0 : quietMs + ROUND_MS;
    }
    throw new Violation('stuck', 'the broker owes receipts, or never stops delivering');
  }
}
