import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CLI } from '../harness/broker.ts';
import { probed } from '../harness/probe.ts';
import { type Figures, noted, secondsFor } from '../harness/report.ts';
import type { Scenarios } from '../harness/stage.ts';
import { Flow } from '../load/flow.ts';
import { QUEUE } from './workloads.ts';

const TELL_PEAK_RSS = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))';

export const BACKUPS: Scenarios = {
  backup: {
    about: '1,000,000 messages of 1 KiB backed up, restored, verified, and then drained from the copy',
    async run(stage) {
      const { broker } = stage;
      const count = stage.scaled(1_000_000);
      const file = join(broker.folder, 'bench.backup');
      const command = async (name: string, ...args: string[]): Promise<Figures> => {
        const line = ['--import', TELL_PEAK_RSS, stage.options.cli ?? CLI, name, ...args];
        const running = promisify(execFile)(process.execPath, line);
        const seconds = await secondsFor(() => running);
        const peakKb = Number((await running).stdout.trim().split('\n').at(-1));
        return noted(name, { 'msg/s': count / seconds, 'MB peak RSS': peakKb / 1024 });
      };

      const flow = new Flow(await stage.start(), { ...QUEUE, window: 500 });
      await flow.fill(count);
      // The first request loads the API's code, a pause that is not the backup's.
      await fetch(`${broker.urls.http}/api/overview`);
      const saved = await probed(flow.clients.target, () => command('backup', file, '--url', broker.urls.http));
      const figures = { ...saved, 'MB peak RSS (broker)': broker.usage().peakRssMb };
      await stage.crash();
      rmSync(broker.data, { recursive: true });
      Object.assign(figures, await command('restore', file, '--data', broker.data));
      Object.assign(figures, await command('verify', '--data', broker.data));
      flow.clients = await stage.start();
      await flow.drain();
      return figures;
    },
  },
};
