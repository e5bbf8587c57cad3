import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Figures } from './report.ts';

/**
 * Runs `work` beside a script, and gives the figures of both. The script is sent `orders`, answers when it is ready,
 * and answers the next message with its figures. It has a process of its own, so that neither one's pauses count as the broker's.
 */
export async function beside(script: URL, orders: object, work: () => Promise<Figures>): Promise<Figures> {
  const child = fork(script, { execArgv: ['--import', 'tsx'] });
  const exited = once(child, 'exit').then(() => Promise.reject(new Error(`${script.pathname} ended early.`)));
  const ask = async (question: object | 'figures'): Promise<Figures> => {
    const answer = Promise.race([once(child, 'message'), exited]);
    child.send(question, () => {});
    return (await answer)[0];
  };
  try {
    await ask(orders);
    return { ...(await work()), ...(await ask('figures')) };
  } finally {
    child.kill();
  }
}
