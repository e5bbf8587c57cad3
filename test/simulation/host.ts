import { createAccess } from '../../src/access/create-access.ts';
import type { Link } from '../../src/connections/link.ts';
import type { Damage } from '../../src/journal/damage.ts';
import type { Clock } from '../../src/runtime/clock.ts';
import { Engine } from '../../src/sessions/engine.ts';
import { acceptTcp } from '../../src/transports/tcp.ts';
import { FolderDisk } from '../support/folder-disk.ts';
import { MemoryDisk } from '../support/memory-store.ts';
import type { MemorySocket } from '../support/socket-pair.ts';
import { Edges, type Process } from './edges.ts';
import { type Term, Violation } from './history.ts';
import type { World } from './world.ts';

/** The machine that the broker runs on: its disk, its power, and what starts the broker again. */
export class Host {
  readonly disk: MemoryDisk;
  /** The ERROR codes that any client may get, given what has been done to the machine. */
  readonly refusals = new Set<string>();
  term: Term = {};
  engine!: Engine;
  edges!: Edges;
  private process!: Process;
  hasFailed = false;
  onReceipt: (() => void) | undefined;
  private sockets: MemorySocket[] = [];
  private readonly dead = new Set<Term>();

  constructor(private readonly world: World) {
    const { clock, random, plan } = world;
    const onDamage = ({ what }: Damage) =>
      world.guard(() => {
        throw new Violation('damage', what);
      });
    // A data folder, or else a store that keeps its log as keys, as PostgreSQL does.
    this.disk = random.chance(0.7) ? new FolderDisk(clock, random, onDamage) : new MemoryDisk(clock);
    this.disk.hasLog = this.disk instanceof FolderDisk;
    // In some runs many writes come and go during one read, and in others the reverse.
    const [writeShare, readShare] = random.pick([
      [1, 1],
      [0.1, 1],
      [1, 0.1],
    ]);
    this.disk.writes.delayMs = () => random.between(0, Math.ceil(writeShare * plan.slowestDiskMs));
    // Now and then a checkpoint lasts for many writes, as when LevelDB stops to compact.
    this.disk.checkpoints.delayMs = () => (random.chance(0.3) ? random.between(0, 10 * plan.slowestDiskMs) : 0);
    this.disk.reads.delayMs = () => random.between(0, Math.ceil(readShare * plan.slowestDiskMs));
    if (plan.settings.limits.memoryBytes < 2 ** 28) this.refusals.add('memory-full').add('slow-consumer');
    // So short a history may overtake a subscriber that is catching up.
    if (plan.historyMessages === 5) this.refusals.add('slow-consumer');
    if (plan.maxMessages > 0) this.refusals.add('destination-full');
  }

  isDead(term: Term): boolean {
    return this.dead.has(term);
  }

  accept(socket: MemorySocket): Link {
    this.sockets.push(socket);
    acceptTcp(this.engine.connections, socket);
    return [...this.engine.connections.all].at(-1)?.link as Link;
  }

  async start(): Promise<void> {
    const { world } = this;
    while (world.plan.uses('crash while starting', 0.15)) {
      void this.open();
      await world.pass(world.random.between(0, 8 * world.plan.slowestDiskMs));
      this.cutPower();
    }
    this.engine = await world.until('starting', this.open());
    const { term } = this;
    this.edges = new Edges(world, this.engine, this.process, (socket) => this.sockets.push(socket));
    void this.engine.failed.then(() => {
      if (this.isDead(term)) return;
      world.history.note('broker', 'has lost its store');
      term.end ??= { at: world.history.now() };
      this.hasFailed = true;
    });
    await this.edges.linkAll();
  }

  /** Runs `work`, but stops the disk if a receipt goes out during a write: the worst time to crash. Says if it did. */
  async ambush(work: () => Promise<unknown>): Promise<boolean> {
    let isSprung = false;
    this.onReceipt = () => {
      if (!this.disk.isWriting) return;
      isSprung = true;
      this.term.end ??= { at: this.world.history.now() };
      this.disk.writes.hold();
    };
    await work();
    this.onReceipt = undefined;
    return isSprung;
  }

  cutPower(): void {
    const { history, random } = this.world;
    history.note('broker', 'crashes');
    this.term.end ??= { at: history.now() };
    this.disk.crash(() => {
      const unflushed = random.pick(['forget', 'keep'] as const);
      history.note('disk', `will ${unflushed} a write in flight`);
      return unflushed;
    });
    this.exit();
  }

  async stop(): Promise<void> {
    const { history } = this.world;
    history.note('broker', 'stops');
    this.refusals.add('shutting-down');
    this.term.end ??= { at: history.now() };
    await this.world.until('stopping', this.engine.close());
    this.exit();
  }

  breakDisk(): void {
    const { random, history } = this.world;
    const lane = random.pick(['writes', 'writes', 'reads'] as const);
    history.note('disk', `fails its ${lane}`);
    this.disk[lane].failure = new Error('EIO');
    this.disk.keepsFailedWrites = random.chance(0.5);
    this.refusals.add('store-unavailable');
  }

  fillDisk(): void {
    this.world.history.note('disk', 'is nearly full');
    this.world.history.wasDiskFull = true;
    this.disk.freeBytes = 1000;
    this.refusals.add('disk-full');
    // The reserve of so small a store may run out.
    if (this.disk instanceof FolderDisk) this.refusals.add('store-unavailable');
  }

  mendDisk(): void {
    this.disk.writes.failure = undefined;
    this.disk.reads.failure = undefined;
    this.disk.freeBytes = 2 ** 40;
  }

  private exit(): void {
    this.dead.add(this.term);
    for (const socket of this.sockets.splice(0)) socket.destroy();
  }

  private async open(): Promise<Engine> {
    const { world } = this;
    const term = {};
    this.term = term;
    this.hasFailed = false;
    this.mendDisk();
    world.history.note('broker', 'starts');
    const whileAlive = (task: () => void) => () => this.isDead(term) || task();
    const clock: Clock = {
      now: () => world.clock.now(),
      uptime: () => world.clock.uptime(),
      after: (ms, task) => world.clock.after(ms, whileAlive(task)),
      nextTurn: (task) => world.clock.nextTurn(whileAlive(task)),
    };
    const error = (fields: object, message: string) =>
      world.guard(() => {
        throw new Violation('needless error', `the broker logged "${message}" with ${JSON.stringify(fields)}`);
      });
    const log = { debug() {}, info() {}, warn() {}, error };
    const { settings } = world.plan;
    const access = await createAccess(settings, clock);
    this.process = { settings, access, clock, log };
    const store = this.disk instanceof FolderDisk ? await this.disk.openStore(clock) : this.disk.open();
    return Engine.open({ store, settings, access, clock, random: world.random.next, log });
  }
}
