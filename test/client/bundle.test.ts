import { fileURLToPath } from 'node:url';
import { build, type Rolldown } from 'vite';
import { expect, test } from 'vitest';

test('a browser bundle holds the client and stomp.js, and nothing of ws or the broker', async () => {
  const entry = fileURLToPath(new URL('../../dist/client/index.js', import.meta.url));
  const built = await build({
    configFile: false,
    logLevel: 'silent',
    build: { write: false, lib: { entry, formats: ['es'] } },
  });
  const [chunk] = (built as Rolldown.RolldownOutput[])[0].output;
  const folders = chunk.moduleIds.map((id) => /dist\/client|@stomp\/stompjs/.exec(id)?.[0] ?? id);
  expect([[...new Set(folders)].sort(), chunk.imports]).toEqual([['@stomp/stompjs', 'dist/client'], []]);
});
