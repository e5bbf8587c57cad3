import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';

/** Whether importing a built file loads zod, which every route does, and prom-client. */
function librariesLoadedBy(file: string): string {
  const script = `
    import { createRequire } from 'node:module';
    await import('${pathToFileURL(file)}');
    const hasMetrics = Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes('prom-client'));
    process.stdout.write(['__zod_globalRegistry' in globalThis, hasMetrics].join());`;
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
}

test("the routes' libraries load with the routes, and not with the port", () => {
  expect(librariesLoadedBy('dist/broker.js')).toBe('false,false');
  expect(librariesLoadedBy('dist/admin/app.js')).toBe('true,true');
});
