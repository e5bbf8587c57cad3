import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';

const BASICS = ['runtime', 'frames', 'names', 'selectors', 'policy', 'access', 'config/settings.ts'];
const SERVING = [...BASICS, 'topics', 'presence', 'connections', 'core/core.ts', 'sessions', 'transports'];

/** The folders of src/, and the folders or files that each may import. Types count too. */
const LAYERS = {
  runtime: [],
  frames: ['runtime'],
  names: ['runtime'],
  selectors: ['runtime', 'frames'],
  policy: ['runtime', 'frames', 'names', 'config/settings.ts'],
  access: ['runtime', 'frames', 'names', 'config/settings.ts'],
  journal: ['runtime', 'frames', 'config/settings.ts'],
  topics: BASICS,
  presence: [...BASICS, 'topics'],
  connections: [...BASICS, 'topics', 'presence'],
  core: [...BASICS, 'journal', 'topics'],
  sessions: [...BASICS, 'topics', 'presence', 'connections', 'core/core.ts', 'journal/store.ts'],
  transports: [...BASICS, 'connections'],
  cluster: [...SERVING, 'admin', 'journal/store.ts', 'config/overrides.ts'],
  offline: [...BASICS, 'journal', 'core'],
  admin: [...SERVING, 'offline/backup-format.ts'],
  config: [...BASICS, 'transports'],
  // It runs in browsers too, so it may use only files that need nothing of Node's.
  client: ['frames/escapes.ts'],
  pg: ['client'],
  bridge: ['runtime', 'frames', 'names', 'client'],
  cli: [
    ...BASICS,
    'journal',
    'offline',
    'admin',
    'config',
    'client',
    'bridge',
    'transports',
    'broker.ts',
    'configuration.ts',
    'logger.ts',
  ],
};

const SRC = join(import.meta.dirname, '../src');
const imports = new Map(
  readdirSync(SRC, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => {
      const name = file.replaceAll('\\', '/');
      const paths = readFileSync(join(SRC, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']+)'/g);
      return [name, Array.from(paths, ([, path]) => posix.join(posix.dirname(name), path))];
    }),
);
const isIn = (file: string, place: string) => file === place || file.startsWith(`${place}/`);

test('each folder imports only what its layer allows', () => {
  const wrong = [...imports].flatMap(([file, imported]) => {
    const [folder, inside] = file.split('/');
    // The files at the top put the layers together.
    const allowed = inside ? [folder, ...LAYERS[folder]] : imported;
    return imported
      .filter((other) => !allowed.some((place) => isIn(other, place)))
      .map((other) => `${file} > ${other}`);
  });
  expect(wrong).toEqual([]);
});

test('no files import each other in a circle', () => {
  const circles: string[] = [];
  const done = new Set<string>();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    else if (!done.has(file)) for (const other of imports.get(file) ?? []) visit(other, [...path, file]);
    done.add(file);
  };
  for (const file of imports.keys()) visit(file, []);
  expect(circles).toEqual([]);
});
