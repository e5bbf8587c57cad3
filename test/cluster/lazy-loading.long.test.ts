import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { FREE_PORTS, tempFolder } from '../broker/support.ts';

const REFUSE_CLUSTER = `export function load(url, context, next) {
  if (url.includes('/dist/cluster/')) throw new Error('loaded');
  return next(url, context);
}`;

/** Starts a built broker and asks its API, in a process that cannot load the code for edges. */
function outcomeWith(workers: number): string {
  const options = { ...FREE_PORTS, data: tempFolder(), logLevel: 'silent', workers };
  const script = `
    import { register } from 'node:module';
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(REFUSE_CLUSTER)}`)});
    const { createBroker } = await import('./dist/index.js');
    try {
      const broker = await createBroker(${JSON.stringify(options)});
      const { items } = await (await fetch(broker.urls.http + '/api/brokers')).json();
      process.stdout.write(items.map(({ role }) => role).join());
      await broker.close();
    } catch ({ message }) {
      process.stdout.write(message);
    }`;
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
}

test('a broker with no workers and no database loads nothing of edges', () => {
  expect([outcomeWith(0), outcomeWith(1)]).toEqual(['leader', 'loaded']);
});
