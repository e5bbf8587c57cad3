import { EventEmitter, once } from 'node:events';
import { Connection, Refusal } from '../../bench/stomp/connection.ts';
import { BYSTANDER } from './config.ts';

const TOPIC = '/topic/bystander';
const LIVE = '/queue/bystander.live';
const KEPT = '/queue/bystander.kept';

/** A configured user that asks little of the broker. Only a full disk is a reason to refuse it. */
export class Bystander {
  rounds = 0;
  /** The bodies that were confirmed to the queue that is read only after the restart. */
  readonly kept: string[] = [];
  private readonly arrivals = new EventEmitter().setMaxListeners(0);
  private consumer!: Connection;
  private producer: Connection | undefined;

  constructor(
    private readonly url: string,
    private readonly onFault: (fault: Error) => void,
  ) {}

  async connect(): Promise<void> {
    this.consumer = await this.open();
    this.consumer.onMessage = ({ body }) => this.arrivals.emit(body);
    await this.consumer.subscribe(`${TOPIC},${LIVE}`);
  }

  /** Sends to a topic and to two queues, and waits for what should come back. */
  async round(): Promise<void> {
    const round = ++this.rounds;
    const [passing, stored] = [`passing ${round}`, `stored ${round}`];
    const arrivals = [once(this.arrivals, passing), once(this.arrivals, stored)];
    this.consumer.send('SEND', { destination: TOPIC, persistent: false }, passing);
    await arrivals[0];
    if (!(await this.store(stored))) return;
    this.kept.push(stored);
    await arrivals[1];
  }

  /** Reads the queue that was left alone, which must hold just what was confirmed, in order. */
  async checkKept(): Promise<void> {
    this.consumer = await this.open();
    const found: string[] = [];
    const browsed = once(this.arrivals, 'browsed');
    this.consumer.onMessage = (message) => {
      if (message.header('browser') === 'end') this.arrivals.emit('browsed');
      else found.push(message.body);
    };
    await this.consumer.subscribe(KEPT, { browser: true });
    await browsed;
    if (found.join() !== this.kept.join()) {
      throw new Error(
        `The bystander had ${this.kept.length} messages confirmed, and found ${found.length} or another order.`,
      );
    }

    const last = once(this.arrivals, this.kept.at(-1) as string);
    this.consumer.onMessage = (message) => {
      this.consumer.send('ACK', { id: message.header('ack') });
      this.arrivals.emit(message.body);
    };
    await this.consumer.subscribe(KEPT, { ack: 'client-individual' });
    await last;
    await this.consumer.close();
  }

  drop(): void {
    this.consumer?.drop();
    this.producer?.drop();
    this.producer = undefined;
  }

  /** Resolves with false if the disk is full. That refusal ends a connection, so the consumer's is not used. */
  private async store(body: string): Promise<boolean> {
    try {
      this.producer ??= await Connection.open({ url: this.url }, BYSTANDER);
      await this.producer.request('SEND', { destination: `${LIVE},${KEPT}` }, body);
      return true;
    } catch (error) {
      this.producer = undefined;
      // The first round comes before any load.
      if (error instanceof Refusal && error.code === 'disk-full' && this.rounds > 1) return false;
      throw new Error(`The bystander's send failed. ${(error as Error).message}`);
    }
  }

  private async open(): Promise<Connection> {
    const connection = await Connection.open({ url: this.url }, BYSTANDER);
    void connection.ended.then(
      (reason) => reason && this.onFault(new Error(`The bystander was closed. ${reason.message}`)),
    );
    return connection;
  }
}
