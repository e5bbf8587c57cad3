import { setTimeout as sleep } from 'node:timers/promises';
import type { BrokerProcess } from '../../support/process.ts';
import type { Fields, Received } from '../../support/wire.ts';
import type { Random } from '../random.ts';
import { bodyOf } from '../stream.ts';
import { Ledger } from './ledger.ts';
import { Line } from './line.ts';

const MOST_UNCONFIRMED = 200;
const LONGEST_DELAY_MS = 500;
const DRAIN_PATIENCE_MS = 20_000;

export const LOAD_CONFIG = {
  destinations: [
    {
      match: '/queue/>',
      redelivery: { maximumRedeliveries: 2, initialRedeliveryDelay: 20, redeliveryDelay: 20 },
      dedupWindow: 30_000,
    },
  ],
};

/** Where messages come out, by the name that the part has in the ledger. */
const OUTLETS: Record<string, Fields> = {
  plain: { destination: '/queue/plain' },
  backlog: { destination: '/queue/backlog' },
  job: { destination: '/queue/done,/queue/ActiveMQ.DLQ' },
  virtual: { destination: '/queue/Consumer.A.VirtualTopic.events' },
  durable: { destination: '/topic/VirtualTopic.events', 'activemq.subscriptionName': 'durable' },
};

/**
 * A mixed load on a real broker, over TCP and WebSocket. A job is moved to another queue by a worker's transaction,
 * or fails or expires and becomes a dead letter. Whichever way it goes, it must come out once.
 */
export class Load {
  readonly ledger = new Ledger();
  private producers: Line[] = [];
  private lines: Line[] = [];

  constructor(
    private readonly broker: BrokerProcess,
    private readonly random: Random,
  ) {}

  /** Drops the connections that there are, and makes new ones. The backlog grows while it is not read. */
  async connect({ readsBacklog }: { readsBacklog: boolean }): Promise<void> {
    this.drop();
    const outlets = Object.keys(OUTLETS).filter((part) => readsBacklog || part !== 'backlog');
    await Promise.all([...outlets.map((part) => this.consume(part)), this.work(), this.work(), this.listen()]);
    this.producers = [this.line(), this.line(), this.line()];
  }

  drop(): void {
    for (const line of this.lines.splice(0)) line.drop();
  }

  /** Places up to `count` orders, and fewer if the broker is behind with its receipts. */
  produce(count: number): void {
    for (let n = 0; n < count; n++) {
      const line = this.random.pick(this.producers);
      if (line.unconfirmed < MOST_UNCONFIRMED) this.order(line);
    }
  }

  /** Takes all that the broker has left, and gives every fault that the ledger has found. */
  async drain(): Promise<string[]> {
    await this.connect({ readsBacklog: true });
    const { ledger } = this;
    for (let quietMs = 0; quietMs < (ledger.missing().length > 0 ? DRAIN_PATIENCE_MS : 2 * LONGEST_DELAY_MS); ) {
      const before = ledger.totals.deliveries;
      await sleep(100);
      quietMs = ledger.totals.deliveries === before ? quietMs + 100 : 0;
    }
    this.drop();
    return [...ledger.faults, ...ledger.missing()];
  }

  private order(line: Line): void {
    const { random, ledger } = this;
    const bytes = random.chance(0.005) ? random.between(20_000, 300_000) : random.between(10, 2000);
    const [parts, ...sends] = random.weighted<[string[], ...Fields[]]>([
      [4, [['plain'], { destination: '/queue/plain', priority: random.between(0, 9) }]],
      [1, [['plain'], { destination: '/queue/plain', AMQ_SCHEDULED_DELAY: random.between(1, LONGEST_DELAY_MS) }]],
      [1, [['plain'], { destination: '/queue/plain', JMSXGroupID: random.between(1, 500) }]],
      [2, [['plain', 'backlog'], { destination: '/queue/plain,/queue/backlog' }]],
      [3, [['job'], { destination: '/queue/jobs' }]],
      [0.5, [['job'], { destination: '/queue/unread', expiration: random.between(1, LONGEST_DELAY_MS) }]],
      [
        3,
        [
          ['job', 'backlog', 'virtual', 'durable'],
          { destination: '/queue/jobs' },
          { destination: '/queue/backlog' },
          { destination: '/topic/VirtualTopic.events' },
        ],
      ],
    ]);
    const order = ledger.place(parts, bytes);
    const body = bodyOf(order.number, bytes);
    const confirmed = () => ledger.confirm(order, sends.length > 1);
    if (sends.length > 1) {
      const tx = { transaction: order.number };
      line.post('BEGIN', tx);
      for (const fields of sends) line.post('SEND', { ...fields, ...tx, order: order.number }, body);
      line.confirm('COMMIT', tx, undefined, confirmed);
    } else {
      const fields = {
        ...sends[0],
        order: order.number,
        'idempotency-key': random.chance(0.1) ? order.number : undefined,
      };
      line.confirm('SEND', fields, body, confirmed);
      if (fields['idempotency-key']) line.post('SEND', fields, body);
    }
    if (random.chance(0.2)) line.post('SEND', { destination: `/topic/ticks.${order.number}`, persistent: false }, body);
  }

  private consume(part: string): Promise<void> {
    return this.subscribe({ ...OUTLETS[part], ack: 'client-individual' }, (line, message) =>
      line.confirm('ACK', { id: message.headers.ack }, undefined, this.ledger.arrive(part, message)),
    );
  }

  private work(): Promise<void> {
    const fields = { destination: '/queue/jobs', ack: 'client-individual', 'prefetch-count': 50 };
    return this.subscribe(fields, (line, { headers: { ack: id, order }, bytes }) => {
      if (Number(order) % 20 === 0) return line.post('NACK', { id });
      const tx = { transaction: id };
      line.post('BEGIN', tx);
      line.post('ACK', { id, ...tx });
      line.post('SEND', { destination: '/queue/done', order, ...tx }, bytes);
      line.post(this.random.chance(0.05) ? 'ABORT' : 'COMMIT', tx);
    });
  }

  private listen(): Promise<void> {
    return this.subscribe({ destination: '/topic/ticks.*' }, () => {});
  }

  private subscribe(fields: Fields, handle: (line: Line, message: Received) => void): Promise<void> {
    const line = this.line();
    line.onMessage = (message) => handle(line, message);
    return new Promise((resolve) => line.confirm('SUBSCRIBE', { id: 1, ...fields }, undefined, resolve));
  }

  private line(): Line {
    const url = this.random.pick([this.broker.tcpUrl, this.broker.wsUrl]);
    const line = new Line(url, 'load', ({ headers }) => this.ledger.faults.push(`ERROR: ${headers.message}`));
    this.lines.push(line);
    return line;
  }
}
