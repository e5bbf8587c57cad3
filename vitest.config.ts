import { defineConfig } from 'vitest/config';

const patience = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    projects: [
      { test: { ...patience, name: 'node', include: ['test/**/*.test.ts'], exclude: ['test/{browser,postgres}/**'] } },
      { test: { ...patience, name: 'browser', include: ['test/browser/**/*.test.ts'] } },
      { test: { ...patience, name: 'postgres', include: ['test/postgres/**/*.test.ts'], fileParallelism: false } },
    ],
  },
});
