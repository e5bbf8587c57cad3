import { Writable } from 'node:stream';
import type { TailedMessage } from '../admin/api/types.ts';
import { Failure } from './failure.ts';

// Control characters can move the cursor, retitle the window or fill the clipboard. The others reorder or break a line.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const;
const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid';
const NO_BORDERS = { ...Object.fromEntries(BORDERS.split(' ').map((part) => [part, ''])), middle: '  ' };

/** Untrusted text as one line that cannot control a terminal. It uses JSON's escapes, so JSON stays valid. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (unsafe) => {
    return SHORT_ESCAPES[unsafe] ?? `\\u${unsafe.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

/** Writes one line of a command's result. */
export function print(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Writes `output` with no escaping, and resolves once stdout has taken it. At an error, main.ts ends the process. */
export function writeOutput(output: string | Buffer): Promise<void> {
  return new Promise((resolve) => process.stdout.write(output, (error) => error || resolve()));
}

/** Writes one line to stderr, so that it stays out of a piped result. */
export function remark(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).replace(/\p{Surrogate}$/u, '')}…` : text;
}

/** `1,024 messages`. */
export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

// By hand, since loading Intl's number formats takes a tenth of a command's start.
export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

export function formatDuration(ms: number): string {
  const [unit, size] = TIME_UNITS.find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${Math.floor(ms / size)}${unit}`;
}

export function formatAge(epochMs: number): string {
  return formatDuration(Math.max(0, Date.now() - epochMs));
}

/** `2030-01-01T09:00:00Z (in 5m)`. */
export function formatDue(dueAt: number): string {
  const waitMs = dueAt - Date.now();
  return `${formatTime(dueAt)} (${waitMs > 0 ? `in ${formatDuration(waitMs)}` : 'now'})`;
}

export function formatTime(epochMs: number): string {
  // A schedule may be due beyond the calendar, and that has no such form.
  return new Date(epochMs).toJSON()?.replace(/\.\d+/, '') ?? 'never';
}

export interface Column<Item> {
  title: string;
  text(item: Item): string;
  align?: 'right';
}

/** Prints a table for each page, or one JSON array, holding only a page at a time. Resolves with how many there were. */
export async function printList<Item>(
  pages: AsyncIterable<Item[]> | Item[][],
  columns: Column<Item>[],
  asJson: boolean | undefined,
): Promise<number> {
  let count = 0;
  for await (const items of pages) {
    if (items.length === 0) continue;
    const lines = asJson
      ? `${count === 0 ? '[' : ','}${items.map((item) => printable(JSON.stringify(item))).join('\n,')}`
      : await tableOf(items, columns);
    await writeOutput(`${lines}\n`);
    count += items.length;
  }
  if (asJson && count === 0) printJson([]);
  else if (asJson) await writeOutput(']\n');
  return count;
}

async function tableOf<Item>(items: Item[], columns: Column<Item>[]): Promise<string> {
  const { default: Table } = await import('cli-table3');
  const table = new Table({
    head: columns.map(({ title }) => title),
    colAligns: columns.map(({ align }) => align ?? 'left'),
    chars: NO_BORDERS,
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  table.push(...items.map((item) => columns.map(({ text }) => printable(text(item)))));
  return table.toString().replace(/(?<! ) +$/gm, '');
}

/** Asks on the terminal. The question goes to stderr, since stdout may be a file. */
export async function ask(question: string, { isSecret = false } = {}): Promise<string> {
  const { createInterface } = await import('node:readline/promises');
  const output = isSecret ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const terminal = createInterface({ input: process.stdin, output, terminal: true });
  if (isSecret) process.stderr.write(question);
  try {
    return await new Promise<string>((resolve, reject) => {
      const giveUp = (): void => reject(new Failure('failed', 'There was no answer, so nothing was done.'));
      terminal.once('close', giveUp).question(printable(question)).then(resolve, giveUp);
    });
  } finally {
    terminal.close();
    if (isSecret) process.stderr.write('\n');
  }
}

/** A body on one line. */
export function bodyLine({ body, encoding, size, truncated }: TailedMessage): string {
  const shown = encoding === 'base64' ? `base64:${body}` : body;
  return truncated ? `${shown}… (${formatBytes(size)} in all)` : shown;
}

/** Headers, a blank line and the body, safe to show. The body keeps its lines, indented so that none looks like a header. */
export function messageInFull(message: TailedMessage): string {
  const headers = Object.entries(message.headers).map(([name, value]) => printable(`${name}: ${value}`));
  return `${[...headers, '', ...indented(bodyLine(message))].join('\n')}\n`;
}

/** Untrusted text as lines that cannot pass for our own. */
export function indented(text: string): string[] {
  return text.split(/\r?\n/).map((line) => `  ${line.split('\t').map(printable).join('\t')}`);
}
