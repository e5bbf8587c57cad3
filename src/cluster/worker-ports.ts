// A client port that several processes share. The parent binds it and never accepts, and each worker listens on it.
import { lookup } from 'node:dns/promises';
import net, { type AddressInfo, type Server } from 'node:net';
import { getSystemErrorName } from 'node:util';
import type { BrokerView } from '../transports/broker-view.ts';
import type { Certificate } from '../transports/certificates.ts';
import {
  type Bound,
  bind,
  type Listener,
  listen,
  PortListener,
  type Protocol,
  portOf,
  urlOf,
} from '../transports/port-listener.ts';
import { processSocketBudget } from '../transports/socket-budget.ts';
import type { ParentCalls, WorkerChannel } from './worker-channel.ts';

interface Handle {
  getsockname(into: Partial<AddressInfo>): number;
  close(): void;
}

// Node has no public way to bind without accepting. This is what node:cluster uses. A failure is a negative errno.
const { _createServerHandle: createHandle } = net as unknown as {
  _createServerHandle(address: string, port: number, family: number): Handle | number;
};

/** The parent's side. */
export class LentPort implements Listener {
  private bound: (Bound & { handle: Handle })[] = [];

  constructor(
    private readonly protocol: Protocol,
    private readonly host: string,
    private port: number,
    private readonly certificate: Certificate | undefined,
  ) {}

  get url(): string | undefined {
    if (this.bound.length === 0) return undefined;
    const { plain, secure } = this.protocol.scheme;
    return urlOf(this.certificate ? secure : plain, this.host, this.port);
  }

  handleAt(index: number): object | undefined {
    return this.bound[index]?.handle;
  }

  async open(): Promise<void> {
    const bound = await bind(this.protocol.name, this.host, this.port, bindOnly);
    this.bound = bound;
    this.port = portOf(bound[0]);
  }

  async close(): Promise<void> {
    for (const socket of this.bound.splice(0)) socket.close();
  }
}

async function bindOnly(host: string, port: number): Promise<Bound & { handle: Handle }> {
  const { address, family } = await lookup(host);
  const handle = createHandle(address, port, family);
  if (typeof handle === 'number') throw systemError(handle);
  const name: Partial<AddressInfo> = {};
  // libuv keeps EADDRINUSE back from bind, and gives it to the next call.
  const errno = handle.getsockname(name);
  if (errno === 0) return { handle, address: () => name, close: () => handle.close() };
  handle.close();
  throw systemError(errno);
}

function systemError(errno: number): Error {
  const code = getSystemErrorName(errno);
  return Object.assign(new Error(`bind ${code}`), { code });
}

/** A worker's side. */
export class BorrowedPort extends PortListener {
  constructor(
    private readonly parent: WorkerChannel<ParentCalls>,
    worker: BrokerView,
    protocol: Protocol,
    certificate: Certificate | undefined,
  ) {
    super(worker, processSocketBudget(), protocol, worker.settings.host, 0, certificate);
  }

  protected override async listen(create: () => Server): Promise<Server[]> {
    const { name } = this.protocol;
    const servers: Server[] = [];
    try {
      for (;;) {
        const lent = await this.parent.call('borrowSocket', name, servers.length);
        if (!lent) break;
        servers.push(await listen(create(), lent.handle));
      }
      if (servers.length === 0) throw new Error(`the ${name} port is closed`);
      return servers;
    } catch (error) {
      for (const server of servers) server.close();
      throw error;
    }
  }
}
