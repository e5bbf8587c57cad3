import type { DeliveryLimits, Destination, Overview } from '../admin/api/types.ts';
import { EXIT } from './failure.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import {
  type Column,
  counted,
  formatBytes,
  formatCount,
  formatDuration,
  print,
  printJson,
  printList,
  remark,
} from './terminal.ts';

interface LsOptions extends RemoteOptions {
  kind?: string;
  sort?: string;
  limit?: number;
}

const COLUMNS: Column<Destination>[] = [
  { title: 'NAME', text: ({ name }) => name },
  { title: 'KIND', text: ({ kind, paused }) => (paused ? `${kind}, paused` : kind) },
  { title: 'READY', align: 'right', text: ({ ready }) => formatCount(ready) },
  { title: 'IN FLIGHT', align: 'right', text: ({ inFlight }) => formatCount(inFlight) },
  { title: 'DELAYED', align: 'right', text: ({ delayed }) => formatCount(delayed) },
  { title: 'CONSUMERS', align: 'right', text: ({ consumers }) => formatCount(consumers) },
  { title: 'OLDEST', align: 'right', text: ({ oldestAgeMs: ms }) => (ms === null ? '-' : formatDuration(ms)) },
  { title: 'IN/S', align: 'right', text: ({ enqueueRate }) => formatCount(enqueueRate) },
  { title: 'OUT/S', align: 'right', text: ({ dequeueRate }) => formatCount(dequeueRate) },
  { title: 'LIMITS', text: ({ limits }) => (limits ? limitsLine(limits) : '-') },
];

function limitsLine({ rateLimit, maxInFlight, reached }: DeliveryLimits): string {
  const texts = {
    rateLimit: rateLimit && `${formatCount(rateLimit.messages)} per ${formatCount(rateLimit.per)} ms`,
    maxInFlight: maxInFlight && `${formatCount(maxInFlight)} in flight`,
  };
  return Object.entries(texts)
    .flatMap(([name, text]) => (text ? `${text}${name === reached ? ' (reached)' : ''}` : []))
    .join(', ');
}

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
    if (totals.prepared > 0) yield ['prepared', counted(totals.prepared, 'transaction')];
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

export async function ls(search: string | undefined, options: LsOptions): Promise<void> {
  const { kind, sort, limit, json } = options;
  const pages = new Remote(options).pages<Destination>('destinations', { search, kind, sort }, limit);
  const count = await printList(pages, COLUMNS, json);
  if (count === 0 && !json) remark(search || kind ? 'No destination matches.' : 'There are no destinations.');
}
