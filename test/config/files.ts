import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { OperatorError } from '../../src/runtime/errors.ts';

/** A folder with these files in it, removed when the test ends. */
export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'hoofbeat-config-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

export function loadYaml(yaml, { env = {}, flags = {}, beside = {} } = {}) {
  return loadSettings({ file: join(folderWith({ 'c.yaml': yaml, ...beside }), 'c.yaml'), flags, env });
}

/** The one line that the operator is shown, without the temporary folder's name. */
export async function refusal(promise) {
  const error = await promise.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(OperatorError);
  expect(error.message).not.toContain('\n');
  return error.message.replace(/\S*hoofbeat-config-\w+./, '');
}
