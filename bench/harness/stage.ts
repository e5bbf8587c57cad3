import type { Config } from '../../src/config/config.ts';
import { writeCertificate } from '../../test/transports/certificate.ts';
import type { Timing } from '../load/flow.ts';
import { Broker, type BrokerOptions } from './broker.ts';
import type { Figures } from './report.ts';
import { Clients, type Target } from './target.ts';
import { childrenOf } from './usage.ts';

export interface StageOptions extends Timing, Omit<BrokerOptions, 'config'> {
  scale: number;
  /** What the `visitor` scenario's visitor does, in turn. */
  excesses: string[];
  /** A running broker to use. Otherwise each scenario starts its own. */
  target?: Target;
}

export interface Setup {
  config?: Config;
  /** Default `ws`. */
  transport?: 'ws' | 'wss' | 'tcp' | 'tls';
  connectHeaders?: Target['connectHeaders'];
}

/** What a scenario is given: its size, and a broker that is cleared away after it. */
export class Stage {
  private own: Broker | undefined;
  private clients: Clients | undefined;

  constructor(readonly options: StageOptions) {}

  get broker(): Broker {
    if (this.options.target) throw new Error('This scenario needs a broker of its own, so it cannot run with --url.');
    this.own ??= new Broker(this.options);
    return this.own;
  }

  scaled(size: number): number {
    return Math.max(1, Math.round(size * this.options.scale));
  }

  /** Starts the broker, or starts it again after `crash`. */
  async start(setup: Setup = {}): Promise<Clients> {
    const { target } = this.options;
    const isPlain = !setup.config && !setup.transport;
    this.clients = new Clients(target && isPlain ? target : await this.startOwn(setup));
    return this.clients;
  }

  async crash(): Promise<void> {
    await this.broker.kill(this.options.profile ? 'SIGTERM' : 'SIGKILL');
  }

  /** The next `start` has an empty store. */
  async clear(): Promise<void> {
    this.clients?.dropAll();
    await this.own?.stop();
    this.own = undefined;
  }

  private async startOwn({ config, transport = 'ws', connectHeaders }: Setup): Promise<Target> {
    const { broker } = this;
    const listener = transport.startsWith('ws') ? 'ws' : 'tcp';
    const certificate = transport === listener ? undefined : writeCertificate(broker.folder);
    await broker.start(certificate ? { ...config, [listener]: { tls: certificate.tls } } : config);
    // The certificate is for localhost.
    const url = `${transport}://${certificate ? 'localhost' : '127.0.0.1'}:${new URL(broker.urls[listener]).port}`;
    return {
      url,
      ca: certificate?.ca,
      pid: broker.pid,
      workerPids: config?.workers ? childrenOf(broker.pid) : [],
      connectHeaders,
    };
  }
}

export interface Scenario {
  about: string;
  run(stage: Stage): Promise<Figures>;
}

export type Scenarios = Record<string, Scenario>;
