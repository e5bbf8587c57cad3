import { Remote, type RemoteOptions } from './remote.ts';
import { print, printJson } from './terminal.ts';

export async function setPaused(destination: string, paused: boolean, options: RemoteOptions): Promise<void> {
  await new Remote(options).act('POST', paused ? 'pause' : 'resume', { destination });
  if (options.json) printJson({ destination, paused });
  else print(`${paused ? 'Paused' : 'Resumed'} ${destination}.`);
}
