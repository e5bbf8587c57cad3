import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '../../bench/stomp/connection.ts';

const ORDERS = '/queue/orders';
const OUTLETS = ['/queue/invoices', '/queue/parcels'];
const MOST_UNCONFIRMED = 100;
const MOST_UNWORKED = 2000;
const REDIAL_MS = 25;
const ACKNOWLEDGED = { ack: 'client-individual', 'prefetch-count': 200 };

interface RelayOptions {
  /** Headers for CONNECT. */
  login?: Record<string, string>;
  /** How often each producer tops up its unconfirmed orders, and by how many at most. */
  pace?: { everyMs: number; orders: number };
}

/**
 * Take-and-send load. Numbered orders are sent, and workers turn each into an invoice and a parcel in one transaction,
 * a *take*, which has a number too. Every broker has its own clients, who never hang up on it and never send anything
 * again, so all that a deposed leader says is heard and held against it.
 */
export class Relay {
  readonly confirmedOrders = new Set<string>();
  /** The confirmed take of each order. */
  readonly confirmedTakes = new Map<string, string>();
  isOrdering = true;
  /** When anything last came from a broker. */
  heardAt = performance.now();
  private readonly faults: string[] = [];
  /** For each outlet, what has come out of it for each order. */
  private readonly results = OUTLETS.map(() => new Map<string, { take: string; id: string }>());
  private readonly connections = new Set<Connection>();
  private isRunning = true;
  private orders = 0;
  private takes = 0;

  constructor(
    urls: string[],
    private readonly options: RelayOptions = {},
  ) {
    for (const url of urls) {
      for (const role of [this.order, this.work, this.work, this.collect]) void this.stayOn(url, role);
    }
  }

  stop(): void {
    this.isRunning = false;
    for (const connection of this.connections) connection.drop();
  }

  /** All that was done twice, and all that should have come out by now and has not. */
  audit(): string[] {
    const worked = this.results.flatMap((results) => [...results.keys()]);
    const orders = new Set([...this.confirmedOrders, ...this.confirmedTakes.keys(), ...worked]);
    const unsound = [...orders].flatMap((order) => {
      const [invoice, parcel] = this.results.map((results) => results.get(order)?.take);
      const confirmed = this.confirmedTakes.get(order);
      if (invoice !== parcel) return `Order ${order} has an invoice from take ${invoice} and a parcel from ${parcel}.`;
      if (confirmed && invoice !== confirmed) return `Take ${confirmed} of order ${order} was confirmed and is lost.`;
      return invoice ? [] : `Order ${order} was confirmed and is lost.`;
    });
    return [...this.faults, ...unsound];
  }

  private async stayOn(url: string, role: (connection: Connection) => Promise<unknown>): Promise<void> {
    for (; this.isRunning; await sleep(REDIAL_MS)) {
      const connection = await Connection.open({ url }, this.options.login).catch(() => undefined);
      if (!connection) continue;
      this.connections.add(connection);
      // Connections are meant to break here. The audit is the judge of what that did.
      await Promise.allSettled([role(connection), connection.ended]);
      this.connections.delete(connection);
    }
  }

  private readonly order = async (connection: Connection): Promise<void> => {
    const { everyMs, orders } = this.options.pace ?? { everyMs: 5, orders: MOST_UNCONFIRMED };
    let unconfirmed = 0;
    const pacer = setInterval(() => {
      const unworked = this.confirmedOrders.size - this.results[0].size;
      const most = Math.min(MOST_UNCONFIRMED, unconfirmed + orders);
      for (; this.isOrdering && unworked < MOST_UNWORKED && unconfirmed < most; unconfirmed++) {
        const order = String(++this.orders);
        connection.write(`SEND\ndestination:${ORDERS}\n`, order, () => {
          unconfirmed--;
          this.confirmedOrders.add(order);
        });
      }
    }, everyMs);
    await connection.ended;
    clearInterval(pacer);
  };

  private readonly work = (connection: Connection): Promise<unknown> => {
    connection.onMessage = (job) => {
      const order = job.body;
      const take = String(++this.takes);
      this.heardAt = performance.now();
      connection.send('BEGIN', { transaction: take });
      connection.send('ACK', { id: job.header('ack'), transaction: take });
      for (const destination of OUTLETS) connection.send('SEND', { destination, take, transaction: take }, order);
      connection.write(`COMMIT\ntransaction:${take}\n`, '', () => {
        if (this.confirmedTakes.has(order)) this.faults.push(`Two takes of order ${order} were confirmed.`);
        this.confirmedTakes.set(order, take);
      });
    };
    return connection.subscribe(ORDERS, ACKNOWLEDGED);
  };

  private readonly collect = (connection: Connection): Promise<unknown> => {
    connection.onMessage = (message) => {
      const [outlet, take, id] = ['destination', 'take', 'message-id'].map((name) => message.header(name) as string);
      const order = message.body;
      const results = this.results[OUTLETS.indexOf(outlet)];
      const earlier = results.get(order);
      this.heardAt = performance.now();
      // A message may come again, as itself, if its ACK was lost.
      if (earlier && (earlier.id !== id || earlier.take !== take)) this.faults.push(`Order ${order} was worked twice.`);
      results.set(order, { take, id });
      connection.send('ACK', { id: message.header('ack') });
    };
    return connection.subscribe(OUTLETS.join(), ACKNOWLEDGED);
  };
}
