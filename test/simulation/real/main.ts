import { Command } from 'commander';
import { killUnderLoad } from './kills.ts';
import { soak } from './soak.ts';

function report({ faults, ...figures }: { faults: string[] }): void {
  console.log({ ...figures, faults: faults.length });
  for (const fault of faults.slice(0, 20)) console.error(fault);
  process.exitCode = faults.length > 0 ? 1 : 0;
}

const program = new Command().option('--seed <n>', 'chooses the load, though not the timing', Number, 1);
program
  .command('kills')
  .option('--count <n>', 'how many times to kill the broker', Number, 200)
  .action(async ({ count }) => report(await killUnderLoad(count, program.opts().seed)));
program
  .command('soak')
  .option('--minutes <n>', 'how long to go on', Number, 20)
  .action(async ({ minutes }) => report(await soak(minutes, program.opts().seed)));
await program.parseAsync();
