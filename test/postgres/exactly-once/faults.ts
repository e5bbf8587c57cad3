// Kills or freezes a service, the broker or the database at each step of a transaction, and then counts what exists.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../../src/client/index.ts';
import { Postgres } from '../../support/postgres.ts';
import { type BrokerProcess, HANG_MS, startProcess } from '../../support/process.ts';

const STEPS = ['begun', 'changed', 'xid inserted', 'prepared', 'database committed', 'broker committed', 'deleted'];
const VICTIMS = ['service', 'broker', 'database'] as const;
const FAULTS = STEPS.flatMap((step) =>
  VICTIMS.flatMap((victim) => ['kill', 'freeze'].map((how) => ({ step, victim, how }))),
);
const SERVICES = 2;
// How many orders each service takes at once.
const LANES = 8;
const MOST_FAULTS_AHEAD = 3;
const ENDLESS_RETRIES = { maximumRedeliveries: -1, initialRedeliveryDelay: 50, redeliveryDelay: 50 };

export interface Options {
  /** The least number of orders. There are more if a fault would otherwise find no transaction to stop. */
  jobs: number;
  /** Every fault comes once in each round, at the steps of that round's side: a job, or the order that makes one. */
  rounds: ('job' | 'order')[];
  freezeMs: number;
  log?: (line: string) => void;
}

async function until(what: string, isDone: () => unknown): Promise<void> {
  for (const end = Date.now() + HANG_MS; !(await isDone()); await sleep(20)) {
    if (Date.now() > end) throw new Error(`Waited in vain until ${what}.`);
  }
}

class Service {
  child!: ChildProcess;
  state = { isReady: false, isTrapped: false };

  constructor(
    private readonly settings: object,
    private readonly reported: Record<string, number>,
  ) {}

  async start(): Promise<void> {
    this.state = { isReady: false, isTrapped: false };
    this.child = fork(new URL('service.mjs', import.meta.url), [JSON.stringify(this.settings)], { execArgv: [] });
    this.child.on('message', ({ error, ...state }: { error?: string }) => {
      if (error) this.reported[error] = (this.reported[error] ?? 0) + 1;
      Object.assign(this.state, state);
    });
    await until('a service has started', () => this.check() && this.state.isReady);
  }

  tell(message: object): void {
    if (this.check()) this.child.send(message);
  }

  async kill(): Promise<void> {
    if (this.child?.kill('SIGKILL')) await once(this.child, 'exit');
  }

  private check(): true {
    if (this.child.exitCode === null) return true;
    throw new Error('A service ended by itself.');
  }
}

const lanesOf = (service: number) => Array.from({ length: LANES }, (_, lane) => 1 + service + SERVICES * lane);

class Run {
  /** How often the services' `onError` had each code. */
  readonly reported: Record<string, number> = {};
  readonly services: Service[];
  lastOrder = 0;

  constructor(
    private readonly postgres: Postgres,
    private readonly broker: BrokerProcess,
    private readonly options: Options,
  ) {
    // A frozen service loses its jobs to the other, and then goes on with them.
    const jobTimeout = Math.max(200, options.freezeMs / 2);
    const shared = { brokerUrl: broker.tcpUrl, databaseUrl: postgres.url(), stride: SERVICES * LANES, jobTimeout };
    this.services = Array.from(
      { length: SERVICES },
      (_, at) => new Service({ ...shared, lanes: lanesOf(at) }, this.reported),
    );
  }

  orderUpTo(lastOrder: number): void {
    this.lastOrder = Math.max(this.lastOrder, lastOrder);
    for (const service of this.services) service.tell({ lastOrder: this.lastOrder });
  }

  /** The service's other transactions, and the other service's, are at whatever steps they happen to be. */
  async inflict({ step, victim, how }: (typeof FAULTS)[number], side: string, lastOrder: number): Promise<void> {
    const { postgres, broker } = this;
    const [service] = this.services;
    service.state.isTrapped = false;
    service.tell({ trap: { side, step } });
    this.orderUpTo(lastOrder);
    await until(`a transaction is at "${step}"`, () => service.state.isTrapped || this.orderUpTo(this.lastOrder + 1));
    const { signal, kill, start } = {
      service: { signal: (name) => service.child.kill(name), kill: () => service.kill(), start: () => service.start() },
      broker: { signal: (name) => broker.signal(name), kill: () => broker.kill(), start: () => broker.start() },
      database: {
        signal: (name) => postgres.signalAll(name),
        kill: () => postgres.stop('crash'),
        start: () => postgres.start(),
      },
    }[victim];
    await (how === 'kill' ? kill() : signal('SIGSTOP'));
    if (victim !== 'service' || how !== 'kill') service.tell({ goOn: true });
    await (how === 'kill' ? start() : sleep(this.options.freezeMs).then(() => signal('SIGCONT')));
  }

  async count(table: string): Promise<number> {
    return (await this.postgres.query(`SELECT count(*)::int FROM ${table}`))[0].count;
  }

  /** However slow the machine is, it gives up only when the table has stopped growing. */
  async untilHas(table: string, rows: number): Promise<void> {
    for (let had = 0; had < rows; ) {
      const before = had;
      await until(`${table} has over ${before} of its ${rows} rows`, async () => {
        had = await this.count(table);
        return had > before;
      });
      if (had < rows) await sleep(200);
    }
  }

  async totals() {
    return (await (await fetch(`${this.broker.httpUrl}/api/overview`)).json()).totals;
  }

  /** Waits until only the invoices are left, and counts them against the orders. */
  async audit() {
    const { lastOrder } = this;
    await this.untilHas('orders', lastOrder);
    const isSettled = async () => {
      const { ready, inFlight, delayed, prepared } = await this.totals();
      const invoices = await fetch(`${this.broker.httpUrl}/api/destination?destination=/queue/invoices`);
      const waiting = ready + inFlight + delayed + prepared - ((await invoices.json()).ready ?? 0);
      return waiting === 0 && (await this.count('hoofbeat_commits')) === 0;
    };
    await until('nothing is prepared, no order waits and hoofbeat_commits is empty', isSettled);
    const rows = (await this.postgres.query('SELECT number FROM invoices')).map(({ number }) => number);
    const messages: number[] = [];
    const { ready } = await this.totals();
    const client = await connect(this.broker.tcpUrl);
    await client.work('/queue/invoices', ({ body }) => messages.push(Number(body)), { prefetch: 1000 });
    await until('all invoices are read', () => messages.length >= ready);
    await client.close();
    return { rows: tally(rows, lastOrder), messages: tally(messages, lastOrder) };
  }
}

function tally(numbers: number[], lastOrder: number) {
  const distinct = new Set(numbers).size;
  return { missing: lastOrder - distinct, repeated: numbers.length - distinct };
}

export async function runFaults(options: Options) {
  const postgres = await Postgres.create();
  const broker = await startProcess({ config: { destinations: [{ match: '/queue/>', redelivery: ENDLESS_RETRIES }] } });
  const run = new Run(postgres, broker, options);
  try {
    // A crash then loses the last commits, unless hoofbeat/pg makes its own durable.
    await postgres.administer('ALTER ROLE hoofbeat SET synchronous_commit = off');
    await postgres.query(
      'SET synchronous_commit = on; CREATE TABLE orders (number int PRIMARY KEY); CREATE TABLE invoices (number int)',
    );
    await Promise.all(run.services.map((service) => service.start()));
    const faults = options.rounds.flatMap((side) => FAULTS.map((fault) => ({ side, fault })));
    for (const [at, { side, fault }] of faults.entries()) {
      const share = options.jobs / faults.length;
      // The jobs may lag a few faults behind, and no more, so that the faults are spread over all of them.
      run.orderUpTo(Math.ceil(share * at));
      await run.untilHas('invoices', Math.floor(share * (at - MOST_FAULTS_AHEAD)));
      await run.inflict(fault, side, Math.ceil(share * (at + 1)));
      options.log?.(`${at + 1}/${faults.length}: ${fault.how} the ${fault.victim} at "${fault.step}" (${side})`);
    }
    run.orderUpTo(options.jobs);
    return { jobs: run.lastOrder, faults: faults.length, ...(await run.audit()), reported: run.reported };
  } finally {
    await Promise.all(run.services.map((service) => service.kill()));
    await broker.stop();
    await postgres.destroy();
  }
}
