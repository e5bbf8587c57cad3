// The script that a broker with `workers` forks. It is an edge that accepts on its parent's ports.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Access } from './access/access.ts';
import { createAccess } from './access/create-access.ts';
import { HttpError } from './admin/errors.ts';
import type { RequestHandler } from './admin/http-protocol.ts';
import type { BrokerIdentity } from './admin/processes.ts';
import type { Edge } from './cluster/edge.ts';
import { Follower } from './cluster/follower.ts';
import { addressOf, type Peer } from './cluster/hello.ts';
import { HttpForwarder } from './cluster/http-forwarder.ts';
import { type ParentCalls, type WorkerCalls, WorkerChannel, type WorkerConfig } from './cluster/worker-channel.ts';
import { BorrowedPort } from './cluster/worker-ports.ts';
import type { Authorize, Settings } from './config/settings.ts';
import type { Acceptor } from './connections/connections.ts';
import { Drain } from './connections/drain.ts';
import { Ports } from './ports.ts';
import { systemClock } from './runtime/clock.ts';
import { Mutex } from './runtime/concurrency.ts';
import type { Log } from './runtime/log.ts';
import { tuneV8 } from './runtime/v8.ts';
import type { BrokerState, BrokerView } from './transports/broker-view.ts';
import { clientAddress } from './transports/guards.ts';
import { answerText } from './transports/http-server.ts';

class RunningWorker implements BrokerView {
  readonly clock = systemClock;
  readonly log: Log = { debug: logAt('debug'), info: logAt('info'), warn: logAt('warn'), error: logAt('error') };
  readonly follower: Follower;
  readonly ports: Ports;
  private edge: Edge | undefined;
  private drain: Drain | undefined;
  private isStopping = false;
  private readonly drained = new AbortController();

  constructor(
    public settings: Settings,
    public access: Access,
    { certificates }: WorkerConfig,
    readonly identity: BrokerIdentity,
    parentSocket: Peer,
  ) {
    this.ports = new Ports(this, {
      certificates,
      routes: forwardingTo(parentSocket),
      isWorker: true,
      createClientPort: (protocol, _host, _port, certificate) => new BorrowedPort(parent, this, protocol, certificate),
    });
    this.follower = new Follower({
      broker: this,
      isWorker: true,
      serve: (edge) => this.serve(edge),
      failed: ({ message }) => this.log.debug({ reason: message }, 'a worker cannot reach the leader'),
    });
  }

  get state(): BrokerState {
    if (this.isStopping) return 'stopping';
    return this.edge ? 'serving' : 'standby';
  }

  get connections(): Acceptor | undefined {
    return this.isStopping ? undefined : this.edge?.connections;
  }

  async reload(config: WorkerConfig): Promise<void> {
    const settings = settingsIn(config);
    this.access = await createAccess(settings, this.clock, this.access);
    this.settings = settings;
    this.ports.useCertificates(config.certificates);
    this.edge?.reload(settings, this.access);
    this.follower.checkAuth();
  }

  postponeCloses(): void {
    this.beginStop()?.postponeCloses();
  }

  async stop(drainMs: number): Promise<void> {
    await this.beginStop()?.closeOver(drainMs);
    this.drained.abort();
    await this.follower.finish();
    await this.ports.close();
    process.exit();
  }

  private beginStop(): Drain | undefined {
    this.isStopping = true;
    this.ports.closeToClients();
    void this.follower.finish();
    this.drain ??= this.edge && new Drain(this.edge.connections.all, this.clock);
    return this.drain;
  }

  private async serve(edge: Edge): Promise<void> {
    const ended = new AbortController();
    try {
      this.edge = edge;
      await this.ports.openToClients();
      await parent.call('setServing', true);
      if (!this.drained.signal.aborted) await Promise.race([edge.failed, once(this.drained.signal, 'abort', ended)]);
    } finally {
      ended.abort();
      this.edge = undefined;
      this.ports.closeToClients();
      await Promise.all([edge.close(), parent.call('setServing', false)]);
    }
  }
}

/** On a shared port, what is no WebSocket or health check is the parent's to answer. */
function forwardingTo(parentSocket: Peer): RequestHandler {
  const forwarder = new HttpForwarder(parentSocket);
  return (request, response) =>
    forwarder.forward(request, response, { address: clientAddress(request) }).catch((error: unknown) => {
      if (!(error instanceof HttpError)) throw error;
      answerText(response, 503, error.message);
    });
}

function logAt(level: keyof Log): Log['info'] {
  return (fields, message) => void parent.call('log', level, fields, message).catch(() => {});
}

let authorize: { version: number; call: Authorize } | undefined;

/** An authorizer's answers are kept for as long as its function is the same one. */
function settingsIn({ settings, authorizeVersion: version }: WorkerConfig): Settings {
  if (version === undefined || !settings.auth?.authorize) return settings;
  if (authorize?.version !== version) authorize = { version, call: (question) => parent.call('authorize', question) };
  settings.auth.authorize.url = authorize.call;
  return settings;
}

let worker: RunningWorker;
const inOrder = new Mutex();

const calls: WorkerCalls = {
  start: (config, identity, parentSocket) =>
    inOrder.run(async () => {
      // A parent that was killed has had no chance to do this.
      process.prependListener('disconnect', () => rmSync(dirname(parentSocket.path), { recursive: true, force: true }));
      const settings = settingsIn(config);
      worker = new RunningWorker(settings, await createAccess(settings, systemClock), config, identity, parentSocket);
      await worker.ports.openHttp();
    }),
  reload: (config) => inOrder.run(() => worker.reload(config)),
  follow: (leader) =>
    inOrder.run(async () => {
      await worker.follower.stop();
      if (leader) worker.follower.follow({ id: addressOf(leader), findContact: async () => leader });
    }),
  postponeCloses: () => inOrder.run(async () => worker.postponeCloses()),
  stop: (drainMs) => inOrder.run(() => worker.stop(drainMs)),
  ping: async () => {},
};

const parent = new WorkerChannel<ParentCalls>(process, calls);
// Ctrl-C and systemd signal every process of the group. The parent decides when its workers reload and stop.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => {});
process.on('disconnect', () => process.exit());
if (!process.connected) process.exit();
tuneV8(() => worker?.connections);
