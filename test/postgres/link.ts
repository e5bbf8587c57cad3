import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** One connection through the link. */
export class Wire {
  private isSilent = false;

  constructor(
    readonly broker: Socket,
    readonly database: Socket,
  ) {}

  /** Nothing more gets through, not even that one end has closed. */
  silence(): void {
    this.isSilent = true;
  }

  reset(): void {
    this.broker.destroy();
    this.database.destroy();
  }

  carry(from: Socket, to: Socket, filter: (chunk: Buffer) => Buffer | undefined): void {
    from.on('error', () => {});
    from.on('close', () => this.isSilent || to.end());
    from.on('data', (chunk: Buffer) => {
      const passed = this.isSilent ? undefined : filter(chunk);
      if (passed) to.write(passed);
    });
  }
}

/** A proxy on loopback between a broker and its database, which can be made to fail. */
export class Link {
  port = 0;
  private state: 'up' | 'refusing' | 'silent' = 'up';
  private readonly wires = new Set<Wire>();
  private trap: { marker: string; spring: (wire: Wire, chunk: Buffer) => void } | undefined;
  private readonly server = createServer({ noDelay: true }, (socket) => this.accept(socket));

  private constructor(private readonly databasePort: number) {}

  static async to(databasePort: number): Promise<Link> {
    const link = new Link(databasePort);
    await once(link.server.listen(0, '127.0.0.1'), 'listening');
    link.port = (link.server.address() as AddressInfo).port;
    return link;
  }

  /** Both ends learn at once that the link is gone. */
  cut(): void {
    this.state = 'refusing';
    for (const wire of this.wires) wire.reset();
    this.wires.clear();
  }

  /** Neither end learns anything. */
  blackHole(): void {
    this.state = 'silent';
    for (const wire of this.wires) wire.silence();
  }

  /** New connections work again. */
  mend(): void {
    this.state = 'up';
  }

  /** Holds back the next chunk from the broker that contains `marker`, and hands it over with its wire. */
  intercept(marker: string): Promise<{ wire: Wire; chunk: Buffer }> {
    return new Promise((resolve) => {
      this.trap = { marker, spring: (wire, chunk) => resolve({ wire, chunk }) };
    });
  }

  close(): void {
    this.cut();
    this.server.close();
  }

  private accept(broker: Socket): void {
    if (this.state === 'refusing') return void broker.destroy();
    const wire = new Wire(broker, connect({ host: '127.0.0.1', port: this.databasePort, noDelay: true }));
    this.wires.add(wire);
    if (this.state === 'silent') wire.silence();
    wire.carry(wire.database, wire.broker, (chunk) => chunk);
    wire.carry(wire.broker, wire.database, (chunk) => {
      if (!this.trap || !chunk.includes(this.trap.marker)) return chunk;
      this.trap.spring(wire, chunk);
      this.trap = undefined;
      return undefined;
    });
  }
}
