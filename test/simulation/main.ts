import { program } from 'commander';
import { type History, Violation } from './history.ts';
import { simulate } from './simulation.ts';

const { from, seeds, seed, failures } = program
  .option('--from <n>', 'the first seed', Number, 1)
  .option('--seeds <n>', 'how many seeds to run', Number, 10_000)
  .option('--failures <n>', 'stop after this many', Number, 10)
  .option('--seed <n>', 'replay one seed, and print all that happens', Number)
  .parse()
  .opts();

const totals = { seeds: 0, failed: 0, confirmedSends: 0, deliveries: 0, deadLetters: 0, restarts: 0 };

function tally({ sends, deliveries, restarts }: History): void {
  totals.confirmedSends += sends.filter(({ unit }) => unit.commit?.confirmedAt).length;
  totals.deliveries += deliveries.length;
  totals.deadLetters += deliveries.filter(({ headers }) => headers['original-destination']).length;
  totals.restarts += restarts;
}

async function run(number: number, trace?: (line: string) => void): Promise<void> {
  totals.seeds++;
  try {
    // What the broker throws from a socket's event or a promise would end a real one, and ends the seed.
    const history = await new Promise<History>((resolve, reject) => {
      process.removeAllListeners('uncaughtException').on('uncaughtException', reject);
      simulate(number, trace).then(resolve, reject);
    });
    tally(history);
  } catch (error) {
    totals.failed++;
    console.log(`seed ${number}: ${error instanceof Violation ? error.message : (error as Error).stack}`);
  }
  if (totals.seeds % 1000 === 0) console.log(`${totals.seeds} seeds run`);
}

if (seed !== undefined) await run(seed, console.log);
else while (totals.seeds < seeds && totals.failed < failures) await run(from + totals.seeds);
console.log(totals);
process.exitCode = totals.failed > 0 ? 1 : 0;
