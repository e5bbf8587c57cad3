import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** How many of the objects a full garbage collection leaves. */
export async function countStillInMemory(references: WeakRef<object>[]): Promise<number> {
  // A WeakRef keeps its object until the end of the turn in which it was made.
  await nextTurn();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  return references.filter((reference) => reference.deref()).length;
}
