// Controls move the cursor, retitle the window or fill the clipboard; the rest reorder or break the line around them.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const;

/** Anyone's text as one line that a terminal only shows. Its escapes are JSON's, so JSON stays JSON. */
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

/** Resolves once stdout has taken what is already safe to show. If it cannot, the process ends instead. */
export function written(output: string | Buffer): Promise<void> {
  return new Promise((resolve) => process.stdout.write(output, (error) => error || resolve()));
}

/** Writes one line for the operator, apart from the result. */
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
