import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { Batch, Published, PublishedBatch } from '../admin/api/types.ts';
import { outcomeText } from '../admin/outcomes.ts';
import { OperatorError, whyUnreadable } from '../runtime/errors.ts';
import { Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { Refusal, Remote, type RemoteOptions } from './remote.ts';
import { counted, print, printJson, remark } from './terminal.ts';

interface SendOptions extends RemoteOptions {
  header?: [name: string, value: string][];
  file?: string;
  lines?: boolean;
}

// Well within the API's limits on a batch, and within a visitor's quota for one request.
const BATCH = { messages: 500, bytes: 256 << 10 };
// UTF-8's, read as Latin-1. It belongs to the file, and not to its first line.
const BYTE_ORDER_MARK = /^\xEF\xBB\xBF/;

export async function send(destination: string, body: string | undefined, options: SendOptions): Promise<void> {
  const sending = new Sending(new Remote(options), destination, Object.fromEntries(options.header ?? []));
  const input = inputOf(body, options.file);
  if (options.lines) await sendLines(input, sending);
  else await sending.sendOne(await buffer(input));
  const { sent, duplicates } = sending;
  if (options.json) printJson({ destination, sent, ...(duplicates > 0 && { duplicates }) });
  else print(`Sent ${counted(sent, 'message')} to ${destination}.`);
  for (const [text, count] of sending.unstored) remark(sent > 1 ? `${counted(count, 'message')}: ${text}` : text);
}

/** Sends bodies in order, and counts what becomes of them. */
class Sending {
  sent = 0;
  duplicates = 0;
  /** How many were taken but not stored, by the reason. */
  readonly unstored = new Map<string, number>();

  constructor(
    private readonly remote: Remote,
    private readonly destination: string,
    private readonly headers: Record<string, string>,
  ) {}

  async sendOne(body: Buffer): Promise<void> {
    const { destination, headers } = this;
    this.count(await this.remote.call<Published>('POST', 'messages', { ...headers, destination }, body));
  }

  async sendAll(bodies: Buffer[]): Promise<void> {
    const { destination, headers } = this;
    const bytesEach = JSON.stringify({ destination, headers }).length;
    for (const batch of batchesOf(bodies, bytesEach)) {
      if (batch.length > 1 && (await this.trySendBatch(batch))) continue;
      // A refused batch stores nothing. One at a time, the messages go as far as the one that is refused.
      for (const body of batch) await this.sendOne(body);
    }
  }

  private async trySendBatch(bodies: Buffer[]): Promise<boolean> {
    const { destination, headers } = this;
    const batch: Batch = {
      messages: bodies.map((body) => ({ destination, headers, body: body.toString('base64'), encoding: 'base64' })),
    };
    try {
      const answer = await this.remote.call<PublishedBatch>(
        'POST',
        'messages/batch',
        {},
        Buffer.from(JSON.stringify(batch)),
      );
      for (const published of answer.messages) this.count(published);
      return true;
    } catch (error) {
      if (error instanceof Refusal) return false;
      // It may have been stored, so it must not be sent again.
      if (!(error instanceof Failure) || error.kind !== 'unreachable') throw error;
      throw new Failure(error.kind, `${error.message} The next ${bodies.length} were stored either all or not at all.`);
    }
  }

  private count({ destinations }: Published): void {
    this.sent++;
    if (destinations.some(({ outcome }) => outcome === 'duplicate')) this.duplicates++;
    for (const one of destinations.filter(({ outcome }) => outcome === 'duplicate' || outcome === 'dropped')) {
      const text = outcomeText(one);
      this.unstored.set(text, (this.unstored.get(text) ?? 0) + 1);
    }
  }
}

function* batchesOf(bodies: Buffer[], bytesEach: number): Generator<Buffer[]> {
  let batch: Buffer[] = [];
  let bytes = 0;
  for (const body of bodies) {
    if (batch.length === BATCH.messages || bytes + bytesEach + body.length > BATCH.bytes) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(body);
    bytes += bytesEach + body.length;
  }
  yield batch;
}

async function* inputOf(body: string | undefined, file: string | undefined): AsyncGenerator<Buffer> {
  if (body !== undefined && file !== undefined) throw new Failure('usage', 'Give a body or --file, but not both.');
  if (body !== undefined) return yield Buffer.from(body);
  if (file === undefined && process.stdin.isTTY) remark('Type the body, then Ctrl-D.');
  try {
    yield* file === undefined ? process.stdin : createReadStream(file);
  } catch (error) {
    throw new OperatorError(`Cannot read ${file ?? 'stdin'}: ${whyUnreadable(error)}.`);
  }
}

/** What has been read is sent at once, so the lines of a slow pipe do not wait for a batch to fill. */
function sendLines(input: AsyncIterable<Buffer>, sending: Sending): Promise<void> {
  return withProgress('Sending', 'count', async (progress) => {
    try {
      for await (const lines of linesOf(input)) {
        await sending.sendAll(lines.filter((line) => line !== '').map((line) => Buffer.from(line, 'latin1')));
        progress.update(sending.sent);
      }
    } catch (error) {
      if (sending.sent === 0 || !(error instanceof OperatorError)) throw error;
      throw new Failure('partial', `Stopped after ${counted(sending.sent, 'message')}. ${error.message}`);
    }
  });
}

// As Latin-1, each byte is one character, so a line's bytes come through whatever their encoding.
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  let rest = '';
  let isFirst = true;
  const split = (): string[] => {
    const text = isFirst ? rest.replace(BYTE_ORDER_MARK, '') : rest;
    isFirst = false;
    return text.split(/\r?\n/);
  };
  for await (const chunk of input) {
    rest += chunk.toString('latin1');
    // Otherwise a long line would be searched again for each of its chunks.
    if (!chunk.includes('\n')) continue;
    const lines = split();
    rest = lines.pop() as string;
    yield lines;
  }
  yield split();
}
