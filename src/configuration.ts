import { isDeepStrictEqual } from 'node:util';
import type { Access } from './access/access.ts';
import { createAccess } from './access/create-access.ts';
import type { Settings } from './config/settings.ts';
import type { Clock } from './runtime/clock.ts';
import { OperatorError } from './runtime/errors.ts';
import { type Certificates, LISTENER_NAMES, type ListenerName, loadCertificates } from './transports/certificates.ts';
import { checkExposure } from './transports/guards.ts';

type AnyListener = Settings[ListenerName];

/** One version of the config, with all that could go wrong in applying it already done. */
export interface Configuration {
  settings: Settings;
  access: Access;
  certificates: Certificates;
}

/** `running` is the one that a reload replaces. */
export async function prepare(settings: Settings, clock: Clock, running?: Configuration): Promise<Configuration> {
  checkExposure(settings);
  return {
    settings,
    access: await createAccess(settings, clock, running?.access),
    certificates: await loadCertificates(settings),
  };
}

/** As much of `wanted` as a running broker can take on, and the names of the changes that it cannot. */
export function reloadable(running: Settings, wanted: Settings): { settings: Settings; needRestart: string[] } {
  // Strangers may be connected by now, through a proxy if not directly, and would each gain every right.
  if (running.auth && !wanted.auth)
    throw new OperatorError('A reload cannot remove auth. Restart the broker to do so.');
  const { data, host, store, workers, cluster } = running;
  const settings: Settings = {
    ...wanted,
    data,
    host,
    store,
    workers,
    cluster,
    ws: withNewCertificate(running.ws, wanted.ws),
    tcp: { ...withNewCertificate(running.tcp, wanted.tcp), autoSubscribeReplies: wanted.tcp.autoSubscribeReplies },
    http: withNewCertificate(running.http, wanted.http),
  };
  const needRestart = [
    ...differences(settings, wanted, ['data', 'host', 'store', 'workers', 'cluster']),
    ...differences(settings.http, wanted.http, ['host']).map((key) => `http.${key}`),
    ...LISTENER_NAMES.flatMap((name) =>
      differences<AnyListener>(settings[name], wanted[name], ['port', 'tls']).map((key) => `${name}.${key}`),
    ),
  ];
  return { settings, needRestart };
}

/** An open port can change its certificate, but cannot start or stop using TLS. */
function withNewCertificate<Running extends AnyListener>(running: Running, { tls }: Running): Running {
  return running.tls && tls ? { ...running, tls } : running;
}

function differences<Value>(one: Value, other: Value, keys: (keyof Value & string)[]): string[] {
  return keys.filter((key) => !isDeepStrictEqual(one[key], other[key]));
}
