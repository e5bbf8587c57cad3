import { saveBackup, warnOfDamage } from './backup-file.ts';
import { type Progress, withProgress } from './progress.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { counted, formatBytes, print, printJson } from './terminal.ts';

/** Saves the store of a running broker, as it stood at one moment. */
export async function backup(file: string, options: RemoteOptions): Promise<void> {
  const remote = new Remote(options);
  const summary = await withProgress('Saving', 'bytes', (progress) => saveBackup(file, download(remote, progress)));
  if (options.json) printJson(summary);
  else print(`Saved ${counted(summary.records, 'record')} (${formatBytes(summary.bytes)}) to ${file}.`);
  warnOfDamage(summary);
}

async function* download(remote: Remote, progress: Progress): AsyncGenerator<Buffer> {
  const response = await remote.open('GET', 'backup');
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      progress.update(bytes);
      yield chunk;
    }
  } catch (error) {
    throw remote.lost(error as Error);
  }
}
