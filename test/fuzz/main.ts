import { Argument, program } from 'commander';
import { fuzz } from './fuzz.ts';
import { TARGETS } from './targets.ts';

const SLOWEST_MS = 1000;
const MOST_RESIDENT_MB = 512;

program
  .addArgument(new Argument('[targets...]').choices(Object.keys(TARGETS)).default(Object.keys(TARGETS), 'all'))
  .option('--inputs <n>', 'how many in all, shared among the targets', Number, 10_000_000)
  .option('--from <n>', "the number of each target's first input", Number, 0)
  .parse();
const { inputs, from } = program.opts();
const names: string[] = program.processedArgs[0];

// Most inputs are refused, and a stack trace for each would take most of the run.
if (inputs > names.length) Error.stackTraceLimit = 0;

for (const name of names) {
  process.stdout.write(name.padEnd(16));
  const { read, refused, slowestMs } = await fuzz(TARGETS[name], Math.ceil(inputs / names.length), from);
  const residentMb = Math.round(process.resourceUsage().maxRSS / 1024);
  console.log(
    `${read} read, ${refused} refused, slowest ${Math.ceil(slowestMs)} ms, at most ${residentMb} MB resident`,
  );
  if (slowestMs > SLOWEST_MS) program.error(`An input took over ${SLOWEST_MS} ms.`);
  if (residentMb > MOST_RESIDENT_MB) program.error(`Memory passed ${MOST_RESIDENT_MB} MB.`);
}
