import type { Server } from 'node:http';
import type { BrokerUrls } from './admin/context.ts';
import { HttpProtocol, type RequestHandler } from './admin/http-protocol.ts';
import { waitAtMost } from './runtime/concurrency.ts';
import type { BrokerView } from './transports/broker-view.ts';
import { type Certificate, type Certificates, LISTENER_NAMES, type ListenerName } from './transports/certificates.ts';
import { type Listener, PortListener, type Protocol } from './transports/port-listener.ts';
import { processSocketBudget } from './transports/socket-budget.ts';
import { tcpProtocol } from './transports/tcp.ts';
import { ServerAttachment, webSocketProtocol } from './transports/websocket-server.ts';

/** The caller's own HTTP server, to take WebSockets from. */
export interface AttachTo {
  server: Server;
  path: string | undefined;
}

export interface PortsOptions {
  certificates: Certificates;
  /** Answers for the API, the metrics and the pages. */
  routes: RequestHandler;
  attachTo?: AttachTo | undefined;
  /** A worker leaves the HTTP port to its parent. */
  isWorker?: boolean;
  /** Makes the two client ports, where a parent binds them and its workers accept. */
  createClientPort?:
    | ((protocol: Protocol, host: string, port: number, certificate: Certificate | undefined) => Listener)
    | undefined;
}

// How long a peer has to take its last frames or its response, once the broker has nothing more to say.
const LINGER_MS = 1000;

/** All the ways into one process for clients and operators. */
export class Ports {
  private readonly listeners: Partial<Record<ListenerName, Listener>> = {};
  private readonly attachment: ServerAttachment | undefined;
  private readonly isShared: boolean;
  private clientsGone: Promise<unknown> | undefined;

  constructor(
    private readonly broker: BrokerView,
    { certificates, routes, attachTo, isWorker, createClientPort }: PortsOptions,
  ) {
    const { settings } = broker;
    const sockets = processSocketBudget();
    const http = new HttpProtocol(broker, sockets, routes);
    this.isShared = settings.http.port === 'shared';
    this.attachment = attachTo && new ServerAttachment(broker, sockets, attachTo.server, attachTo.path);
    const webSocket = webSocketProtocol(broker, sockets, this.isShared ? http.answer : undefined);
    for (const protocol of [webSocket, tcpProtocol(broker, sockets), http]) {
      const { name } = protocol;
      const { port } = settings[name];
      if (typeof port !== 'number' || (isWorker && name === 'http')) continue;
      const host = name === 'http' ? settings.http.host : settings.host;
      this.listeners[name] =
        name !== 'http' && createClientPort
          ? createClientPort(protocol, host, port, certificates[name])
          : new PortListener(broker, sockets, protocol, host, port, certificates[name]);
    }
  }

  get urls(): BrokerUrls {
    const { ws, tcp, http } = this.listeners;
    return {
      ws: (this.attachment ?? ws)?.url,
      tcp: tcp?.url,
      http: this.isShared ? ws?.url?.replace('ws', 'http') : http?.url,
    };
  }

  /** It is open from start to stop, so that health checks are answered. */
  private get operatorsPort(): Listener | undefined {
    return this.isShared ? this.listeners.ws : this.listeners.http;
  }

  /** These are open only while the broker serves. */
  private get clientPorts(): Listener[] {
    const { ws, tcp } = this.listeners;
    return [this.isShared ? undefined : ws, tcp].filter((listener) => listener !== undefined);
  }

  useCertificates(certificates: Certificates): void {
    for (const name of LISTENER_NAMES) this.listeners[name]?.useCertificate?.(certificates[name]);
  }

  async openHttp(): Promise<void> {
    await this.operatorsPort?.open();
  }

  async openToClients(): Promise<void> {
    for (const listener of this.clientPorts) await listener.open();
  }

  /** Stops accepting clients. Those that are in stay. */
  closeToClients(): void {
    this.clientsGone = Promise.all([this.clientsGone, ...this.clientPorts.map((listener) => listener.close())]).then(
      () => {},
    );
  }

  async close(): Promise<void> {
    this.attachment?.detach();
    await waitAtMost(this.broker.clock, LINGER_MS, Promise.all([this.clientsGone, this.operatorsPort?.close()]));
    this.operatorsPort?.dropRequests?.();
  }
}
