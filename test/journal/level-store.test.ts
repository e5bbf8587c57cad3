import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { levelStore } from '../../src/journal/leveldb/level-store.ts';
import { storeContract } from '../support/store-contract.ts';
import { recordingLog } from './support.ts';

const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-level-'));
afterAll(() => rmSync(folder, { recursive: true }));

storeContract(() => levelStore(mkdtempSync(join(folder, 'store-')), recordingLog()));
