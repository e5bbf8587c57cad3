// STOMP as a client sees it. It shares no code with src/frames, so that a fault there cannot hide itself.

export type Fields = Record<string, string | number | boolean | undefined>;

export interface Received {
  command: string;
  headers: Record<string, string>;
  body: string;
  bytes: Buffer;
  /** The command and the header lines, as they came. */
  head: string;
}

const ESCAPES = [
  ['\\', '\\\\'],
  [':', '\\c'],
  ['\n', '\\n'],
  ['\r', '\\r'],
] as const;

const escaped = (text: string) => ESCAPES.reduce((sofar, [plain, coded]) => sofar.replaceAll(plain, coded), text);
const unescaped = (text: string) =>
  text.replace(/\\./g, (sequence) => ESCAPES.find(([, coded]) => coded === sequence)?.[0] ?? sequence);

/** A body gets a `content-length`, unless `fields` has one, even an undefined one. */
export function encode(command: string, fields: Fields = {}, body: string | Buffer = '', version = '1.2'): Buffer {
  const bytes = Buffer.from(body);
  const write = version === '1.0' || command === 'CONNECT' || command === 'STOMP' ? String : escaped;
  const lines = Object.entries({ 'content-length': bytes.length || undefined, ...fields })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${write(name)}:${write(String(value))}\n`);
  return Buffer.concat([Buffer.from(`${command}\n${lines.join('')}\n`), bytes, Buffer.of(0)]);
}

/** Reads the frame at the start of `input`. If it is not all there, `size` is the least that it can take. */
export function decode(input: Buffer, version: string): { frame?: Received; size: number } {
  const headEnd = input.indexOf('\n\n');
  if (headEnd < 0) return { size: input.length + 1 };
  const head = input.toString('utf8', 0, headEnd);
  const [command = '', ...lines] = head.split('\n');
  const read = version === '1.0' || command === 'CONNECTED' ? String : unescaped;
  const headers: Record<string, string> = Object.create(null);
  for (const line of lines) {
    const colon = line.indexOf(':');
    if (colon < 1) throw new Error(`The broker sent a line that is no header: ${JSON.stringify(line)}`);
    headers[read(line.slice(0, colon))] ??= read(line.slice(colon + 1));
  }
  const start = headEnd + 2;
  const length = headers['content-length'];
  const end = length === undefined ? input.indexOf(0, start) : start + Number(length);
  if (end < 0 || end >= input.length) return { size: Math.max(end, input.length) + 1 };
  if (input[end] !== 0) throw new Error(`The broker sent a wrong content-length: ${JSON.stringify(head)}`);
  const bytes = input.subarray(start, end);
  return { frame: { command, headers, body: bytes.toString(), bytes, head }, size: end + 1 };
}
