import { isIP } from 'node:net';
import { OperatorError, quote } from '../runtime/errors.ts';
import type { LogLevel, Settings } from './settings.ts';

/** As typed on the command line. */
export interface SettingFlags {
  data?: string | undefined;
  host?: string | undefined;
  wsPort?: string | undefined;
  tcpPort?: string | undefined;
  httpPort?: string | undefined;
  logLevel?: string | undefined;
  workers?: string | undefined;
}

/** A setting that may come from a flag or a variable as well as from the file. */
export interface Scalar<Value> {
  expected: string;
  /** Undefined if the text is no such value. */
  read(text: string): Value | undefined;
}

export const MAX_PORT = 65_535;
export const MAX_WORKERS = 256;
export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const satisfies LogLevel[];

export const PORT: Scalar<number | false> = {
  expected: `a port from 0 to ${MAX_PORT}, or false for no listener`,
  read(text: string): number | false | undefined {
    if (text === 'false') return false;
    return /^\d+$/.test(text) && Number(text) <= MAX_PORT ? Number(text) : undefined;
  },
};

export const HTTP_PORT: Scalar<number | false | 'shared'> = {
  expected: `a port from 0 to ${MAX_PORT}, shared for the WebSocket port, or false for no listener`,
  read: (text: string) => (text === 'shared' ? text : PORT.read(text)),
};

export const HOST: Scalar<string> = {
  expected: 'an IP address or host name with no port, such as 127.0.0.1, 0.0.0.0 or "::"',
  read: (text: string) => (isIP(text) || /^[\w.-]+$/.test(text) ? text : undefined),
};

/** Where another machine can be told to connect. */
export const ADDRESS: Scalar<{ host: string; port: number | undefined }> = {
  expected: 'a host that other machines can reach, with or without a port, such as 10.0.0.7 or "[fd00::7]:7000"',
  read(text: string) {
    const [, bracketed, plain, digits] = /^(?:\[(.*)\]|([^:]*)):(\d+)$/.exec(text) ?? [];
    const host = HOST.read(bracketed ?? plain ?? text);
    const port = digits === undefined ? undefined : Number(digits);
    const isWrong = !host || host === '0.0.0.0' || host === '::' || port === 0 || (port ?? 0) > MAX_PORT;
    return isWrong ? undefined : { host, port };
  },
};

const WORKERS: Scalar<number> = {
  expected: `a number of processes from 0 to ${MAX_WORKERS}`,
  read: (text: string) => (/^\d+$/.test(text) && Number(text) <= MAX_WORKERS ? Number(text) : undefined),
};

const FOLDER: Scalar<string> = { expected: "a folder's path", read: (text: string) => text || undefined };

const LOG_LEVEL: Scalar<LogLevel> = {
  expected: `one of ${LOG_LEVELS.join(', ')}`,
  read: (text: string) => LOG_LEVELS.find((level) => level === text),
};

export function withOverrides(settings: Settings, flags: SettingFlags, env: NodeJS.ProcessEnv): Settings {
  function given<Value>(name: string, flag: string | undefined, scalar: Scalar<Value>): Value | undefined {
    const variable = `HOOFBEAT_${name.toUpperCase().replace('-', '_')}`;
    const text = flag ?? settingIn(env[variable]);
    if (text === undefined) return undefined;
    const value = scalar.read(text);
    if (value !== undefined) return value;
    const source = flag === undefined ? variable : `--${name}`;
    throw new OperatorError(`${source} is ${quote(text)}, and must be ${scalar.expected}.`);
  }

  const { ws, tcp, http } = settings;
  return {
    ...settings,
    data: given('data', flags.data, FOLDER) ?? settings.data,
    host: given('host', flags.host, HOST) ?? settings.host,
    ws: { ...ws, port: given('ws-port', flags.wsPort, PORT) ?? ws.port },
    tcp: { ...tcp, port: given('tcp-port', flags.tcpPort, PORT) ?? tcp.port },
    http: {
      ...http,
      host: given('http-host', undefined, HOST) ?? http.host,
      port: given('http-port', flags.httpPort, HTTP_PORT) ?? http.port,
    },
    logLevel: given('log-level', flags.logLevel, LOG_LEVEL) ?? settings.logLevel,
    workers: given('workers', flags.workers, WORKERS) ?? settings.workers,
  };
}

/**
 * Compose files and service units leave a variable empty to mean that it is not set. For a Service named hoofbeat-ws,
 * Kubernetes gives every pod `HOOFBEAT_WS_PORT=tcp://10.0.0.1:61614`, which is that Service's address and no setting.
 */
function settingIn(variable: string | undefined): string | undefined {
  return !variable || /^(tcp|udp|sctp):\/\//.test(variable) ? undefined : variable;
}
