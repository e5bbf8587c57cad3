import type { Connection } from '../stomp/connection.ts';
import { type Headers, headerLines } from '../stomp/frame.ts';
import type { Ledger } from './ledger.ts';
import type { Load } from './load.ts';

/** Sends to its destinations in turn. */
export class Producer {
  unconfirmed = 0;
  private turn = 0;
  private readonly heads: string[];
  private readonly varying: ((message: number) => Headers) | undefined;

  constructor(
    readonly connection: Connection,
    destinations: string[],
    private readonly load: Load,
    private readonly ledger: Ledger,
    extraHeaders: Headers | undefined,
    private readonly onRoom: () => void,
  ) {
    const { persistent, sendHeaders } = load;
    if (typeof sendHeaders === 'function') this.varying = sendHeaders;
    const fixed = headerLines({ persistent, ...(this.varying ? {} : sendHeaders), ...extraHeaders });
    this.heads = destinations.map((destination) => `SEND\ndestination:${destination}\n${fixed}`);
  }

  get hasRoom(): boolean {
    return this.load.window === 0 || this.unconfirmed < this.load.window;
  }

  /** Sends one message, or one transaction. */
  send(): void {
    const { connection, ledger, load } = this;
    const onReceipt = load.window > 0 ? this.confirm : undefined;
    if (onReceipt) this.unconfirmed++;
    if (load.transaction === 0) {
      connection.write(this.nextHead(), ledger.nextBody(), onReceipt);
      return;
    }
    const transaction = `transaction:t${ledger.sent}\n`;
    connection.write(`BEGIN\n${transaction}`);
    for (let sent = 0; sent < load.transaction; sent++)
      connection.write(this.nextHead() + transaction, ledger.nextBody());
    connection.write(`COMMIT\n${transaction}`, '', onReceipt);
  }

  private nextHead(): string {
    const head = this.heads[this.turn++ % this.heads.length] as string;
    return this.varying ? head + headerLines(this.varying(this.ledger.sent)) : head;
  }

  private readonly confirm = (): void => {
    this.unconfirmed--;
    this.onRoom();
  };
}
