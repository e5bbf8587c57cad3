import type { DeadLetterGroup, Message, MessageDetail, TailedMessage } from '../admin/api/types.ts';
import { CauseTally } from '../admin/causes.ts';
import { Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { type FilterOptions, filterIn, type Query, Remote, type RemoteOptions } from './remote.ts';
import {
  bodyLine,
  type Column,
  formatAge,
  formatBytes,
  formatCount,
  formatDue,
  formatTime,
  indented,
  messageInFull,
  printable,
  printJson,
  printList,
  remark,
  shortened,
  writeOutput,
} from './terminal.ts';

export interface ListOptions extends RemoteOptions {
  limit: number;
  all?: boolean;
}

interface BrowseOptions extends ListOptions, FilterOptions {
  id?: string;
  raw?: boolean;
  causes?: boolean;
}

const CELL_LENGTH = 60;
const JSON_BODY_BYTES = 1 << 20;

export const BODY_COLUMN: Column<TailedMessage> = {
  title: 'BODY',
  text: (message) => shortened(bodyLine(message), CELL_LENGTH),
};

const MESSAGE_COLUMNS: Column<Message>[] = [
  { title: 'ID', text: ({ id }) => id },
  { title: 'STATE', text: ({ state, dueAt }) => (dueAt === null ? state : `${state} until ${formatTime(dueAt)}`) },
  { title: 'AGE', align: 'right', text: ({ headers }) => formatAge(Number(headers.timestamp)) },
  { title: 'DELIVERY', align: 'right', text: ({ headers }) => headers.JMSXDeliveryCount ?? '' },
  { title: 'SIZE', align: 'right', text: ({ size }) => formatBytes(size) },
  BODY_COLUMN,
];

const GROUP_COLUMNS: Column<DeadLetterGroup>[] = [
  { title: 'COUNT', align: 'right', text: ({ count }) => formatCount(count) },
  { title: 'OLDEST', align: 'right', text: ({ oldest }) => formatAge(oldest) },
  { title: 'NEWEST', align: 'right', text: ({ newest }) => formatAge(newest) },
  { title: 'ORIGIN', text: ({ origin, subscription }) => (subscription ? `${origin} for ${subscription}` : origin) },
  { title: 'CAUSE', text: ({ cause }) => cause },
];

export async function browse(destination: string, options: BrowseOptions): Promise<void> {
  const remote = new Remote(options);
  const { id, json } = options;
  const choice = { destination, ...filterIn(options) };
  if (options.raw) return writeBody(remote, destination, id);
  if (options.causes) return printCauses(remote, choice, json);
  if (id !== undefined) {
    const message = await remote.call<MessageDetail>('GET', 'message', { destination, id });
    return json ? printJson(message) : writeOutput(messageInFull(message) + failuresInFull(message));
  }
  return printMessages('messages', choice, MESSAGE_COLUMNS, options, 'There are no such messages.');
}

/** Prints a list of messages from the API, or remarks `none` if it is empty. */
export async function printMessages<Item>(
  route: string,
  query: Query,
  columns: Column<Item>[],
  options: ListOptions,
  none: string,
): Promise<void> {
  const { all, limit, json } = options;
  const bodyBytes = json ? JSON_BODY_BYTES : undefined;
  const pages = new Remote(options).pages<Item>(route, { ...query, bodyBytes }, all ? Infinity : limit, () =>
    remark('There are more. Add --all, or raise --limit.'),
  );
  if ((await printList(pages, columns, json)) === 0 && !json) remark(none);
}

function failuresInFull({ failures, dueAt }: MessageDetail): string {
  const lines = failures.flatMap(({ at, attempt, cause, reason, body }) => [
    '',
    printable(`Delivery ${attempt} failed at ${formatTime(at)}. ${cause}`),
    // The cause has the start of the reason.
    ...[cause.endsWith(reason) ? '' : reason, body].filter(Boolean).flatMap(indented),
  ]);
  if (dueAt !== null) lines.push('', `Next due at ${formatDue(dueAt)}.`);
  return lines.map((line) => `${line}\n`).join('');
}

async function writeBody(remote: Remote, destination: string, id: string | undefined): Promise<void> {
  if (id === undefined) throw new Failure('usage', "--raw writes one message's body. Choose it with --id.");
  if (process.stdout.isTTY) throw new Failure('usage', 'Raw bytes could control this terminal. Add "> FILE".');
  await writeOutput(await remote.download('message/body', { destination, id }));
}

async function printCauses(remote: Remote, choice: Query, json: boolean | undefined): Promise<void> {
  const tally = new CauseTally();
  await withProgress('Counting', 'count', async (progress) => {
    for await (const page of remote.pages<DeadLetterGroup>('dead-letters', choice)) {
      for (const group of page) tally.add(group);
      progress.update(tally.total);
    }
  });
  if ((await printList([tally.largestFirst()], GROUP_COLUMNS, json)) === 0 && !json)
    remark('There are no such dead letters.');
  if (!tally.isExact) remark('There are too many groups to list, so small ones are left out and counts may be low.');
}
