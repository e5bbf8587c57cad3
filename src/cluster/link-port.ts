import { randomBytes } from 'node:crypto';
import type { Server, Socket } from 'node:net';
import { ADDRESS } from '../config/overrides.ts';
import type { Announcer } from '../journal/store.ts';
import type { Alarm } from '../runtime/clock.ts';
import { RefusalLog } from '../runtime/refusal-log.ts';
import type { BrokerView } from '../transports/broker-view.ts';
import { Handshakes } from '../transports/handshakes.ts';
import { bind, listen, portOf } from '../transports/port-listener.ts';
import type { SocketBudget } from '../transports/socket-budget.ts';
import { addressOf } from './hello.ts';
import { createKeyedServer } from './pre-shared-key.ts';

/** Peers that have yet to show the key. Each also has only `limits.connectTimeout` to do so. */
export const MAX_LINK_HANDSHAKES = 512;
const ANNOUNCE_EVERY_MS = 2000;
// Long enough for a broker that has just read a key to link with it, and too short for one in a dump to be of use.
const ANNOUNCED_KEY_LASTS_MS = 10_000;
const ANY_ADDRESS = ['0.0.0.0', '::'];

/** The port on which a leader takes links from other brokers, for one term. It is announced in the store. */
export class LinkPort {
  /** For brokers that have linked. It is never in the store. */
  readonly termKey = randomBytes(32).toString('base64');
  /** Each key that has been in the store, with the uptime at which it ends. */
  private readonly announcedKeys = new Map<string, number>();
  private readonly handshakes: Handshakes;
  private readonly refusals: RefusalLog;
  private servers: Server[] = [];
  private alarm: Alarm | undefined;
  private lastFailure: string | undefined;
  private hasAnnounced = false;
  private isClosed = false;

  constructor(
    private readonly broker: Pick<BrokerView, 'settings' | 'clock' | 'log'>,
    private readonly sockets: SocketBudget,
    private readonly announcer: Announcer,
    private readonly accept: (socket: Socket) => void,
  ) {
    this.handshakes = new Handshakes(broker, true, sockets, MAX_LINK_HANDSHAKES);
    this.refusals = new RefusalLog(broker);
  }

  private get host(): string {
    return this.broker.settings.cluster?.host ?? this.announcer.localAddress;
  }

  /** Rejects with an OperatorError if the port cannot be had. */
  async open(): Promise<void> {
    if (this.servers.length > 0) return;
    this.servers = await bind('cluster', this.host, this.broker.settings.cluster?.port ?? 0, (host, port) =>
      listen(this.createServer(), { host, port }),
    );
    if (this.isClosed) this.close();
  }

  /** Opens the port if need be, and announces it now and from time to time. A leader that cannot still serves. */
  async keepAnnounced(): Promise<void> {
    const { log, clock } = this.broker;
    try {
      await this.open();
      const { host, port } = this.advertised();
      const keys = await this.announcer.announce(host, port);
      this.forgetEndedKeys();
      for (const key of keys) this.announcedKeys.set(key, clock.uptime() + ANNOUNCED_KEY_LASTS_MS);
      if (!this.hasAnnounced) log.info({ address: addressOf({ host, port }) }, 'taking links from other brokers');
      this.hasAnnounced = true;
      this.lastFailure = undefined;
    } catch (error) {
      const reason = (error as Error).message;
      if (!this.isClosed && reason !== this.lastFailure) log.warn({ reason }, 'other brokers cannot find this one');
      this.lastFailure = reason;
    }
    if (!this.isClosed) this.alarm = clock.after(ANNOUNCE_EVERY_MS, () => this.keepAnnounced());
  }

  close(): void {
    this.isClosed = true;
    this.alarm?.cancel();
    for (const server of this.servers.splice(0)) server.close();
    this.handshakes.dropAll();
  }

  private validKeys(): string[] {
    this.forgetEndedKeys();
    return [this.termKey, ...this.announcedKeys.keys()];
  }

  private forgetEndedKeys(): void {
    const uptime = this.broker.clock.uptime();
    for (const [key, endsAt] of this.announcedKeys) if (endsAt <= uptime) this.announcedKeys.delete(key);
  }

  private advertised(): { host: string; port: number } {
    const given = ADDRESS.read(this.broker.settings.cluster?.advertise ?? '');
    const bound = ANY_ADDRESS.includes(this.host) ? this.announcer.localAddress : this.host;
    return { host: given?.host ?? bound, port: given?.port ?? portOf(this.servers[0] as Server) };
  }

  private createServer(): Server {
    const { sockets, handshakes, refusals } = this;
    return createKeyedServer(() => this.validKeys())
      .on('connection', (socket: Socket) => {
        handshakes.begin(socket);
        sockets.count(socket);
        sockets.makeEvictable(socket);
      })
      .on('secureConnection', (socket) => {
        handshakes.finish(socket);
        this.accept(socket);
      })
      .on('tlsClientError', ({ reason }: Error & { reason?: string }, { remoteAddress }) => {
        if (reason) refusals.note(`A peer on the cluster port does not have the key: ${reason}.`, remoteAddress);
      })
      .on('error', ({ message }) => refusals.note(`The cluster port could not accept: ${message}.`, undefined));
  }
}
