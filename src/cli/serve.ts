import { once } from 'node:events';
import type { Logger } from 'pino';
import type { RunningBroker } from '../broker.ts';
import type { SettingFlags } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { tuneV8 } from '../runtime/v8.ts';

type ServeOptions = { config?: string } & SettingFlags;

// The process ends by itself once its output is written, unless nothing is reading that.
const EXIT_WITHIN_MS = 1000;

/** Runs a broker until SIGTERM or SIGINT. */
export async function serve({ config: file, ...flags }: ServeOptions): Promise<void> {
  // These come before the broker's code is even loaded, since until then each of these signals would kill the process.
  // A repeat changes nothing: Ctrl-C under `npm start` arrives twice.
  const stop = new AbortController();
  let onHangUp = (): void => {};
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stop.abort());
  process.on('SIGHUP', () => onHangUp());
  // A log that cannot be written is no reason to stop serving.
  process.stdout.on('error', () => {});
  let broker: RunningBroker | undefined;
  // The sessions of edges' clients are left out, since most of what they make here is soon garbage.
  tuneV8(() => broker?.connections);

  const [{ RunningBroker }, { loadSettings }, { createLogger }] = await Promise.all([
    import('../broker.ts'),
    import('../config/load.ts'),
    import('../logger.ts'),
  ]);
  const load = (): Promise<Settings> => loadSettings({ file, flags, env: process.env });
  const { signal } = stop;
  try {
    const settings = await load();
    const log = await createLogger(settings.logLevel);
    const starting = RunningBroker.start(settings, { log, signal });
    // A SIGHUP that comes during the start waits for it.
    onHangUp = () =>
      void starting.then(
        (started) => (signal.aborted ? undefined : reload(started, load, log)),
        () => {},
      );
    broker = await starting;
    if (!signal.aborted) await once(signal, 'abort');
    await broker.close();
  } catch (error) {
    if (error !== signal.reason) throw error;
  } finally {
    setTimeout(() => process.exit(), EXIT_WITHIN_MS).unref();
  }
}

async function reload(broker: RunningBroker, load: () => Promise<Settings>, log: Logger): Promise<void> {
  try {
    await broker.reload(load);
    log.level = broker.settings.logLevel;
  } catch (error) {
    log.error({ reason: (error as Error).message }, 'the reload failed, so the old config stays');
  }
}
