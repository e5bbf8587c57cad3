// The process behind `probed`. It is sent a target, answers when it is ready, and answers once more with its figures.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '../stomp/connection.ts';
import type { Target } from './target.ts';

process.on('disconnect', () => process.exit());
const [target] = (await once(process, 'message')) as [Target];
let isWatching = true;

/** Connects, and gives a function that sends to `destination` over and over and resolves with the longest wait. */
async function sender(destination: string, persistent: boolean, everyMs: number): Promise<() => Promise<number>> {
  const connection = await Connection.open(target, target.connectHeaders);
  await connection.subscribe(destination);
  const send = (): Promise<unknown> => connection.request('SEND', { destination, persistent }, 'probe');
  await send();
  return async () => {
    let longest = 0;
    while (isWatching) {
      const start = performance.now();
      await send();
      longest = Math.max(longest, performance.now() - start);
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
const [pause, storedPause] = await Promise.all(senders.map((watch) => watch()));
process.send?.({ 'ms pause': pause, 'ms stored pause': storedPause });
