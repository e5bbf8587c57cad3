import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { OperatorError, whyUnreadable } from '../runtime/errors.ts';
import { Failure } from './failure.ts';
import { withProgress } from './progress.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { counted, print, printJson, remark } from './terminal.ts';

interface SendOptions extends RemoteOptions {
  header?: [name: string, value: string][];
  file?: string;
  lines?: boolean;
}

export async function send(destination: string, body: string | undefined, options: SendOptions): Promise<void> {
  const remote = new Remote(options);
  const query = { ...Object.fromEntries(options.header ?? []), destination };
  const input = inputOf(body, options.file);
  const publish = (bytes: Buffer): Promise<void> => remote.act('POST', 'messages', query, bytes);
  const sent = options.lines ? await sendLines(input, publish) : await publish(await buffer(input)).then(() => 1);
  if (options.json) printJson({ destination, sent });
  else print(`Sent ${counted(sent, 'message')} to ${destination}.`);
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

/** One at a time, to keep their order. */
function sendLines(input: AsyncIterable<Buffer>, publish: (body: Buffer) => Promise<void>): Promise<number> {
  return withProgress('Sending', 'count', async (progress) => {
    let sent = 0;
    try {
      for await (const line of linesOf(input)) {
        if (line.length === 0) continue;
        await publish(line);
        progress.update(++sent);
      }
    } catch (error) {
      if (sent === 0 || !(error instanceof OperatorError)) throw error;
      throw new Failure('partial', `Stopped after ${counted(sent, 'message')}. ${error.message}`);
    }
    return sent;
  });
}

// As Latin-1, each byte is one character, so a line's bytes come through whatever their encoding.
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest = '';
  for await (const chunk of input) {
    const lines = (rest + chunk.toString('latin1')).split(/\r?\n/);
    rest = lines.pop() as string;
    for (const line of lines) yield Buffer.from(line, 'latin1');
  }
  yield Buffer.from(rest, 'latin1');
}
