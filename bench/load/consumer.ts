import type { Connection } from '../stomp/connection.ts';
import type { Frame } from '../stomp/frame.ts';
import type { Load } from './load.ts';

/** Settles each message as the load says, and passes on the bodies of those that it accepts. */
export class Consumer {
  private acked = 0;
  private transaction = '';

  constructor(
    readonly connection: Connection,
    private readonly load: Load,
    onBody: (body: string) => void,
  ) {
    connection.onMessage = (message) => {
      if (load.ack === 'auto' || this.settle(message)) onBody(message.body);
    };
  }

  close(): Promise<void> {
    this.commit();
    return this.connection.close();
  }

  private settle(message: Frame): boolean {
    const { connection, load } = this;
    const id = `id:${message.after('\nack:')}\n`;
    if (load.failures > 0 && Number(message.header('JMSXDeliveryCount')) <= load.failures) {
      connection.write(`NACK\n${id}delay:0\n`);
      return false;
    }
    if (load.transaction > 0 && !this.transaction) {
      this.transaction = `transaction:t${this.acked}\n`;
      connection.write(`BEGIN\n${this.transaction}`);
    }
    connection.write(`ACK\n${id}${this.transaction}`);
    if (++this.acked % load.transaction === 0) this.commit();
    return true;
  }

  private commit(): void {
    if (this.transaction) this.connection.write(`COMMIT\n${this.transaction}`);
    this.transaction = '';
  }
}
