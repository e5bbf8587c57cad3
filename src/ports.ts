import type { Server } from 'node:http';
import type { AdminBrokerView, BrokerUrls } from './admin/context.ts';
import { HttpProtocol } from './admin/http-protocol.ts';
import type { Certificates, ListenerName } from './transports/certificates.ts';
import { PortListener, type Protocol } from './transports/port-listener.ts';
import { processSocketBudget } from './transports/socket-budget.ts';
import { tcpProtocol } from './transports/tcp.ts';
import { ServerAttachment, webSocketProtocol } from './transports/websocket-server.ts';

/** The caller's own HTTP server, to take WebSockets from. */
export interface AttachTo {
  server: Server;
  path: string | undefined;
}

// How long a peer has to take its last frames or its response, once the broker has nothing more to say.
const LINGER_MS = 1000;

/** All the ways into one broker. */
export class Ports {
  /** How many clients the process's file descriptors allow to be logged in. Undefined where there is no limit. */
  readonly maxSockets: number | undefined;
  private readonly listeners: Partial<Record<ListenerName, PortListener>> = {};
  private readonly http: HttpProtocol;
  private readonly attachment: ServerAttachment | undefined;

  constructor(
    private readonly context: AdminBrokerView,
    certificates: Certificates,
    attachTo: AttachTo | undefined,
  ) {
    const { settings } = context;
    const sockets = processSocketBudget();
    this.maxSockets = Number.isFinite(sockets.maxLogins) ? sockets.maxLogins : undefined;
    this.http = new HttpProtocol(context, sockets);
    this.attachment = attachTo && new ServerAttachment(context, sockets, attachTo.server, attachTo.path);
    const protocols: Protocol[] = [webSocketProtocol(context, sockets), tcpProtocol(context, sockets), this.http];
    for (const protocol of protocols) {
      const { name } = protocol;
      const { port } = settings[name];
      const host = name === 'http' ? settings.http.host : settings.host;
      if (port !== false)
        this.listeners[name] = new PortListener(context, sockets, protocol, host, port, certificates[name]);
    }
  }

  get urls(): BrokerUrls {
    const { ws, tcp, http } = this.listeners;
    return { ws: (this.attachment ?? ws)?.url, tcp: tcp?.url, http: http?.url };
  }

  useCertificates(certificates: Certificates): void {
    for (const listener of Object.values(this.listeners)) listener.useCertificate(certificates[listener.protocol.name]);
  }

  async openHttp(): Promise<void> {
    await this.listeners.http?.open();
  }

  async openToClients(): Promise<void> {
    await this.listeners.ws?.open();
    await this.listeners.tcp?.open();
  }

  /** Stops accepting clients, then has `endConnections` see off those that are in. */
  async closeToClients(endConnections: () => Promise<void>): Promise<void> {
    const closed = Promise.all([this.listeners.ws?.close(), this.listeners.tcp?.close()]);
    await endConnections();
    await this.linger(closed);
  }

  async close(): Promise<void> {
    this.attachment?.detach();
    await this.linger(this.listeners.http?.close());
    this.http.dropConnections();
  }

  private linger(closed: Promise<unknown> | undefined): Promise<void> {
    return new Promise((resolve) => {
      const alarm = this.context.clock.after(LINGER_MS, resolve);
      void Promise.resolve(closed).then(() => {
        alarm.cancel();
        resolve();
      });
    });
  }
}
