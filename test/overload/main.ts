import { resolve } from 'node:path';
import { program } from 'commander';
import { overload } from './overload.ts';

const { from, seeds, seed, cli } = program
  .option('--from <n>', 'the first seed', Number, 1)
  .option('--seeds <n>', 'how many seeds to run', Number, 100)
  .option('--seed <n>', 'replay one seed, and print its actions', Number)
  .option('--cli <file>', "another build's dist/cli/main.js", (file) => resolve(file))
  .parse()
  .opts();

const chosen = seed === undefined ? Array.from({ length: seeds }, (_, index) => from + index) : [seed];
if (chosen.length === 0 || !chosen.every(Number.isInteger)) program.error('Give whole numbers, and at least one seed.');

// Dying of the signal would leave the broker running and its disk mounted.
const interruption = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => interruption.abort());
const options = { cli, signal: interruption.signal, trace: seed === undefined ? undefined : console.log };

const failed: number[] = [];
for (const number of chosen) {
  try {
    console.log(`seed ${number} passed: ${JSON.stringify(await overload(number, options))}`);
  } catch (error) {
    failed.push(number);
    console.log(`seed ${number} FAILED in ${(error as Error).message}`);
  }
  if (interruption.signal.aborted) break;
}
console.log(failed.length > 0 ? `Failed: ${failed.join(', ')}. Replay one with --seed.` : 'No seed failed.');
process.exitCode = failed.length > 0 || interruption.signal.aborted ? 1 : 0;
