import * as fromClients from './from-clients.ts';
import * as fromCluster from './from-cluster.ts';
import * as fromFiles from './from-files.ts';
import * as fromFolder from './from-folder.ts';
import * as fromLevel from './from-leveldb.ts';
import type { Target } from './fuzz.ts';

export const TARGETS: Record<string, Target> = {
  ...fromClients,
  ...fromCluster,
  ...fromFiles,
  ...fromFolder,
  ...fromLevel,
};
