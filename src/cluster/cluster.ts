import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { RequestHandler } from '../admin/http-protocol.ts';
import type { EdgeProcess, Forwarder } from '../admin/processes.ts';
import type { Announcer, Term } from '../journal/store.ts';
import { OperatorError } from '../runtime/errors.ts';
import type { Engine } from '../sessions/engine.ts';
import type { Certificates } from '../transports/certificates.ts';
import { bind, listen } from '../transports/port-listener.ts';
import { processSocketBudget } from '../transports/socket-budget.ts';
import type { Edge } from './edge.ts';
import { Follower, type FollowerOptions } from './follower.ts';
import type { Peer } from './hello.ts';
import { HttpForwarder } from './http-forwarder.ts';
import { LinkPort } from './link-port.ts';
import { LinkServer } from './link-server.ts';
import { LinkedProcesses } from './linked-processes.ts';
import { Workers } from './workers.ts';

export interface ClusterOptions {
  broker: FollowerOptions['broker'] & { readonly certificates: Certificates };
  routes: RequestHandler;
  /** Serves until the edge fails or the broker stops, and closes the edge. */
  serveAsEdge(edge: Edge): Promise<void>;
  cannotFollow(error: Error): void;
}

/** All that joins a broker to other processes: its workers, its edges while it leads, and its leader while it does not. */
export class Cluster {
  readonly workers: Workers | undefined;
  /** There while this broker is an edge. */
  leader: Forwarder | undefined;
  private readonly follower: Follower;
  private readonly workersServer: Server | undefined;
  /** Where this broker's workers are to link. */
  private peer: Peer | undefined;
  private linked: LinkedProcesses | undefined;
  private remote: { port: LinkPort; links: LinkServer } | undefined;

  /** Starts no process and opens no port. */
  static async create(options: ClusterOptions): Promise<Cluster> {
    const { workers, cluster, store } = options.broker.settings;
    // Otherwise a wrong host would come to light only when this broker had to take over.
    if (store && cluster?.host) {
      const servers = await bind('cluster', cluster.host, 0, (host, port) => listen(createServer(), { host, port }));
      for (const server of servers) server.close();
    }
    return new Cluster(options, workers > 0 ? await privateSocketPath() : undefined);
  }

  private constructor(
    private readonly options: ClusterOptions,
    path: string | undefined,
  ) {
    const { broker, cannotFollow } = options;
    const serve = (edge: Edge, peer: Peer): Promise<void> => this.serveAsEdge(edge, peer);
    this.follower = new Follower({ broker, isWorker: false, serve, failed: cannotFollow });
    if (path === undefined) return;
    const links = this.createLinkServer();
    this.workers = new Workers(broker, { path });
    this.workersServer = createServer((socket) => {
      processSocketBudget().count(socket);
      processSocketBudget().makeEvictable(socket);
      void links.accept(socket);
    });
  }

  get edges(): EdgeProcess[] {
    return [...(this.linked?.all ?? [])];
  }

  async startWorkers(): Promise<void> {
    const { workers, workersServer } = this;
    if (!workers || !workersServer) return;
    await listen(workersServer, workers.socket).catch(noSocket);
    workersServer.on('error', ({ message }) =>
      this.options.broker.log.warn({ reason: message }, 'a worker could not link'),
    );
    await workers.start();
  }

  /** Call this once the client ports are open. */
  async linkWorkers(): Promise<void> {
    if (this.peer) await this.workers?.follow(this.peer);
  }

  follow(term: Term): void {
    this.follower.follow(term);
  }

  /** An edge that is to drain keeps its link until then. */
  stopFollowing(isDraining: boolean): Promise<void> {
    return isDraining ? this.follower.finish() : this.follower.stop();
  }

  /** Takes edges until `stopLeading`. Only at a start is a link port that cannot be had a reason not to lead. */
  async lead(engine: Engine, announcer: Announcer | undefined, isStarting: boolean): Promise<void> {
    const { broker } = this.options;
    this.linked = new LinkedProcesses(broker, engine);
    this.peer = this.workers?.socket;
    if (!announcer) return;
    const port = new LinkPort(broker, processSocketBudget(), announcer, (socket) => void links.accept(socket));
    const links: LinkServer = this.createLinkServer(port.termKey);
    this.remote = { port, links };
    if (isStarting) await port.open();
    await port.keepAnnounced();
  }

  /** Takes no more edges. Those that are linked end with the engine. */
  stopLeading(): void {
    this.linked?.stop();
    this.remote?.port.close();
    this.remote?.links.close();
    this.linked = undefined;
    this.remote = undefined;
  }

  async reload(): Promise<void> {
    this.linked?.checkAuth();
    this.follower.checkAuth();
    await this.workers?.reload();
  }

  async close(): Promise<void> {
    if (!this.workers) return;
    await this.workers.stop(0);
    this.workersServer?.close();
    await rm(dirname(this.workers.socket.path), { recursive: true, force: true });
  }

  private async serveAsEdge(edge: Edge, peer: Peer): Promise<void> {
    const forwarder = new HttpForwarder(peer);
    this.leader = forwarder;
    this.peer = peer;
    try {
      await this.options.serveAsEdge(edge);
    } finally {
      this.leader = undefined;
      forwarder.close();
    }
  }

  private createLinkServer(termKey?: string): LinkServer {
    return new LinkServer({
      log: this.options.broker.log,
      sockets: processSocketBudget(),
      routes: this.options.routes,
      acceptStream: (socket, hello) => {
        if (!this.linked) throw new Error('that broker does not lead');
        this.linked.admit(socket, hello, termKey);
      },
    });
  }
}

/** In a new folder that only this user may enter, since whoever connects is trusted. */
async function privateSocketPath(): Promise<string> {
  return join(await mkdtemp(join(tmpdir(), 'hoofbeat-workers-')).catch(noSocket), 'socket');
}

function noSocket({ message }: Error): never {
  throw new OperatorError(`Workers need a Unix socket in ${tmpdir()} (${message}). Set TMPDIR to a writable folder.`);
}
