import type { Overview } from '../admin/api/types.ts';
import { EXIT } from './failure.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { counted, formatBytes, formatCount, formatDuration, print, printJson } from './terminal.ts';

export async function status(options: RemoteOptions): Promise<void> {
  const overview = await new Remote(options).call<Overview>('GET', 'overview');
  if (overview.state !== 'serving') process.exitCode = EXIT.unreachable;
  if (options.json) return printJson(overview);
  for (const [label, text] of linesOf(overview)) print(`${label.padEnd(14)}${text}`);
}

function* linesOf({ state, version, store, uptimeMs, totals, memory, disk }: Overview): Generator<[string, string]> {
  yield ['state', `${state} (${version} on ${store}, up ${formatDuration(uptimeMs)})`];
  if (totals) {
    const { queues, topics, durableSubscriptions, ready, inFlight, delayed, scheduled } = totals;
    const kinds = { queue: queues, topic: topics, 'durable subscription': durableSubscriptions };
    const states = { ready, 'in flight': inFlight, delayed, scheduled };
    yield ['connections', formatCount(totals.connections)];
    yield [
      'destinations',
      Object.entries(kinds)
        .map(([kind, count]) => counted(count, kind))
        .join(', '),
    ];
    yield [
      'messages',
      Object.entries(states)
        .map(([state, count]) => `${formatCount(count)} ${state}`)
        .join(', '),
    ];
    yield ['dead letters', formatCount(totals.deadLetters)];
  }
  const { usedBytes, limitBytes, residentBytes } = memory;
  yield [
    'memory',
    `${formatBytes(usedBytes)} of ${formatBytes(limitBytes)} buffered, ${formatBytes(residentBytes)} resident`,
  ];
  if (!disk) return;
  const free = disk.freeBytes === null ? '' : `, ${formatBytes(disk.freeBytes)} free`;
  yield ['disk', `${formatBytes(disk.usedBytes)} used${free}`];
}
