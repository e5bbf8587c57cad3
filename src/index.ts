import type { Server } from 'node:http';
import type { BrokerUrls } from './admin/context.ts';
import { publishThrough } from './admin/forwarding.ts';
import { RunningBroker } from './broker.ts';
import { type Config, settingsFrom } from './config/load.ts';
import type { AuthorizeAnswer, AuthorizeQuestion, Settings } from './config/settings.ts';
import { createLogger } from './logger.ts';
import { OperatorError, StompError, storeUnavailable } from './runtime/errors.ts';
import type { Log } from './runtime/log.ts';
import { publishAsProgram } from './sessions/publish.ts';
import type { BrokerState } from './transports/broker-view.ts';

export { hashPassword } from './access/password-hash.ts';
export type { AuthorizeAnswer, AuthorizeQuestion, BrokerState, BrokerUrls, Config, Log };
export { OperatorError, StompError };

/** All that the config file can say, and what only a program can give. */
export type BrokerOptions = Config & {
  /** Takes WebSockets from this HTTP or HTTPS server, instead of opening a port for them. */
  server?: Server;
  /** With `server`: the one path to take them on, such as `/stomp`. Other upgrades are left alone. */
  path?: string;
  /** A pino logger, or anything with its four methods. By default the broker logs to stdout, at `logLevel`. */
  logger?: Log;
};

export interface Broker {
  readonly urls: BrokerUrls;
  readonly state: BrokerState;
  /**
   * Replaces the whole config, or with no argument reads the certificates again. If it rejects, nothing has changed.
   * Resolves with the names of changed settings that apply only to a new broker.
   */
  reload(config?: Config): Promise<{ needRestart: string[] }>;
  /** Sends a message as an admin could, and resolves once it is on disk. A refusal is a `StompError`. */
  publish(
    destination: string,
    body: string | Uint8Array,
    headers?: Record<string, string | number | boolean | undefined>,
  ): Promise<void>;
  /** Finishes pending writes, sends their receipts, and closes the connections, the ports and the store. */
  close(): Promise<void>;
}

/** Starts a broker in this process. Resolves once it is serving, or standing by until it can reach the one that has the store. */
export async function createBroker({ server, path, logger, ...config }: BrokerOptions = {}): Promise<Broker> {
  if (path !== undefined && !(server && path.startsWith('/'))) {
    throw new OperatorError('The option path needs the option server, and must start with "/".');
  }
  const settingsOf = async (given: Config): Promise<Settings> => {
    const settings = await settingsFrom(given);
    if (!server) return settings;
    if (settings.workers > 0) {
      throw new OperatorError(
        "The option workers cannot go with server, since no worker can take that server's sockets. Leave out one.",
      );
    }
    if (settings.http.port === 'shared') {
      throw new OperatorError(
        'With the option server there is no WebSocket port to share. Give http.port a number, or false.',
      );
    }
    return { ...settings, ws: { port: false } };
  };
  const settings = await settingsOf(config);
  const ownLogger = logger ? undefined : await createLogger(settings.logLevel);
  const log = (logger ?? ownLogger) as Log;
  const broker = await RunningBroker.start(settings, { log, attachTo: server && { server, path } });
  return {
    get urls(): BrokerUrls {
      return broker.urls;
    },
    get state(): BrokerState {
      return broker.state;
    },
    async reload(next?: Config): Promise<{ needRestart: string[] }> {
      const needRestart = await broker.reload(async () => (next ? settingsOf(next) : broker.settings));
      if (ownLogger) ownLogger.level = broker.settings.logLevel;
      return { needRestart };
    },
    async publish(destination, body, headers = {}): Promise<void> {
      if (typeof destination !== 'string' || !(typeof body === 'string' || body instanceof Uint8Array)) {
        throw new TypeError(
          'publish takes a destination and a body, which is a string or a Uint8Array. Use JSON.stringify for an object.',
        );
      }
      const { engine, leader } = broker;
      const given = Object.entries(headers).filter(([, value]) => value !== undefined);
      const fields = new Map(given.map(([name, value]) => [name, String(value)]));
      // Buffer.from copies, so the caller may reuse its array at once.
      const bytes = Buffer.from(body);
      if (engine) await publishAsProgram(engine, destination, fields, bytes);
      else if (leader) await publishThrough(leader, broker, destination, fields, bytes);
      else throw storeUnavailable();
    },
    close: () => broker.close(),
  };
}
