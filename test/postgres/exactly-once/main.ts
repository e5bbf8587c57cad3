import { program } from 'commander';
import { runFaults } from './faults.ts';

const { jobs, freeze } = program
  .option('--jobs <n>', 'the least number of jobs', Number, 10_000)
  .option('--freeze <ms>', 'how long each freeze lasts', Number, 4000)
  .parse()
  .opts();

const found = await runFaults({ jobs, freezeMs: freeze, rounds: ['job', 'order'], log: console.log });
console.log(found);
const wrong = [found.rows, found.messages].some(({ missing, repeated }) => missing > 0 || repeated > 0);
process.exitCode = wrong || found.reported['outcome-mismatch'] ? 1 : 0;
