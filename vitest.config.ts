import { defineConfig } from 'vitest/config';

const INTEROP = 'test/interop/*.test.ts';
const patience = { testTimeout: 60_000, hookTimeout: 60_000 };
const LONG = 'test/**/*.long.test.ts';
const OWN_PROJECTS = 'test/{bridge/activemq,browser,postgres}/**';
// `vi.mock` does not reach a module that an earlier file has loaded, so these files each need a process of their own.
const MOCKING = ['test/access/passwords.test.ts'];

export default defineConfig({
  test: {
    // The default leaves one core idle, which is half of a small machine.
    maxWorkers: '100%',
    projects: [
      {
        test: {
          ...patience,
          name: 'node',
          include: ['test/**/*.test.ts'],
          exclude: [OWN_PROJECTS, INTEROP, LONG, ...MOCKING],
          // Loading the broker again for each file takes longer than most files' tests.
          isolate: false,
          restoreMocks: true,
          unstubEnvs: true,
        },
      },
      {
        test: {
          ...patience,
          name: 'edge',
          include: ['test/{access,connections,core,presence,sessions}/*.test.ts'],
          exclude: [LONG, ...MOCKING],
          env: { HOOFBEAT_TEST_EDGE: 'true' },
          isolate: false,
          restoreMocks: true,
          unstubEnvs: true,
        },
      },
      { test: { ...patience, name: 'mocking', include: MOCKING } },
      { test: { ...patience, name: 'interop', include: [INTEROP] } },
      { test: { ...patience, name: 'long', include: [LONG], exclude: [OWN_PROJECTS], testTimeout: 300_000 } },
      { test: { ...patience, name: 'browser', include: ['test/browser/**/*.test.ts'] } },
      { test: { ...patience, name: 'postgres', include: ['test/postgres/**/*.test.ts'], fileParallelism: false } },
      { test: { ...patience, name: 'activemq', include: ['test/bridge/activemq/*.test.ts'], testTimeout: 180_000 } },
    ],
  },
});
