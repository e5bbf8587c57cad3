// The process behind `probed`. It is sent a target, answers when it is ready, and answers once more with its figures.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '../stomp/connection.ts';
import type { Target } from './target.ts';

process.on('disconnect', () => process.exit());
const [{ target, warmupMs }] = (await once(process, 'message')) as [{ target: Target; warmupMs: number }];
let isWatching = true;

/** Within the warm-up, and after it. */
type Waits = Record<'cold' | 'warm', number>;

/** Connects, and gives a function that sends to `destination` over and over and resolves with the longest waits. */
async function sender(destination: string, persistent: boolean, everyMs: number): Promise<() => Promise<Waits>> {
  const connection = await Connection.open(target, target.connectHeaders);
  await connection.subscribe(destination);
  const send = (): Promise<unknown> => connection.request('SEND', { destination, persistent }, 'probe');
  await send();
  return async () => {
    const longest = { cold: 0, warm: 0 };
    const warmAt = performance.now() + warmupMs;
    while (isWatching) {
      const start = performance.now();
      await send();
      const phase = start < warmAt ? 'cold' : 'warm';
      longest[phase] = Math.max(longest[phase], performance.now() - start);
      await sleep(everyMs);
    }
    return longest;
  };
}

const senders = [await sender('/topic/bench.probe', false, 5), await sender('/queue/bench.probe', true, 50)];
process.once('message', () => {
  isWatching = false;
});
process.send?.({});
const [passing, stored] = (await Promise.all(senders.map((watch) => watch()))) as [Waits, Waits];
const cold = warmupMs > 0 ? { 'ms pause in warm-up': Math.max(passing.cold, stored.cold) } : {};
process.send?.({ 'ms pause': passing.warm, 'ms stored pause': stored.warm, ...cold });
