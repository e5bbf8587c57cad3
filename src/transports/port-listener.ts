import { once } from 'node:events';
import { Server as HttpServer } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import { type AddressInfo, isIPv6, type Server, type Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { OperatorError } from '../runtime/errors.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerView } from './broker-view.ts';
import type { Certificate, ListenerName } from './certificates.ts';
import { Handshakes } from './handshakes.ts';
import { SOCKET_EVICTED, type SocketBudget } from './socket-budget.ts';

// The kernel cuts this down to its own limit. Node's default, 511, drops connections when thousands reconnect at once.
const BACKLOG = 65_535;
const NO_IPV6 = ['EADDRNOTAVAIL', 'EAFNOSUPPORT', 'EPROTONOSUPPORT'];
const MAX_FREE_PORT_TRIES = 10;

/** A socket that has been given its address. */
export interface Bound {
  address(): unknown;
  close(): unknown;
}

type PortName = ListenerName | 'cluster';
type Listen<Result> = (host: string, port: number) => Promise<Result>;

/** What the broker does with each of its ports. */
export interface Listener {
  /** Undefined while the port is closed. */
  readonly url: string | undefined;
  open(): Promise<void>;
  close(): Promise<void>;
  /** A port on which this process does not accept has neither of these. */
  useCertificate?(certificate: Certificate | undefined): void;
  dropRequests?(): void;
}

/** What a port serves: STOMP over TCP, STOMP over WebSocket, or the HTTP API. */
export interface Protocol {
  readonly name: ListenerName;
  readonly scheme: { plain: string; secure: string };
  /** Makes a server that tells `handshakes` of each socket's start and finish. */
  createServer(certificate: Certificate | undefined, handshakes: Handshakes): Server;
}

/** One of the broker's ports. It can close and open again, and keeps the number that it got if the port was given as 0. */
export class PortListener implements Listener {
  private servers: Server[] = [];
  private closedServers: Server[] = [];
  private handshakes: Handshakes | undefined;
  private readonly refusals: RefusalLog;

  constructor(
    private readonly broker: BrokerView,
    private readonly sockets: SocketBudget,
    readonly protocol: Protocol,
    private readonly host: string,
    private port: number,
    private certificate: Certificate | undefined,
  ) {
    this.refusals = new RefusalLog(broker);
  }

  get url(): string | undefined {
    if (this.servers.length === 0) return undefined;
    const { plain, secure } = this.protocol.scheme;
    return urlOf(this.certificate ? secure : plain, this.host, this.port);
  }

  async open(): Promise<void> {
    const handshakes = new Handshakes(this.broker, this.certificate !== undefined, this.sockets);
    this.handshakes = handshakes;
    const { name } = this.protocol;
    const servers = await this.listen(() =>
      this.protocol.createServer(this.certificate, handshakes).on('connection', (socket) => this.accepted(socket)),
    );
    this.servers = servers;
    this.port = portOf(servers[0] as Server);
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

  /** Stops accepting at once, and resolves once every connection that it accepted has closed. */
  async close(): Promise<void> {
    this.closedServers = this.servers.splice(0);
    const closing = this.closedServers.map((server) => new Promise((resolve) => server.close(resolve)));
    this.handshakes?.dropAll();
    await Promise.all(closing);
  }

  /** After `close`, ends the HTTP requests that would otherwise hold up a shutdown, such as streams. */
  dropRequests(): void {
    for (const server of this.closedServers) {
      if (server instanceof HttpServer || server instanceof HttpsServer) server.closeAllConnections();
    }
  }

  protected listen(create: () => Server): Promise<Server[]> {
    return bind(this.protocol.name, this.host, this.port, (host, port) => listen(create(), { host, port }));
  }

  private accepted(socket: Socket): void {
    this.sockets.count(socket);
    if (!this.sockets.makeEvictable(socket)) this.refusals.note(SOCKET_EVICTED, undefined);
  }
}

/** An address that a client on this machine can use. */
export function urlOf(scheme: string, host: string, port: number): string {
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `${scheme}://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}

/** Listens on `host`, and for the default host on IPv6's loopback too, since `localhost` may mean either. */
export async function bind<Result extends Bound>(
  name: PortName,
  host: string,
  port: number,
  listenOn: Listen<Result>,
): Promise<[Result, ...Result[]]> {
  for (let tries = 1; ; tries++) {
    try {
      const local = host === '127.0.0.1' || host === 'localhost';
      return local ? await bindLoopbacks(port, listenOn) : [await listenOn(host, port)];
    } catch (error) {
      const failure = error as NodeJS.ErrnoException;
      // A port that was free on IPv4 may be taken on IPv6.
      if (port === 0 && failure.code === 'EADDRINUSE' && tries < MAX_FREE_PORT_TRIES) continue;
      throw new OperatorError(`Cannot listen on port ${port} of ${host}: ${explain(name, failure)}.`);
    }
  }
}

export function portOf(server: Bound): number {
  return (server.address() as AddressInfo).port;
}

async function bindLoopbacks<Result extends Bound>(
  port: number,
  listenOn: Listen<Result>,
): Promise<[Result, ...Result[]]> {
  const ipv4 = await listenOn('127.0.0.1', port);
  try {
    return [ipv4, await listenOn('::1', portOf(ipv4))];
  } catch (error) {
    if (NO_IPV6.includes((error as NodeJS.ErrnoException).code ?? '')) return [ipv4];
    ipv4.close();
    throw error;
  }
}

/** `on` is an address, or a handle that is bound already. */
export async function listen(server: Server, on: object): Promise<Server> {
  await once(server.listen(on, BACKLOG), 'listening');
  return server;
}

function explain(name: PortName, { code, message }: NodeJS.ErrnoException): string {
  const move = `choose another with ${name === 'cluster' ? '' : `--${name}-port or `}${name}.port`;
  if (code === 'EADDRINUSE') return `it is already in use, perhaps by another broker. Stop that, or ${move}`;
  if (code === 'EACCES') return `this user may not use that port. Grant it, or ${move}`;
  return `${message}. Check that ${name === 'ws' || name === 'tcp' ? 'host' : `${name}.host`} is an address of this machine`;
}
