import type { Duplex } from 'node:stream';
import type { Acceptor } from '../connections/connections.ts';
import { SocketLink } from './socket-link.ts';
import type { Sockets } from './sockets.ts';

type ClientSocket = Duplex & { remoteAddress?: string | undefined };

export function acceptTcp(
  connections: Acceptor,
  socket: ClientSocket,
  sockets?: Sockets,
  subscribesToReplies = false,
): void {
  new TcpLink(connections, socket, sockets, subscribesToReplies).open(connections);
}

class TcpLink extends SocketLink {
  readonly transport = 'tcp';
  readonly isBrowser = false;
  readonly query = '';
  readonly remoteAddress: string;

  constructor(
    connections: Acceptor,
    socket: ClientSocket,
    sockets: Sockets | undefined,
    readonly subscribesToReplies: boolean,
  ) {
    super(connections, socket, sockets, undefined);
    this.remoteAddress = socket.remoteAddress ?? '';
  }

  open(connections: Acceptor): void {
    this.socket
      .on('data', (bytes: Buffer) => this.read(bytes))
      .on('end', () => this.listener.inputEnded('lost'))
      .on('close', () => this.closed('lost'))
      .on('error', ignore);
    this.listener = connections.accept(this);
  }

  protected get isWritable(): boolean {
    return this.socket.writable;
  }

  protected decode(chunk: Buffer): void {
    this.receive(chunk);
  }

  protected writeBeat(): void {
    this.socket.write('\n');
  }

  protected hangUp(): void {
    this.socket.end();
  }
}

// A close follows each error.
function ignore(): void {}
