import type { Figures } from './report.ts';
import { Script } from './script.ts';

/**
 * Runs `work` beside a script, and gives the figures of both. The script is sent `orders`, answers when it is ready,
 * and answers the next message with its figures. It has a process of its own, so that neither one's pauses count as the broker's.
 */
export async function beside(file: URL, orders: object, work: () => Promise<Figures>): Promise<Figures> {
  const script = new Script(file);
  try {
    await script.ask(orders);
    return { ...(await work()), ...(await script.ask('figures')) };
  } finally {
    script.kill();
  }
}
