import { backupBytes } from '../../journal/backup/format.ts';
import type { Counters } from '../../runtime/counters.ts';
import { VERSION } from '../../runtime/version.ts';
import * as routes from '../api/broker.ts';
import type { Desk } from '../desk.ts';
import { totalsOf } from '../totals.ts';
import type { Api } from './router.ts';

export function handleWhoAmI(api: Api, { broker }: Desk): void {
  api.openapi(routes.whoAmI, (c) => {
    const { identity } = c.var;
    const auth = broker.settings.auth !== undefined;
    const admin = broker.access.isAdmin(identity);
    return c.json({ auth, user: identity.user ?? null, groups: [...identity.groups], admin }, 200);
  });
}

export function handleBroker(api: Api, desk: Desk): void {
  api.openapi(routes.overview, async (c) => c.json(await overviewOf(desk), 200));

  api.openapi(routes.backup, (c) =>
    desk.streams.send(c.env.outgoing, 'application/octet-stream', backupBytes(desk.core.journal.snapshot())),
  );
}

async function overviewOf({ broker: { engine, state, settings, clock } }: Desk): Promise<routes.Overview> {
  const core = engine?.core;
  const { memoryBytes, minFreeDiskBytes } = settings.limits;
  const disk = core?.journal.disk;
  return {
    version: VERSION,
    state,
    store: settings.store ? 'postgres' : 'leveldb',
    totals: engine ? await totalsOf(engine) : null,
    now: clock.now(),
    uptimeMs: Math.round(clock.uptime()),
    counters: core ? countersOf(core.counters) : null,
    memory: {
      usedBytes: core?.memory.usedBytes ?? 0,
      limitBytes: memoryBytes,
      residentBytes: process.memoryUsage.rss(),
    },
    disk: disk
      ? {
          usedBytes: disk.usedBytes,
          freeBytes: Number.isFinite(disk.freeBytes) ? disk.freeBytes : null,
          minFreeBytes: minFreeDiskBytes,
        }
      : null,
  };
}

function countersOf(counters: Counters): routes.Overview['counters'] {
  const { published, delivered, acknowledged, redelivered, deadLettered } = counters;
  const dropped = [...counters.dropped.values()].reduce((sum, count) => sum + count, 0);
  return { published, delivered, acknowledged, redelivered, deadLettered, dropped };
}
