import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Figures } from './report.ts';
import type { Target } from './target.ts';

/**
 * Runs `work`, and adds to its figures the longest that a bystander waited meanwhile: for a message that needs no
 * disk, which shows the event loop being held, and for the receipt of a stored one.
 */
export async function probed(target: Target, work: () => Promise<Figures>, warmupMs = 0): Promise<Figures> {
  // In a process of its own, or the generator's pauses would count as the broker's.
  const bystander = fork(new URL('./bystander.ts', import.meta.url), { execArgv: ['--import', 'tsx'] });
  const exited = once(bystander, 'exit').then(() => Promise.reject(new Error('The probe lost its connection.')));
  const ask = async (question: object | 'longest'): Promise<Figures> => {
    const answer = Promise.race([once(bystander, 'message'), exited]);
    bystander.send(question, () => {});
    return (await answer)[0];
  };
  try {
    await ask({ target, warmupMs });
    return { ...(await work()), ...(await ask('longest')) };
  } finally {
    bystander.kill();
  }
}
