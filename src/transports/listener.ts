import { isIPv6, type Server, type Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { RefusalLog } from '../runtime/refusal-log.ts';
import { bind, portOf } from './bind.ts';
import type { BrokerView } from './broker-view.ts';
import type { Certificate, ListenerName } from './certificates.ts';
import { Handshakes } from './handshakes.ts';
import { MADE_WAY, type Sockets } from './sockets.ts';

/** What is spoken on a port. */
export interface Protocol {
  readonly name: ListenerName;
  readonly scheme: { plain: string; secure: string };
  /** Makes a server that tells `handshakes` of each socket's start and finish. */
  createServer(certificate: Certificate | undefined, handshakes: Handshakes): Server;
}

/** One of the broker's ports. It can close and open again, on the same number even if that was first left to chance. */
export class Listener {
  private servers: Server[] = [];
  private handshakes: Handshakes | undefined;
  private readonly refusals: RefusalLog;

  constructor(
    private readonly broker: BrokerView,
    private readonly sockets: Sockets,
    readonly protocol: Protocol,
    private readonly host: string,
    private port: number,
    private certificate: Certificate | undefined,
  ) {
    this.refusals = new RefusalLog(broker);
  }

  /** Undefined while the port is closed. */
  get url(): string | undefined {
    if (this.servers.length === 0) return undefined;
    const { plain, secure } = this.protocol.scheme;
    return urlOf(this.certificate ? secure : plain, this.host, this.port);
  }

  async open(): Promise<void> {
    const handshakes = new Handshakes(this.broker, this.certificate !== undefined, this.sockets);
    this.handshakes = handshakes;
    const { name } = this.protocol;
    const servers = await bind(name, this.host, this.port, () =>
      this.protocol.createServer(this.certificate, handshakes).on('connection', (socket) => this.accepted(socket)),
    );
    this.servers = servers;
    this.port = portOf(servers[0]);
    for (const server of servers) {
      server.on('error', (error) =>
        this.refusals.note(`The ${name} port could not accept: ${error.message}.`, undefined),
      );
      server.on('tlsClientError', ({ reason }, socket) => {
        if (reason)
          this.refusals.note(
            `TLS failed on the ${name} port: ${reason}. Check that the client uses TLS, and trusts the certificate.`,
            socket.remoteAddress,
          );
      });
    }
    this.useCertificate(this.certificate);
  }

  /** Applies to new connections. Those that are open carry on. */
  useCertificate(certificate: Certificate | undefined): void {
    if (!certificate) return;
    this.certificate = certificate;
    for (const server of this.servers) if (server instanceof TlsServer) server.setSecureContext(certificate);
  }

  /** Stops accepting at once, and resolves when those whom the sockets were handed to have closed them all. */
  async close(): Promise<void> {
    const closing = this.servers.splice(0).map((server) => new Promise((resolve) => server.close(resolve)));
    this.handshakes?.dropAll();
    await Promise.all(closing);
  }

  private accepted(socket: Socket): void {
    this.sockets.count(socket);
    if (!this.sockets.enter(socket)) this.refusals.note(MADE_WAY, undefined);
  }
}

/** An address that a client on this machine can use. */
export function urlOf(scheme: string, host: string, port: number): string {
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `${scheme}://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}
