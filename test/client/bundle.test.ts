import { fileURLToPath } from 'node:url';
import { build, type Rolldown } from 'vite';
import { expect, test } from 'vitest';

test('a browser bundle holds the client and two small files of the broker, and no library', async () => {
  const entry = fileURLToPath(new URL('../../dist/client/index.js', import.meta.url));
  const built = await build({
    configFile: false,
    logLevel: 'silent',
    build: { write: false, lib: { entry, formats: ['es'] } },
  });
  const [chunk] = (built as Rolldown.RolldownOutput[])[0].output;
  const others = chunk.moduleIds.map((id) => id.split('/dist/').at(-1)).filter((id) => !id.startsWith('client/'));
  expect([others.sort(), chunk.imports]).toEqual([['frames/escapes.js', 'runtime/errors.js'], []]);
});
